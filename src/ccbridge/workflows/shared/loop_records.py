"""What the workflows that play rounds, a relay and a plan, both store."""

from collections.abc import Iterator
from typing import Self

from ccbridge.core.blocks import Block, Section
from ccbridge.core.decide import CheckResult, Criterion
from ccbridge.core.ledger import Entry, Proof
from ccbridge.core.records import Record
from ccbridge.runs.state import Spec, State


class EarlierLedger(Record):
    """The findings of a run that another version began. Its rules may have numbered them otherwise."""

    round: int  # they stood so after its review
    entries: list[Entry]


class LoopSpec(Spec):
    earlier_ledger: EarlierLedger | None = None

    @property
    def required_checks(self) -> list[str]:
        return []

    @property
    def earlier_proofs(self) -> list[Proof]:
        """Tests from other runs that are in the work already, and must go on passing."""
        return []

    @property
    def course_changes(self) -> list[int]:
        """The rounds after which the user changed course."""
        return []

    def seats(self, round: int) -> tuple[str, str]:
        """The author and the reviewer of that round."""
        return self.author or "", self.reviewers[0]

    def with_ledger_of(self, state: "LoopState") -> Self:
        """Release 0.1 merged findings that read alike, and gave none an origin. A replay must keep its ids."""
        own = [entry for entry in state.findings if entry.round and not entry.origin]
        if self.earlier_ledger or not (own and state.outcome and state.trend):
            return self
        raised = [entry.round for entry in own if entry.raised_by[0] != "ccb"]
        last = max([0, *raised, *(each.round for entry in own for each in entry.history if each.by in self.reviewers)])
        entries = [entry.model_copy(deep=True) for entry in state.findings if entry.round <= last]
        for entry in entries:
            entry.history = [remark for remark in entry.history if remark.round <= last or remark.by == "user"]
        return self.changed(earlier_ledger=EarlierLedger(round=last, entries=entries))


class Played(Record):
    """How a round went."""

    number: int
    verdict: str = ""  # the reviewer's, if it earned a review
    result: str = ""
    failed: list[CheckResult] = []  # also those that the writer then repaired


class LoopState(State):
    played: list[Played] = []
    criteria: list[Criterion] = []
    checks: list[CheckResult] = []
    trend: list[int] = []  # open serious findings after each review
    unsure: str = ""  # what the last review could not establish

    @property
    def doubts(self) -> list[str]:
        return [self.unsure] if self.unsure else []

    @property
    def takes_follow_ups(self) -> bool:
        return True

    def follow_up(self) -> None:
        super().follow_up()
        self.waiting_at = f"round-{self.rounds}"

    def reviews_since(self, round: int, spec: Spec) -> int:
        return len(self.trend)

    def describe(self, common: list[Section]) -> list[Section]:
        return [("", self._course()), *common]

    def _course(self) -> Iterator[Block]:
        if self.unsure:
            yield Block("text", f"The reviewer is unsure: {self.unsure}", "warning")
        if len(self.trend) > 1:
            yield Block("text", f"Open serious findings: {' → '.join(map(str, self.trend))}", "quiet")
