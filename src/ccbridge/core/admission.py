"""The one way in which a review enters a ledger, in every workflow."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from ccbridge.core.citations import cite
from ccbridge.core.ledger import Cited, Entry, Ledger
from ccbridge.core.replies import SEVERITIES, Finding, InvalidReply, Review, Ruling

Reader = Callable[[str], str | None]  # a path's text in the snapshot


@dataclass(frozen=True)
class Heard:
    agent: str
    review: Review
    shown: Collection[str]  # the ids that its request showed


@dataclass
class Admitted:
    objections: list[list[Entry]] = field(default_factory=list)  # for each `revise`, its findings
    suppressed: list[str] = field(default_factory=list)  # repeats of dismissed findings

    @property
    def is_overruled(self) -> bool:
        """Whether changes are wanted only over what the user has dismissed, or the reviewer has since withdrawn."""
        return bool(self.objections) and all(
            any(entry.status in ("dismissed", "closed") for entry in entries) and not any(e.blocks for e in entries)
            for entries in self.objections
        )


def require_reasons(review: Review, ledger: Ledger, shown: Collection[str], criteria: Collection[str]) -> None:
    """A bare "revise" gives the author nothing to act on, and must not pass for "only low findings"."""
    closed = _ruled(review.rulings, "closed") - _ruled(review.rulings, "open")
    has_reason = (
        any((finding.type, finding.severity) != ("validation", "low") for finding in review.key_findings)
        or not _ruled(review.rulings, "open").isdisjoint(shown)
        or any(entry.id in shown and entry.id not in closed for entry in ledger.blocking)
        or any(not each.met and each.id.strip().upper() in criteria for each in review.criteria)
    )
    if review.verdict == "revise" and not has_reason:
        raise InvalidReply("`revise` needs a finding, an open ruling or an unmet criterion that says why")


def doubt_validations(findings: Sequence[Finding]) -> None:
    if titles := [each.title for each in findings if each.type == "validation" and each.severity != "low"]:
        raise InvalidReply(
            f"a `validation` says that something is correct, so its severity is `low`. If {titles[0]!r} is a fault, "
            "give it the type `risk`"
        )


def admit(ledger: Ledger, heard: Sequence[Heard], seated: Collection[str], round: int, read: Reader) -> Admitted:
    """`heard` are given blind to each other. `seated` are all who were asked, whether or not they answered."""
    admitted = Admitted()
    kept = {name for each in heard for name in _kept_open(each)}
    for each in heard:  # closings go first, so that a repeat opens its finding again
        closings = [r for r in each.review.rulings if r.status == "closed" and _may_close(ledger, r, each, seated)]
        ledger.record_rulings([r for r in closings if _id(r.finding_id) not in kept], each.agent, round)
    for each in heard:
        upheld = [r for r in each.review.rulings if r.status == "open" and _id(r.finding_id) in each.shown]
        ledger.record_rulings(upheld, each.agent, round)
        entries = [_upheld(ledger, ruling, each.agent, round, read) for ruling in upheld]
        admitted.suppressed += [_suppression(entry.title, entry) for entry in entries if entry.status == "dismissed"]
        for finding in (cite(finding, read) for finding in each.review.key_findings):
            entries.append(_file(ledger, finding, each, round, read))
            if entries[-1].status == "dismissed":
                admitted.suppressed.append(_suppression(finding.title, entries[-1]))
        if each.review.verdict == "revise":
            admitted.objections.append(entries)
    return admitted


def _upheld(ledger: Ledger, ruling: Ruling, by: str, round: int, read: Reader) -> Entry:
    """Keeping a dismissed finding open, once its code has changed, is raising a new one."""
    entry = ledger.find(ruling.finding_id)
    assert entry
    if entry.status != "dismissed" or _covers(entry, again := cite(entry, read), read):
        return entry
    return ledger.add(again.model_copy(update={"content": ruling.reason}), by, round)


def _file(ledger: Ledger, finding: Cited, heard: Heard, round: int, read: Reader) -> Entry:
    known = ledger.find(finding.same_as or "")
    is_fault = (finding.type, finding.severity) != ("validation", "low")
    if known and is_fault and known.id in heard.shown:
        if known.status in ("open", "closed"):
            ledger.repeat(known, finding, heard.agent, round)
            return known
        if known.status == "dismissed" and _covers(known, finding, read):
            return known
    return ledger.add(finding, heard.agent, round)


def _covers(dismissal: Entry, finding: Cited, read: Reader) -> bool:
    """The reviewer says that it is the same fault. It must also be no worse, and about the same code."""
    if finding.file != dismissal.file or SEVERITIES.index(finding.severity) < SEVERITIES.index(dismissal.severity):
        return False
    if not dismissal.verified:
        is_same_place = finding.line == dismissal.line or None in (finding.line, dismissal.line)
        return is_same_place and finding.file_digest == dismissal.file_digest
    now = cite(dismissal, read)
    return bool(now.verified) and (finding.line is None or not set(now.lines).isdisjoint(finding.lines))


def _may_close(ledger: Ledger, ruling: Ruling, heard: Heard, seated: Collection[str]) -> bool:
    """Another reviewer's finding is that reviewer's to close, as long as it is there to be asked."""
    entry = ledger.find(ruling.finding_id)
    if entry is None or entry.id not in heard.shown:
        return False
    return entry.raised_by[0] == heard.agent or entry.raised_by[0] not in seated


def _kept_open(heard: Heard) -> set[str]:
    return _ruled(heard.review.rulings, "open").intersection(heard.shown)


def _ruled(rulings: Sequence[Ruling], status: str) -> set[str]:
    return {_id(ruling.finding_id) for ruling in rulings if ruling.status == status}


def _id(written: str) -> str:
    return written.strip().upper()


def _suppression(title: str, dismissal: Entry) -> str:
    return f"Left out because you dismissed it as {dismissal.id}: {title}"
