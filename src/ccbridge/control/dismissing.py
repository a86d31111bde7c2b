"""`ccb dismiss`: settle one of a run's findings."""

from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Entry, Ledger
from ccbridge.core.text import one_line
from ccbridge.repo.git import Repo
from ccbridge.report.result import save_result
from ccbridge.runs.dismissals import add_dismissals, dismissed
from ccbridge.runs.journal import children_of
from ccbridge.runs.state import DismissedHere, State
from ccbridge.runs.store import RunFolder, SpecT, find_run
from ccbridge.workflows.registry import state_of
from ccbridge.workflows.review.history import review_named
from ccbridge.workflows.review.records import REVIEWS


def raiser_of(repo: Repo, run: str | None, finding_id: str) -> RunFolder:
    """By default, the latest run with findings. Every step of a plan has an F1, so only one may be open."""
    folder = find_run(repo, run, lambda state: any(e.status == "open" or not state.parent for e in state.findings))
    if run and folder.state().workflow in REVIEWS and folder.state().outcome:
        later, now = review_named(repo, run)
        folder = later if Ledger(now.findings).find(finding_id) else folder
    if run is None and state_of(folder).writes_code:
        folder = folder.parent() or folder
    steps = [
        (child, entry)
        for child in children_of(folder)
        if (state := state_of(child)).writes_code
        and (entry := Ledger(state.findings).find(finding_id))
        and entry.status == "open"
    ]
    if steps[1:]:
        listed = "; ".join(f"--run {child.id} for {one_line(entry.title, 80)!r}" for child, entry in steps)
        raise UsageError(f"Several steps have {finding_id} open. Say which: {listed}.")
    return steps[0][0] if steps else find_run(repo, state_of(folder).findings_run)


def dismiss_finding(repo: Repo, folder: RunFolder, finding_id: str, reason: str) -> Entry:
    if not reason.strip():
        raise UsageError("The reason is empty. Later reviewers are told it, so say why the finding does not apply.")
    with folder.locked():
        state = state_of(folder)
        entry = Ledger(state.findings).find(finding_id)
        if entry is None or entry.status == "dismissed":
            problem = "is dismissed already" if entry else "does not exist"
            raise UsageError(f"{finding_id} {problem} in run {folder.id}. See `ccb show`, or pick a run with --run.")
        entry.dismiss(reason, state.rounds)
        folder.save(_with_dismissal(folder.spec(), state, entry, reason))
        add_dismissals(repo, [entry])
        save_result(state, folder)
        return entry


def with_dismissals(repo: Repo, spec: SpecT, state: State) -> SpecT:
    """A run's finding may have been dismissed in another run that has it too, as a review and its fix do."""
    reasons = {each.origin: each.history[-1].reason for each in dismissed(repo) if each.origin and each.history}
    for entry in state.findings:
        if entry.status == "open" and entry.origin in reasons:
            spec = _with_dismissal(spec, state, entry, reasons[entry.origin])
    return spec


def _with_dismissal(spec: SpecT, state: State, entry: Entry, reason: str) -> SpecT:
    reviews = state.reviews_since(entry.round, spec)
    here = DismissedHere(id=entry.id, title=entry.title, reason=reason, round=state.rounds, after_reviews=reviews)
    return spec.changed(dismissed_here=[*spec.dismissed_here, here])
