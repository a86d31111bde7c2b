"""The request, the spec and the state of `plan`."""

from dataclasses import dataclass
from pathlib import Path

from ccbridge.agents.policy import Work
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AgentName
from ccbridge.runs.state import Document
from ccbridge.workflows.shared.contract import WorkflowRequest
from ccbridge.workflows.shared.loop_records import LoopSpec, LoopState


@dataclass(frozen=True, kw_only=True)
class PlanRequest(WorkflowRequest):
    workflow: str = "plan"
    topic: str | None = None
    source: Path | None = None  # a plan to harden
    writer: str | None = None
    is_drafted_by_caller: bool = False
    rounds: int | None = None
    out: Path | None = None


class PlanSpec(LoopSpec):
    rounds_setting = "plan_rounds"

    plan: Document | None = None
    out: str | None = None

    @property
    def subject(self) -> Document | None:
        return self.plan

    def writing(self, agent: AgentName) -> list[Work]:
        return ["write a plan"] if agent == self.author else []


class PlanState(LoopState):
    public = ("trend", "unsure", "copied_to")

    def next_commands(self) -> list[str] | None:
        relay = f"ccb relay --plan {self.run}"
        return [relay, f"{relay} --steps   # for a large plan"] if self.outcome is Outcome.ACCEPTED else None


STATE = PlanState
