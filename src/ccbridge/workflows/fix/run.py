"""`fix`: a relay whose task is a review's open findings. With no review of the present work, it reviews first."""

from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from ccbridge.config import SETTINGS_FILE
from ccbridge.core.decide import Decision
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import JUDGED, Outcome
from ccbridge.core.text import one_line
from ccbridge.repo.bases import current_branch
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import GitError, Repo
from ccbridge.runs.run import Run
from ccbridge.runs.state import Spec
from ccbridge.workflows.fix.records import FixRequest, FixSpec, FixState
from ccbridge.workflows.fix.task import with_task
from ccbridge.workflows.relay.run import WORKFLOW as RELAY
from ccbridge.workflows.review.history import Reviewed, review_named, reviews
from ccbridge.workflows.review.records import ReviewRequest, ReviewSpec, ReviewState
from ccbridge.workflows.review.run import WORKFLOW as REVIEW
from ccbridge.workflows.shared.children import child_of, stop_with, work_on
from ccbridge.workflows.shared.contract import Workflow
from ccbridge.workflows.shared.denials import honour_denials

_UNTIL_REVIEWED = "Fix what a review finds"


def prepare(repo: Repo, request: FixRequest) -> FixSpec:
    relay = RELAY.prepare(repo, replace(request, task=_UNTIL_REVIEWED))
    spec = FixSpec(**dict(relay), only=[each.strip().upper() for each in request.only]).changed(instruction="")
    reviewed = review_named(repo, request.review) if request.review else _review_of(repo, spec.base.tree)
    return with_task(repo, spec, *reviewed) if reviewed else spec


def run_fix(run: Run[FixSpec, FixState]) -> Decision:
    if not run.spec.earlier_runs and (ending := _review_first(run)):
        return ending
    run.state.title = one_line(run.mask(run.spec.task.partition("\n")[0]), 100)
    if not run.spec.must_close:
        review = run.spec.earlier_runs[-1]
        advice = f" See its low ones in `ccb show {review}`, and name one with --only." if run.spec.left_open else ""
        return Decision(Outcome.EMPTY, f"Review {review} has no serious finding open.{advice}")
    return RELAY.run(run)


def _review_of(repo: Repo, tree: str) -> Reviewed | None:
    """Reviews of one tree may compare different things. One with something to fix comes first."""
    latest: dict[str, Reviewed] = {}
    for folder, state in reviews(repo):
        latest.setdefault(state.key, (folder, state))
    branch = _key_of_branch(repo)
    fitting = [
        (folder, state)
        for folder, state in latest.values()
        if state.outcome in JUDGED
        and not state.key.startswith("plan ")
        and (state.snapshot == tree or (state.key == branch and _only_settings_differ(repo, state.snapshot, tree)))
    ]
    return max(fitting, key=lambda each: any(entry.blocks for entry in each[1].findings), default=None)


def _key_of_branch(repo: Repo) -> str:
    return f"branch {current_branch(repo)}"


def _only_settings_differ(repo: Repo, reviewed: str | None, tree: str) -> bool:
    """A first `fix` has the user save its proposed settings, which should not cost another review."""
    with suppress(GitError):  # the reviewed tree has been pruned
        changes = list_changes(repo, reviewed, tree, renames=False) if reviewed else []
        return [change.path for change in changes] == [SETTINGS_FILE]
    return False


def _review_first(run: Run[FixSpec, FixState]) -> Decision | None:
    """Amends the spec with the review's findings, unless that ends the run."""
    # A review that was blocked is made anew once the user has answered, since they may have edited the work.
    number = next(number for number in count(1) if not run.is_answered(f"review-{number}"))
    child = child_of(run, f"review-{number}", number, lambda: _review_spec(run))
    stop_with(run, state := work_on(run, child, "review"))
    if state.outcome in (Outcome.BLOCKED, Outcome.EMPTY):
        return Decision(state.outcome, state.reason)
    spec = run.spec.changed(base=child.spec().base)
    spec = honour_denials(run.repo, with_task(run.repo, spec, child, child.state_as(ReviewState)))
    run.amend(**dict(spec))
    run.state.waiting_at = None
    for warning in spec.warnings:
        run.warn(warning)
    return None


def _review_spec(run: Run[FixSpec, FixState]) -> Spec:
    """Like the branch's last review, so that it goes on from that one."""
    repo, spec, key = run.repo, run.spec, _key_of_branch(run.repo)
    last = next((folder.spec_as(ReviewSpec) for folder, state in reviews(repo) if state.key == key), None)
    base, focus = (last.target.base, last.focus) if last else (None, "")
    try:
        review: Spec = REVIEW.prepare(repo, ReviewRequest(reviewer=spec.reviewers[0], base=base, focus=focus))
    except UsageError as error:
        raise UsageError(f"There is no review of this work to fix. `ccb review` would say: {error}") from error
    return review.changed(context=spec.context, references=spec.references)


_RELAY: Workflow[Any, Any, Any] = RELAY
WORKFLOW = replace(_RELAY, spec=FixSpec, state=FixState, prepare=prepare, run=run_fix)
