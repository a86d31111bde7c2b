"""The request, the spec and the state of `debate`."""

from collections.abc import Iterator
from dataclasses import dataclass

from ccbridge.core.blocks import Block, Section, items
from ccbridge.core.debate import Spoken, latest
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AgentName
from ccbridge.core.replies import Assignment, DebateTurn
from ccbridge.runs.state import Spec, State
from ccbridge.workflows.shared.contract import WorkflowRequest


@dataclass(frozen=True, kw_only=True)
class DebateRequest(WorkflowRequest):
    workflow: str = "debate"
    topic: str
    template: str | None = None
    rounds: int | None = None
    slot: str | None = None
    headless: bool = False


class DebateSpec(Spec):
    rounds_setting = "debate_rounds"

    focus: str = ""
    slot: str | None = None  # when it is held in open conversations

    @property
    def headless_agents(self) -> list[AgentName]:
        return [] if self.slot else self.agents

    @property
    def own_words(self) -> str:
        return f"{super().own_words}\n{self.focus}"


class DebateState(State):
    public = ("debate", "assignments")

    debate: list[Spoken] = []
    assignments: list[Assignment] = []
    speaker: str = ""

    def next_commands(self) -> list[str] | None:
        return [f"ccb show {self.run} --html debate.html"] if self.outcome is Outcome.AGREED else None

    def describe(self, common: list[Section]) -> list[Section]:
        return [
            *((f"Round {turn.round}: {turn.agent}", _spoken(turn)) for turn in self.debate),
            ("Who does what", items(f"{each.agent}: {each.task}" for each in self.assignments)),
            ("The disagreement", self._disagreement()),
        ]

    def _disagreement(self) -> Iterator[Block]:
        for turn in latest(self.debate).values() if self.outcome is Outcome.BLOCKED and not self.assignments else ():
            yield Block("item", f"{turn.agent}: {turn.position}", "warning")
            yield from (Block("detail", f"Open: {issue}") for issue in turn.open_issues)


def _spoken(turn: Spoken) -> Iterator[Block]:
    for name in DebateTurn.model_fields:
        value = getattr(turn, name)
        yield Block("item", f"{name.upper()}: {'; '.join(value) or 'none' if isinstance(value, list) else value}")


STATE = DebateState
