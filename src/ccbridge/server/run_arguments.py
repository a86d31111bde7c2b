"""The arguments of the tools that start and follow runs."""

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
    question: str
    to: AgentName | Literal["both"] | None = None
    follow_up: bool = False


class ReviewArguments(StartArguments):
    plan: str | None = Field(None, description="A plan's text, to review instead of code")
    plan_file: str | None = None
    base: str | None = None
    commit: str | None = None
    paths: list[str] = []
    reviewer: AgentName | Literal["both"] | None = None
    focus: str = ""
    verify: bool = Field(False, description="You triage the findings; ccb then hunts for their siblings")


class PlanArguments(StartArguments):
    topic: str | None = None
    from_file: str | None = None
    author: AgentName | Literal["caller"] = Field("caller", description="caller is you")
    rounds: int | None = Field(None, ge=1)


class CodifyArguments(StartArguments):
    task: str | None = None
    plan_run: str | None = Field(None, description="An accepted plan's run id")
    criteria: list[str] = Field([], description="Observable results that mean it is done")
    allow: list[str] = Field([], description="Protected paths that the user lets the writer change")
    no_checks: bool = False
    apply: bool = Field(False, description="Apply the work to the checkout if it is accepted")


class RelayArguments(CodifyArguments):
    writer: AgentName | None = None
    rounds: int | None = Field(None, ge=1)


class DebateArguments(StartArguments):
    topic: str
    template: str | None = None
    rounds: int | None = Field(None, ge=1)


class RunArguments(WaitArguments):
    run: str | None = Field(None, description="By default the latest that you started")


class AnswerArguments(RunArguments):
    reply: dict[str, Any] | None = None
    note: str | None = Field(None, description="The user's answer to a blocked or stalled run")
