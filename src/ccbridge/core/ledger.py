"""A run's findings. ccb numbers them, the author answers them, and only a reviewer closes them.

A finding is its id: no two are ever taken for one because they read alike. One whose test ccb has seen fail is
closed by no model: only by that test passing, or by the user.
"""

from collections.abc import Iterable
from typing import Literal, Self

from ccbridge.core.records import Record
from ccbridge.core.replies import SEVERITIES, Answer, Dimension, Finding, InvalidReply, Ruling
from ccbridge.core.text import cut

Action = Literal[
    "also found", "fixed", "rebutted", "accepted", "partly accepted", "closed", "open", "reopened", "reproduced",
    "would close",
]  # fmt: skip
PROOF_OUTPUT_CHARACTERS = 3000
_UPHOLDING = ("also found", "open", "reopened")


class Remark(Record):
    """One thing said about a finding after it was raised."""

    round: int
    by: str
    action: Action
    reason: str


class Cited(Finding):
    """A finding whose citation ccb has looked up. `verified` is None when it cites nothing."""

    verified: bool | None = None
    citation_note: str = ""
    dimension: Dimension | None = None
    file_digest: str = ""  # stands for the code when no quote does

    @property
    def lines(self) -> range:
        first = self.line or 0
        return range(first, first + len((self.quote or "").strip().split("\n")))


class Proof(Record):
    """What came of asking for a test that shows a finding."""

    status: Literal["reproduced", "not_reproduced", "untestable"]
    command: str = ""
    output: str = ""
    reason: str = ""  # why it is untestable, or why its author thinks that it passed
    fails_with: str = ""
    files: list[str] = []
    passed_on: str = ""  # the snapshot, if it passed when ccb last ran it
    tree: str = ""  # a snapshot that holds the files
    text: str = ""  # the files, for reading

    @property
    def passes(self) -> bool:
        return bool(self.passed_on)

    @property
    def verdict(self) -> str:
        if self.status == "untestable":
            return f"Untestable: {self.reason}"
        if self.status == "not_reproduced":
            return f"Not reproduced: `{self.command}` passes on the code that was faulted."
        return f"Reproduced: `{self.command}` {'failed, and then passed' if self.passes else 'fails'}."


class Entry(Cited):
    id: str
    status: Literal["open", "closed", "noted", "dismissed"]
    round: int
    raised_by: list[str]
    history: list[Remark] = []
    origin: str = ""  # the run that raised it and its id there, which no other finding shares
    proof: Proof | None = None

    @property
    def test(self) -> Proof | None:
        """The test that ccb has seen fail, unless the user has dismissed the finding."""
        return self.proof if self.proof and self.proof.status == "reproduced" and self.status != "dismissed" else None

    @property
    def has_failing_test(self) -> bool:
        return self.test is not None and not self.test.passes

    @property
    def is_contested(self) -> bool:
        """The author says that the failing test is wrong, which only the user can settle."""
        answer = self.last("fixed", "rebutted", "reproduced")
        return self.has_failing_test and answer is not None and answer.action == "rebutted"

    @property
    def is_rebutted(self) -> bool:
        answer = self.last("fixed", "rebutted")
        return answer is not None and answer.action == "rebutted"

    @property
    def blocks(self) -> bool:
        return self.status == "open" and self.severity != "low"

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""

    @property
    def explanation(self) -> str:
        """All but the title and the place, for formats that hold one text."""
        doubt = f"Unverified citation: {self.citation_note}." if self.verified is False else ""
        later = [f"{each.by}: {each.reason}" for each in self.history if each.action in _UPHOLDING]
        proof = self.proof.verdict if self.proof else ""
        parts = [
            self.content,
            self.recommendation and f"Do: {self.recommendation}",
            *dict.fromkeys(later),
            proof,
            doubt,
        ]
        return "\n\n".join(filter(None, parts))

    def last(self, *actions: str) -> Remark | None:
        return next((remark for remark in reversed(self.history) if remark.action in actions), None)

    def dismiss(self, reason: str, round: int) -> None:
        self.status = "dismissed"
        self.history.append(Remark(round=round, by="user", action="closed", reason=reason))

    def is_deadlocked(self, patience: int) -> bool:
        """The author's rebuttal has been refused `patience` times, or was accepted and then taken back."""
        if self.has_failing_test or not self.is_rebutted:
            return self.is_contested
        rebuttals = sum(remark.action == "rebutted" for remark in self.history)
        return rebuttals >= patience or self.history[-1].action == "reopened"

    def as_of(self, round: int) -> Self:
        """A copy for a run that counts its rounds otherwise."""
        history = [remark.model_copy(update={"round": round}) for remark in self.history]
        return self.model_copy(update={"round": round, "history": history}, deep=True)

    def take_proof(self, proof: Proof, round: int) -> None:
        self.proof = proof
        if proof.status == "reproduced":
            self.history.append(Remark(round=round, by="ccb", action="reproduced", reason="Its test fails."))


def worst_first(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (entry.status != "open", SEVERITIES.index(entry.severity)))


