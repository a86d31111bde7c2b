"""What a review takes over from earlier ones of the same thing: their findings, and what they saw."""

from contextlib import suppress

from ccbridge.core.errors import CcbError
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Spec, State
from ccbridge.runs.store import RunFolder, finished_runs, list_runs

# One that failed or was stopped may have heard one reviewer, or one part.
_WITH_FINDINGS = [outcome for outcome in Outcome if outcome is not Outcome.EMPTY]


def carry_over(repo: Repo, spec: Spec) -> None:
    assert spec.target
    if spec.plan and spec.plan.path.startswith("("):
        return
    runs = finished_runs(repo, "review", _WITH_FINDINGS)
    folder, state = next(((f, s) for f, s in runs if s.key == spec.target.key), (None, None))
    if folder is None or state is None:
        return
    earlier = folder.spec()
    same_base = spec.plan is not None or (earlier.target is not None and earlier.target.old == spec.target.old)
    spec.earlier_runs = [*earlier.earlier_runs, folder.id]
    spec.last_finding = max([earlier.last_finding, *(int(entry.id[1:]) for entry in state.findings)])
    carried = [e for e in state.findings if e.status == "open" or (same_base and e.status == "closed")]
    for entry in _raised_meanwhile(repo, folder, state):
        spec.last_finding += 1
        carried.append(entry.model_copy(update={"id": f"F{spec.last_finding}"}))
    dismissed = {entry.origin for entry in spec.dismissed if entry.origin}
    spec.carried = [entry for entry in carried if entry.origin not in dismissed]
    spec.round = max(state.rounds, earlier.round) + 1 if same_base or spec.carried else 1
    asks_the_same = set(spec.reviewers) <= set(earlier.reviewers) and spec.focus == earlier.focus
    is_edited = same_base and earlier.base.tree != spec.base.tree
    if state.seen and asks_the_same and is_edited and repo.resolve(f"{earlier.base.tree}:"):
        spec.reviewed_before, spec.seen_before = earlier.base.tree, state.seen


def _raised_meanwhile(repo: Repo, latest: RunFolder, state: State) -> list[Entry]:
    """By an older review that ended after the latest began: it was resumed, or ran beside it."""
    known, found = {entry.origin for entry in state.findings}, []
    for folder in list_runs(repo):
        with suppress(CcbError, OSError):
            if folder.path.name < latest.path.name and (folder.path / "state.json").stat().st_mtime > state.created:
                other = folder.state()
                raised = [e for e in other.findings if e.origin.startswith(f"{other.run}/") and e.origin not in known]
                found += [entry for entry in raised if entry.status == "open" and other.key == state.key]
    return found
