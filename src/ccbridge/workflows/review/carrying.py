"""What a review takes over from earlier ones of the same thing, and from their fixes: findings, and what was seen."""

from ccbridge.core.outcomes import Outcome
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import Repo
from ccbridge.runs.known_proofs import failing_in
from ccbridge.workflows.review.history import Standing, reviews, standing
from ccbridge.workflows.review.records import ReviewSpec


def with_failing_proofs(repo: Repo, spec: ReviewSpec) -> ReviewSpec:
    """Neither --fresh nor comparing something else gets past a test that ccb has seen fail on a changed file."""
    if spec.plan or not (failing := failing_in(repo, spec.base.tree, spec.base.head, spec.dismissed)):
        return spec
    changed = [
        each.path for each in list_changes(repo, spec.target.old, spec.base.tree) if spec.target.covers(each.path)
    ]
    now = Standing(list(spec.carried), spec.last_finding, spec.earlier_runs)
    now.recall(failing, changed)
    return spec.changed(carried=now.findings, last_finding=now.last_number)


def carry_over(repo: Repo, spec: ReviewSpec) -> ReviewSpec:
    is_nameless = spec.plan and spec.plan.path.startswith("(")
    if is_nameless or not (last := next((each for each in reviews(repo) if each[1].key == spec.target.key), None)):
        return spec
    (folder, state), earlier = last, last[0].spec_as(ReviewSpec)
    same_base = spec.plan is not None or earlier.target.old == spec.target.old
    now = standing(repo, folder, state, spec.base, spec.dismissed)
    reviewed, seen = earlier.base.tree, state.seen
    for fix, told in now.fixes:
        is_judged = told.outcome is Outcome.ACCEPTED and set(spec.reviewers) <= set(fix.reviewers)
        if is_judged and told.snapshot and fix.base.tree == reviewed and same_base:
            reviewed, seen = told.snapshot, _seen_after(repo, spec.target.old, reviewed, seen, told.snapshot)
    carried = [entry for entry in now.findings if entry.status == "open" or same_base]
    round = max(state.rounds, earlier.round) + 1 if same_base or carried else 1
    spec = spec.changed(earlier_runs=now.runs, last_finding=now.last_number, carried=carried, round=round)
    if not spec.setup:  # a test needs the setup with which it was written
        spec = spec.changed(setup=earlier.setup, setup_in=earlier.setup_in)
    asks_the_same = set(spec.reviewers) <= set(earlier.reviewers) and spec.focus == earlier.focus
    # Asking again about the very same work is asking for a new verdict, unless that is only to prove the last one.
    builds_on_it = spec.context in ("", earlier.context) and (
        bool(now.fixes) or (spec.proves and any(e.blocks for e in carried))
    )
    if seen and asks_the_same and same_base and (reviewed != spec.base.tree or builds_on_it):
        return spec.changed(reviewed_before=reviewed, seen_before=seen) if repo.resolve(f"{reviewed}:") else spec
    return spec


def _seen_after(repo: Repo, old: str, reviewed: str, seen: dict[str, str], fixed: str) -> dict[str, str]:
    """The review saw the change up to `reviewed`, and the fix's reviewer saw the rest."""
    unseen = {
        path for each in list_changes(repo, old, reviewed) if seen.get(each.path) != each.version for path in each.paths
    }
    return {each.path: each.version for each in list_changes(repo, old, fixed) if unseen.isdisjoint(each.paths)}