class Ledger:
    def __init__(
        self, entries: Iterable[Entry] = (), dismissed: Iterable[Entry] = (), last_number: int = 0, run: str = ""
    ) -> None:
        self.entries, self._dismissed_before = list(entries), list(dismissed)
        self._last_number, self._run = last_number, run

    @property
    def dismissed(self) -> list[Entry]:
        return [*(entry for entry in self.entries if entry.status == "dismissed"), *self._dismissed_before]

    @property
    def ids(self) -> list[str]:
        """Those that a reviewer's request shows."""
        return [entry.id for entry in [*self.open, *self.settled]]

    @property
    def open(self) -> list[Entry]:
        return worst_first(entry for entry in self.entries if entry.status == "open")

    @property
    def blocking(self) -> list[Entry]:
        return [entry for entry in self.open if entry.blocks]

    @property
    def settled(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status == "closed"] + self.dismissed

    def find(self, finding_id: str) -> Entry | None:
        wanted = finding_id.strip().upper()
        return next((entry for entry in [*self.entries, *self._dismissed_before] if entry.id == wanted), None)

    def add(self, finding: Cited, by: str, round: int) -> Entry:
        self._last_number = max([self._last_number, *(int(entry.id[1:]) for entry in self.entries)]) + 1
        name = f"F{self._last_number}"
        # Only a trifle can be filed as "checked and holds": `validation` is also what a missing one gets called.
        status = "noted" if (finding.type, finding.severity) == ("validation", "low") else "open"
        bookkeeping = {"id": name, "status": status, "round": round, "raised_by": [by], "origin": f"{self._run}/{name}"}
        self.entries.append(Entry.model_validate(dict(finding) | bookkeeping | {"same_as": None, "history": []}))
        return self.entries[-1]

    def repeat(self, entry: Entry, finding: Cited, by: str, round: int) -> None:
        """The finding is this entry again. Its words are kept beside the first, and the worse severity stands."""
        entry.severity = min(entry.severity, finding.severity, key=SEVERITIES.index)
        entry.raised_by = list(dict.fromkeys([*entry.raised_by, by]))
        place = f" ({finding.file}:{finding.line or 1})" if finding.file and finding.file != entry.file else ""
        advice = f" Do: {finding.recommendation}" if finding.recommendation != entry.recommendation else ""
        _keep_open(entry, f"{finding.title}{place}: {finding.content}{advice}", by, round)

    def add_measured(self, finding: Cited, round: int) -> None:
        """A finding of ccb's own guards, which use the same words for the same fault. No dismissal covers it."""
        own = (entry for entry in self.open if entry.raised_by[0] == "ccb")
        if known := next(
            (each for each in own if (each.title, each.content) == (finding.title, finding.content)), None
        ):
            self.repeat(known, finding, "ccb", round)
        else:
            self.add(finding, "ccb", round)

    def restore(self, entries: Iterable[Entry]) -> None:
        self.entries[:], self._last_number = [entry.model_copy(deep=True) for entry in entries], 0

    def require_answers(self, answers: Iterable[Answer]) -> None:
        answered = {entry.id for answer in answers if (entry := self.find(answer.finding_id))}
        if silent := [entry.id for entry in self.open if entry.id not in answered]:
            raise InvalidReply(f"`answers` needs an entry, fixed or rebutted, for {', '.join(silent)}")

    def record_answers(self, answers: Iterable[Answer], by: str, round: int) -> None:
        for answer in {answer.finding_id: answer for answer in answers}.values():
            entry = self.find(answer.finding_id)
            if entry and entry.status == "open":
                entry.history.append(Remark(round=round, by=by, action=answer.action, reason=answer.reason))

    def record_rulings(self, rulings: Iterable[Ruling], by: str, round: int) -> None:
        # Closings go first, so that a finding ruled both ways stays open.
        for ruling in sorted(rulings, key=lambda ruling: ruling.status == "open"):
            entry = self.find(ruling.finding_id)
            if entry is None or entry.status not in ("open", "closed"):
                continue
            if ruling.status == "open":
                _keep_open(entry, ruling.reason, by, round)
            elif entry.has_failing_test:
                entry.history.append(Remark(round=round, by=by, action="would close", reason=ruling.reason))
            elif entry.status == "open":
                _close(entry, ruling.reason, by, round)

    def record_test(self, entry: Entry, passed: bool, output: str, snapshot: str, round: int) -> None:
        """ccb has run the finding's test on that snapshot."""
        if test := entry.test:
            test.passed_on = snapshot if passed else ""
            test.output = test.output if passed else cut(output, PROOF_OUTPUT_CHARACTERS)
            if entry.status == "closed" and not passed:
                _keep_open(entry, "Its test does not pass.", "ccb", round)

    def close_passing(self, round: int, *, ruled_since: int) -> None:
        """Unless a reviewer has held, in those rounds, that the fault remains although its test passes."""
        for entry in self.open:
            said = [each.action for each in entry.history if each.round >= ruled_since and each.by != "ccb"]
            rulings = [action for action in said if action in (*_UPHOLDING, "would close")]
            if entry.test and entry.test.passes and not (rulings and rulings[-1] in _UPHOLDING):
                _close(entry, "Its test passes now.", "ccb", round)


def _close(entry: Entry, reason: str, by: str, round: int) -> None:
    entry.status = "closed"
    entry.history.append(Remark(round=round, by=by, action="closed", reason=reason))


def _keep_open(entry: Entry, reason: str, by: str, round: int) -> None:
    reopened = entry.status == "closed" or any(
        remark.action == "reopened" and remark.round == round for remark in entry.history
    )
    entry.history.append(Remark(round=round, by=by, action="reopened" if reopened else "open", reason=reason))
    entry.status = "open"
