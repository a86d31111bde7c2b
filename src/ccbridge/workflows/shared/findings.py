"""A run's side of its ledger: the snapshot that citations are looked up in, and what the user has dismissed."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from ccbridge.core.admission import Admitted, Heard, Reader, admit
from ccbridge.core.ledger import Cited, Ledger
from ccbridge.core.replies import Finding, Severity
from ccbridge.runs.run import Run
from ccbridge.system.spelling import git_name


def open_ledger(run: Run) -> Ledger:
    spec = run.spec
    ledger = Ledger((e.model_copy(deep=True) for e in spec.carried), spec.dismissed, spec.last_finding, run.state.run)
    run.state.findings = ledger.entries
    return ledger


def take_in(
    run: Run, ledger: Ledger, heard: Sequence[Heard], seated: Sequence[str], round: int, read: Reader
) -> Admitted:
    admitted = admit(ledger, heard, seated, round, read)
    for line in admitted.suppressed:
        run.warn(line)
    return admitted


def apply_dismissals(run: Run, ledger: Ledger, reviews: int) -> None:
    """A resumed run builds its ledger again, so each is applied at the point where the user made it."""
    for each in run.spec.dismissed_here:
        entry = ledger.find(each.id)
        if (
            entry
            and entry.status != "dismissed"
            and each.after_reviews <= reviews
            and run.mask(entry.title) == each.title
        ):
            entry.dismiss(each.reason, each.round)


def snapshot_reader(run: Run, *trees: str) -> Reader:
    """A path's text in the first tree that has it: a finding may be about a file that was deleted."""

    @cache
    def read(path: str) -> str | None:
        found = (content for tree in trees if (content := run.repo.read(tree, path)) is not None)
        return next((content.decode(errors="replace") for content in found), None)

    return read


def relative_citations(findings: Iterable[Finding], worktree: Path) -> None:
    """Agents sometimes cite the absolute path that their tools show them."""
    for finding in findings:
        finding.file = finding.file and git_name(worktree, finding.file)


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
