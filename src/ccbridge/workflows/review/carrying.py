"""What a review takes over from earlier ones of the same thing: their findings, and what they saw."""

from contextlib import suppress

from ccbridge.core.errors import CcbError
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.runs.store import RunFolder, finished_runs, list_runs
from ccbridge.workflows.review.records import ReviewSpec, ReviewState

# One that failed or was stopped may have heard one reviewer, or one part.
_WITH_FINDINGS = [outcome for outcome in Outcome if outcome is not Outcome.EMPTY]


def carry_over(repo: Repo, spec: ReviewSpec) -> ReviewSpec:
    runs = finished_runs(repo, "review", _WITH_FINDINGS, ReviewState)
    is_nameless = spec.plan and spec.plan.path.startswith("(")
    if is_nameless or not (last := next((each for each in runs if each[1].key == spec.target.key), None)):
        return spec
    (folder, state), earlier = last, last[0].spec_as(ReviewSpec)
    same_base = spec.plan is not None or earlier.target.old == spec.target.old
    number = max([earlier.last_finding, *(int(entry.id[1:]) for entry in state.findings)])
    carried = [e for e in state.findings if e.status == "open" or (same_base and e.status == "closed")]
    for entry in _raised_meanwhile(repo, folder, state):
        number += 1
        carried.append(entry.model_copy(update={"id": f"F{number}"}))
    dismissed = {entry.origin for entry in spec.dismissed if entry.origin}
    carried = [entry for entry in carried if entry.origin not in dismissed]
    round = max(state.rounds, earlier.round) + 1 if same_base or carried else 1
    spec = spec.changed(
        earlier_runs=[*earlier.earlier_runs, folder.id], last_finding=number, carried=carried, round=round
    )
    asks_the_same = set(spec.reviewers) <= set(earlier.reviewers) and spec.focus == earlier.focus
    is_edited = same_base and earlier.base.tree != spec.base.tree
    if state.seen and asks_the_same and is_edited and repo.resolve(f"{earlier.base.tree}:"):
        return spec.changed(reviewed_before=earlier.base.tree, seen_before=state.seen)
    return spec


def _raised_meanwhile(repo: Repo, latest: RunFolder, state: ReviewState) -> list[Entry]:
    """By an older review that ended after the latest began: it was resumed, or ran beside it."""
    known, found = {entry.origin for entry in state.findings}, []
    for folder in list_runs(repo):
        with suppress(CcbError, OSError):
            if folder.path.name < latest.path.name and (folder.path / "state.json").stat().st_mtime > state.created:
                other = folder.state_as(ReviewState)
                raised = [e for e in other.findings if e.origin.startswith(f"{other.run}/") and e.origin not in known]
                found += [entry for entry in raised if entry.status == "open" and other.key == state.key]
    return found
