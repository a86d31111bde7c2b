"""`ccb dismiss`: settle one of a run's findings."""

from ccbridge.runs.store import find_run
from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Entry, Ledger
from ccbridge.repo.git import Repo
from ccbridge.report.result import save_result
from ccbridge.runs.dismissals import add_dismissals
from ccbridge.runs.state import DismissedHere
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.registry import state_of


def dismiss_finding(repo: Repo, folder: RunFolder, finding_id: str, reason: str) -> Entry:
    if not reason.strip():
        raise UsageError("The reason is empty. Later reviewers are told it, so say why the finding does not apply.")
    folder = find_run(repo, state_of(folder).findings_run)
    with folder.locked():
        state = state_of(folder)
        entry = Ledger(state.findings).find(finding_id)
        if entry is None or entry.status == "dismissed":
            problem = "is dismissed already" if entry else "does not exist"
            raise UsageError(f"{finding_id} {problem} in run {folder.id}. See `ccb show`, or pick a run with --run.")
        entry.dismiss(reason, state.rounds)
        spec = folder.spec()
        reviews = state.reviews_since(entry.round, spec)
        here = DismissedHere(id=entry.id, title=entry.title, reason=reason, round=state.rounds, after_reviews=reviews)
        folder.save(spec.changed(dismissed_here=[*spec.dismissed_here, here]))
        add_dismissals(repo, [entry])
        save_result(state, folder)
        return entry
