"""The arguments of the tools that start and follow runs. A docstring here describes its tool to the model."""

from typing import Any, Literal

from pydantic import Field

from ccbridge.core.records import AgentName
from ccbridge.server.tools import Arguments


class WaitArguments(Arguments):
    wait_seconds: float | None = Field(None, ge=0)


class StartArguments(WaitArguments):
    goal: str = Field("", description="What the user wants, in their terms")
    tried: str = Field("", description="What was tried, confirmed and ruled out")
    refs: list[str] = Field([], description="Files to send whole")


class AskArguments(StartArguments):
    """Get the other agent's advice. It can read the project, and is told what this conversation is about."""

    question: str
    to: AgentName | Literal["both"] | None = None
    follow_up: bool = False


class ReviewArguments(StartArguments):
    """Have the other agent review a plan or, by default, the branch with all uncommitted work."""

    plan: str | None = Field(None, description="A plan's text, to review instead of code")
    plan_file: str | None = None
    base: str | None = None
    commit: str | None = None
    staged: bool = False
    pr: int | None = Field(None, ge=1, description="A pull request's number")
    paths: list[str] = []
    reviewer: AgentName | Literal["both"] | None = None
    focus: str = ""
    verify: bool = Field(False, description="You triage the findings; ccb then hunts for their siblings")


class PlanArguments(StartArguments):
    """Harden a design: the author drafts and answers while the other agent attacks, until ccb ends it."""

    topic: str | None = None
    from_file: str | None = None
    author: AgentName | Literal["caller"] = Field("caller", description="caller is you")
    rounds: int | None = Field(None, ge=1)


class CodifyArguments(StartArguments):
    """Have the other agent implement a task in a copy of the project. You review it, for two rounds at most."""

    task: str | None = None
    plan_run: str | None = Field(None, description="An accepted plan's run id")
    criteria: list[str] = Field([], description="Observable results that mean it is done")
    allow: list[str] = Field([], description="Protected paths that the user lets the writer change")
    no_checks: bool = False
    apply: bool = Field(False, description="Apply the work to the checkout if it is accepted")


class RelayArguments(CodifyArguments):
    """Have a task implemented, checked and reviewed unattended in a copy of the project. Checks come from ccb.toml."""

    writer: AgentName | None = None
    rounds: int | None = Field(None, ge=1)


class DebateArguments(StartArguments):
    """Have a fresh Claude and a fresh Codex argue a question to one conclusion."""

    topic: str
    template: str | None = None
    rounds: int | None = Field(None, ge=1)


class RunArguments(WaitArguments):
    run: str | None = Field(None, description="By default the latest that you started")


class AnswerArguments(RunArguments):
    reply: dict[str, Any] | None = None
    note: str | None = Field(None, description="The user's answer to a blocked or stalled run")
