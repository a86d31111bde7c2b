"""Take a review into the ledger, with each citation looked up in the snapshot that was reviewed."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from ccbridge.core.citations import cite
from ccbridge.core.ledger import Cited, Ledger
from ccbridge.core.replies import Finding, InvalidReply, Review, Severity
from ccbridge.runs.run import Run

Reader = Callable[[str], str | None]


def snapshot_reader(run: Run, *trees: str) -> Reader:
    """A path's text in the first tree that has it: a finding may be about a file that was deleted."""

    @cache
    def read(path: str) -> str | None:
        found = (content for tree in trees if (content := run.repo.read(tree, path)) is not None)
        return next((content.decode(errors="replace") for content in found), None)

    return read


def require_reasons(review: Review, ledger: Ledger) -> None:
    """A bare "revise" gives the author nothing to act on, and must not pass for "only low findings"."""
    has_reason = (
        any(finding.type != "validation" for finding in review.key_findings)
        or any(ruling.status == "open" for ruling in review.rulings)
        or not all(criterion.met for criterion in review.criteria)
        or {entry.id for entry in ledger.open} - {ruling.finding_id for ruling in review.rulings}
    )
    if review.verdict == "revise" and not has_reason:
        raise InvalidReply("`revise` needs a finding, an open ruling or an unmet criterion that says why")


def relative_citations(findings: Iterable[Finding], worktree: Path) -> None:
    """Agents sometimes cite the absolute path that their tools show them."""
    for finding in findings:
        finding.file = finding.file and finding.file.removeprefix(f"{worktree}/")


def record_review(ledger: Ledger, review: Review, by: str, round: int, read: Reader) -> bool:
    """Returns whether it wants changes only over what the user has dismissed."""
    ledger.record_rulings(review.rulings, by, round)
    raised = [ledger.raise_finding(cite(finding, read), by, round) for finding in review.key_findings]
    repeats_dismissed = any(entry.status == "dismissed" for entry in raised)
    return review.verdict == "revise" and repeats_dismissed and not any(entry.blocks for entry in raised)


def measured_finding(severity: Severity, path: str, title: str, content: str, recommendation: str) -> Cited:
    """A finding of ccb's own. It is verified because git, not a model, reported it."""
    return Cited(
        type="risk",
        severity=severity,
        confidence=1,
        title=title,
        content=content,
        recommendation=recommendation,
        file=path,
        line=None,
        quote=None,
        verified=True,
    )
