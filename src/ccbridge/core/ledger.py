"""A run's findings. ccb numbers them, the author answers them, and only a reviewer closes them."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Literal

from ccbridge.core.records import Record
from ccbridge.core.replies import SEVERITIES, Answer, Dimension, Finding, InvalidReply, Ruling

_SAME_TITLE, _LIKE_TITLE = 0.9, 0.6

Action = Literal["also found", "fixed", "rebutted", "accepted", "partly accepted", "closed", "open", "reopened"]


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


class Entry(Cited):
    id: str
    status: Literal["open", "closed", "noted", "dismissed"]
    round: int
    raised_by: list[str]
    history: list[Remark] = []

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
        return "\n\n".join(filter(None, [self.content, self.recommendation and f"Do: {self.recommendation}", doubt]))

    def last(self, *actions: str) -> Remark | None:
        return next((remark for remark in reversed(self.history) if remark.action in actions), None)

    def is_deadlocked(self, patience: int) -> bool:
        """The author's rebuttal has been refused `patience` times, or was accepted and then taken back."""
        answer = self.last("fixed", "rebutted")
        if answer is None or answer.action != "rebutted":
            return False
        rebuttals = sum(remark.action == "rebutted" for remark in self.history)
        return rebuttals >= patience or self.history[-1].action == "reopened"


def worst_first(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (entry.status != "open", SEVERITIES.index(entry.severity)))


class Ledger:
    def __init__(self, entries: Iterable[Entry] = (), dismissed: Iterable[Entry] = (), last_number: int = 0) -> None:
        self.dismissed = list(dismissed)
        self.suppressed: list[str] = []  # repeats of dismissed findings
        self.entries = list(entries)
        self._last_number = max([last_number, *(int(entry.id[1:]) for entry in self.entries)])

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
        return next((entry for entry in self.entries if entry.id == wanted), None)

    def raise_finding(self, finding: Cited, by: str, round: int) -> Entry:
        """Number a new finding, or file a repeat under the id that it already has."""
        known = next((entry for entry in [*self.entries, *self.dismissed] if _repeats(finding, entry, by, round)), None)
        if known is None:
            return self.add(finding, by, round)
        if known.status in ("open", "closed"):
            is_news = known.round == round and known.status == "open" and by not in known.raised_by
            lesser, worse = sorted((finding, known.model_copy()), key=lambda each: -SEVERITIES.index(each.severity))
            speaker = by if lesser is finding else known.raised_by[0]
            if worse is finding:
                for name in ("type", "severity", "title", "content", "recommendation"):
                    setattr(known, name, getattr(finding, name))
            known.line = finding.line or known.line
            known.raised_by = list(dict.fromkeys([*known.raised_by, by]))
            if is_news:
                said = f"{lesser.title}. {lesser.content} Do: {lesser.recommendation}"
                known.history.append(Remark(round=round, by=speaker, action="also found", reason=said))
            else:
                _keep_open(known, f"{finding.title}: {finding.content}", by, round)
        elif known.status == "dismissed":
            self.suppressed.append(f"{finding.title} (as {known.id})")
        return known

    def add(self, finding: Cited, by: str, round: int) -> Entry:
        self._last_number += 1
        status = "noted" if finding.type == "validation" else "open"
        bookkeeping = {"id": f"F{self._last_number}", "status": status, "round": round, "raised_by": [by]}
        self.entries.append(Entry.model_validate(dict(finding) | bookkeeping))
        return self.entries[-1]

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
            elif entry.status == "open":
                entry.status = "closed"
                entry.history.append(Remark(round=round, by=by, action="closed", reason=ruling.reason))


def _keep_open(entry: Entry, reason: str, by: str, round: int) -> None:
    reopened = entry.status == "closed" or any(
        remark.action == "reopened" and remark.round == round for remark in entry.history
    )
    entry.history.append(Remark(round=round, by=by, action="reopened" if reopened else "open", reason=reason))
    entry.status = "open"


def _repeats(finding: Cited, entry: Entry, by: str, round: int) -> bool:
    if finding.file != entry.file or (finding.type == "validation") != (entry.status == "noted"):
        return False
    if by == "ccb" or "ccb" in entry.raised_by:
        return finding.title == entry.title
    same_quote = _squeezed(finding.quote) == _squeezed(entry.quote)
    if entry.status != "dismissed" and entry.round == round and by in entry.raised_by:
        # One reviewer's list is taken as it stands: two faults can share a line.
        return same_quote and (finding.title, finding.content, finding.line) == (
            entry.title,
            entry.content,
            entry.line,
        )
    likeness = SequenceMatcher(None, finding.title.casefold(), entry.title.casefold()).ratio()
    if entry.status == "dismissed":
        # Taking a new fault for a dismissed one would hide it, so this match is the strictest.
        is_same = likeness >= _SAME_TITLE or (same_quote and likeness >= _LIKE_TITLE)
        return is_same and SEVERITIES.index(finding.severity) >= SEVERITIES.index(entry.severity)
    if entry.round == round and entry.status == "open" and None not in (finding.line, entry.line):
        # Two reviewers quote one place at different lengths.
        quotes = sorted(map(_squeezed, (finding.quote, entry.quote)), key=len)
        return finding.line == entry.line and (quotes[0] in quotes[1] if quotes[0] else finding.title == entry.title)
    if entry.status == "closed" and entry.history[-1].round == round:
        return likeness >= _SAME_TITLE  # the reviewer has just closed it, so it means something else
    return same_quote if finding.quote and entry.quote else likeness >= _SAME_TITLE


def _squeezed(quote: str | None) -> str:
    return " ".join((quote or "").split())
