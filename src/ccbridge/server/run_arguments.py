"""The arguments of the tools that start, follow and finish runs. A docstring here describes its tool to the model."""

from typing import Any, Literal

from pydantic import Field

from ccbridge.core.records import AgentName
from ccbridge.server.tools import Arguments

_TITLE = "Its title, exactly, for the user's dialog"


class WaitArguments(Arguments):
    wait_seconds: float | None = Field(None, ge=0, description="0 runs it in the background")


class StartArguments(WaitArguments):
    goal: str = Field("", description="What the user wants")
    tried: str = Field("", description="What is confirmed or ruled out")
    refs: list[str] = Field([], description="Files to send whole")


class AskArguments(StartArguments):
    """Get advice from a fresh {other}, which reads the project and this conversation. For the open one, use {send}."""

    question: str
    to: AgentName | Literal["both"] | None = None
    follow_up: bool = False


class ReviewArguments(StartArguments):
    """Have a fresh {other} review the branch with all uncommitted work, or a plan."""

    plan: str | None = Field(None, description="A plan's text")
    plan_file: str | None = None
    base: str | None = None
    commit: str | None = None
    staged: bool = False
    pr: int | None = Field(None, ge=1)
    paths: list[str] = []
    reviewer: AgentName | Literal["both"] | None = None
    focus: str = ""
    verify: bool = Field(False, description="You triage; ccb hunts for the same faults elsewhere")
    prove: bool = Field(False, description="Run a test for each serious finding")


class RebutArguments(WaitArguments):
    """Argue that one finding of a review is mistaken, and have its reviewer rule on that."""

    finding: str = Field(description="Its id, such as F2")
    reason: str
    run: str | None = None


class PlanArguments(StartArguments):
    """Write and harden a plan over rounds, while {other} attacks it. For one opinion on a plan, use review."""

    topic: str | None = None
    from_file: str | None = None
    author: AgentName | Literal["caller"] = Field("caller", description="caller is you")
    rounds: int | None = Field(None, ge=1)
    out: str | None = Field(None, description="A folder of the project to copy the plan to")


class DebateArguments(StartArguments):
    """Have a fresh Claude and a fresh Codex argue a question to one conclusion."""

    topic: str
    template: str | None = None
    rounds: int | None = Field(None, ge=1)
    live: bool = Field(False, description="You and the open {other} conversation debate instead")


class WritingArguments(StartArguments):
    for_dialog = ("checks",)

    checks: list[str] | None = Field(None, description="For the user's dialog. Empty with no_checks")
    setup: list[str] | None = None
    allow: list[str] = Field([], description="Protected paths that the user lets the writer change")
    no_checks: bool = Field(False, description="Only if the user asked")
    apply: bool = Field(False, description="Apply the work to the checkout if it is accepted")
    branch: str | None = Field(None, description="Or commit it on this new branch")


class CodifyArguments(WritingArguments):
    """Have {other} implement a task in a copy of the project. You review it, for two rounds at most."""

    task: str | None = None
    plan_run: str | None = Field(None, description="An accepted plan's run id")
    criteria: list[str] = Field([], description="Observable results that mean it is done")


class RelayArguments(CodifyArguments):
    """Have a task implemented, checked and reviewed unattended, by fresh agents in a copy of the project."""

    writer: AgentName | None = None
    rounds: int | None = Field(None, ge=1)
    steps: bool = Field(False, description="Split a plan into steps, each with its own review and commit")
    jobs: int | None = Field(None, ge=1, le=16, description="The most steps at once")
    dry_run: bool = Field(False, description="Only show the steps")


class FixArguments(WritingArguments):
    """Have a review's serious findings fixed, checked and reviewed again, in a copy of the project."""

    run: str | None = Field(None, description="By default the latest review of this work, or a new one")
    only: list[str] = Field([], description="Findings' ids")
    writer: AgentName | None = None
    rounds: int | None = Field(None, ge=1)


class RunArguments(WaitArguments):
    """Wait for a run's result. Also picks up a run from an earlier conversation."""

    run: str | None = Field(None, description="By default the latest that you started")


class CancelArguments(RunArguments):
    """Stop a run. What it has done is kept."""


class AnswerArguments(RunArguments):
    """Give a run the `reply` that it asked you for or the user's `note`, or resume one that has stopped."""

    reply: dict[str, Any] | None = None
    note: str | None = Field(None, description="The user's answer, more to do once accepted, or a word while it runs")
    rounds: int | None = Field(None, ge=1, description="A higher total")
    allow: list[str] = Field([], description="Protected paths that the user lets the writer change")


class ShowArguments(Arguments):
    """See how a run stands, without waiting; read its diff; or list the runs."""

    run: str | None = Field(None, description="By default the latest")
    part: Literal["status", "diff", "list"] = "status"


class ApplyArguments(Arguments):
    """Put a run's work into the user's files, all of it or none; or commit it; or make it a new branch."""

    for_dialog = ("run", "title")

    run: str | None = None
    title: str | None = Field(None, description=_TITLE)
    commit: bool = False
    branch: str | None = None
    force: bool = Field(False, description="Take work that was not accepted; only if the user asked")


class DismissArguments(Arguments):
    """Settle a finding for good in this repository, on the user's word. To argue that it is wrong, use rebut."""

    for_dialog = ("name",)

    finding: str = Field(description="Its id, such as F2")
    name: str | None = Field(None, description=_TITLE)
    reason: str
    run: str | None = None


class StopPlanReviewsArguments(Arguments):
    """Stop having this conversation's plans reviewed: the task is delivered, the topic changed or the user said so."""


START_TOOLS: dict[str, type[WaitArguments]] = {
    "ask": AskArguments,
    "review": ReviewArguments,
    "rebut": RebutArguments,
    "plan": PlanArguments,
    "debate": DebateArguments,
    "relay": RelayArguments,
    "codify": CodifyArguments,
    "fix": FixArguments,
}
