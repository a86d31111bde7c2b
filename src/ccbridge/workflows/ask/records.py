"""The request, the spec and the state of `ask`."""

from dataclasses import dataclass
from typing import Self

from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record
from ccbridge.runs.state import RecordEdit, Said, Spec, State
from ccbridge.workflows.shared.contract import WorkflowRequest


@dataclass(frozen=True, kw_only=True)
class AskRequest(WorkflowRequest):
    workflow: str = "ask"  # or "reply", for a side of the bridge that nobody has open
    question: str
    to: str | None = None
    follow_up: bool = False


class Exchange(Record):
    question: str
    answers: list[Said]
    findings: list[Entry] = []  # of a review


class AskSpec(Spec):
    earlier: list[Exchange] = []
    compared: tuple[str, str] | None = None  # the trees of the review that it follows

    @property
    def trees(self) -> list[str]:
        return [self.base.tree, *(self.compared or ())]

    def with_earlier_words(self, edit: RecordEdit) -> Self:
        return super().with_earlier_words(edit).changed(earlier=list(map(edit, self.earlier)))

    @property
    def own_words(self) -> str:
        return "\n".join([super().own_words, *(each.question for each in self.earlier)])


class AskState(State):
    def next_commands(self) -> list[str] | None:
        if self.outcome is Outcome.ANSWERED:
            return ['ccb ask --continue "QUESTION"'] if self.workflow == "ask" else []
        return ['ccb ask "QUESTION" --context "YOUR ANSWER"'] if self.outcome is Outcome.BLOCKED else None


STATE = AskState
