"""`fix`: a relay whose task is a review's open findings. With no review of the present work, it reviews first."""

from dataclasses import replace
from itertools import count
from typing import Any

from ccbridge.core.citations import cite
from ccbridge.core.decide import Decision
from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Entry, Ledger
from ccbridge.core.outcomes import JUDGED, Outcome
from ccbridge.core.text import one_line, some
from ccbridge.repo.bases import current_branch
from ccbridge.repo.git import Repo
from ccbridge.runs.run import Run
from ccbridge.runs.state import Spec
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.fix.records import FixRequest, FixSpec, FixState
from ccbridge.workflows.relay.run import WORKFLOW as RELAY
from ccbridge.workflows.review.history import Reviewed, review_named, reviews, standing
from ccbridge.workflows.review.records import ReviewRequest, ReviewSpec, ReviewState
from ccbridge.workflows.review.run import WORKFLOW as REVIEW
from ccbridge.workflows.shared.children import child_of, stop_with, work_on
from ccbridge.workflows.shared.contract import Workflow
from ccbridge.workflows.shared.denials import honour_denials
from ccbridge.workflows.shared.instructions import with_all_instructions

_UNTIL_REVIEWED = "Fix what a review finds"


def prepare(repo: Repo, request: FixRequest) -> FixSpec:
    relay = RELAY.prepare(repo, replace(request, task=_UNTIL_REVIEWED))
    spec = FixSpec(**dict(relay), only=[each.strip().upper() for each in request.only]).changed(instruction="")
    reviewed = review_named(repo, request.review) if request.review else _review_of(repo, spec.base.tree)
    return _with_task(repo, spec, *reviewed) if reviewed else spec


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
    of_tree = (each for each in reviews(repo) if each[1].snapshot == tree and not each[1].key.startswith("plan "))
    latest = next(of_tree, None)
    return latest if latest and latest[1].outcome in JUDGED else None


def _review_first(run: Run[FixSpec, FixState]) -> Decision | None:
    """Amends the spec with the review's findings, unless that ends the run."""
    # A review that was blocked is made anew once the user has answered, since they may have edited the work.
    number = next(number for number in count(1) if not run.is_answered(f"review-{number}"))
    child = child_of(run, f"review-{number}", number, lambda: _review_spec(run))
    stop_with(run, state := work_on(run, child, "review"))
    if state.outcome in (Outcome.BLOCKED, Outcome.EMPTY):
        return Decision(state.outcome, state.reason)
    spec = run.spec.changed(base=child.spec().base)
    spec = honour_denials(run.repo, _with_task(run.repo, spec, child, child.state_as(ReviewState)))
    run.amend(**dict(spec))
    run.state.waiting_at = None
    return None


def _review_spec(run: Run[FixSpec, FixState]) -> Spec:
    """Like the branch's last review, so that it goes on from that one."""
    repo, spec, key = run.repo, run.spec, f"branch {current_branch(run.repo)}"
    last = next((folder.spec_as(ReviewSpec) for folder, state in reviews(repo) if state.key == key), None)
    base, focus = (last.target.base, last.focus) if last else (None, "")
    try:
        review: Spec = REVIEW.prepare(repo, ReviewRequest(reviewer=spec.reviewers[0], base=base, focus=focus))
    except UsageError as error:
        raise UsageError(f"There is no review of this work to fix. `ccb review` would say: {error}") from error
    return review.changed(context=spec.context, references=spec.references)


def _with_task(repo: Repo, spec: FixSpec, folder: RunFolder, state: ReviewState) -> FixSpec:
    review = folder.spec_as(ReviewSpec)
    if review.plan:
        raise UsageError(f"Run {folder.id} reviewed a plan. To have that improved, use `ccb plan --from FILE`.")
    if review.is_strangers and not _is_checked_out(repo, review):
        raise UsageError(f"Run {folder.id} reviewed a pull request that is not checked out here. Check it out first.")
    now = standing(repo, folder, state, spec.base.tree, spec.dismissed)
    ledger = Ledger(entry.as_of(0) for entry in now.findings)
    if unknown := [name for name in spec.only if name not in [entry.id for entry in ledger.open]]:
        raise UsageError(f"{some(unknown)} is no open finding of run {folder.id}. See `ccb show {folder.id}`.")
    chosen = [entry for entry in ledger.open if (entry.id in spec.only if spec.only else entry.blocks)]
    for entry in chosen:
        _place(repo, spec.base.tree, entry)
    closed = [entry.model_copy(update={"proof": None}) for entry in ledger.entries if entry.status == "closed"]
    own = {each.path for each in spec.references}
    title = f"Fix {some([entry.id for entry in chosen])}: {chosen[0].title}" if chosen else "Nothing to fix"
    if review.setup and not spec.setup:
        spec = spec.changed(setup=review.setup, setup_in=review.setup_in)
    spec = spec.changed(
        task=f"{one_line(title, 300)}\n\nA review of {review.target.description} raised the open findings. That work "
        "is in the files. Fix each at its cause, keeping what the work is meant to do, or rebut it.",
        carried=[*chosen, *closed],
        must_close=[entry.id for entry in chosen],
        left_open=[f"{entry.id} {entry.place} {entry.title}" for entry in ledger.open if entry not in chosen],
        needs_changing=[entry.file for entry in chosen if entry.file],
        last_finding=now.last_number,
        earlier_runs=[folder.id],
        context="\n\n".join(dict.fromkeys(filter(None, [review.context, spec.context]))),
        references=[*spec.references, *(each for each in review.references if each.path not in own)],
    )
    return with_all_instructions(repo, spec, spec.needs_changing, repo.files(spec.base.tree))[0]


def _place(repo: Repo, tree: str, entry: Entry) -> None:
    """The work may have been edited since the review."""
    moved = cite(entry, lambda path: (repo.read(tree, path) or b"").decode(errors="replace"))
    entry.line = moved.line if moved.verified else entry.line
    if test := entry.test:
        theirs, tested = repo.versions(tree, test.files), repo.versions(test.tree, test.files)
        if taken := [path for path, version in theirs.items() if version.blob != tested[path].blob]:
            raise UsageError(
                f"{some(taken)} exists, and is not the test of {entry.id} that ccb saw fail. Rename your file, or "
                "dismiss the finding."
            )


def _is_checked_out(repo: Repo, review: ReviewSpec) -> bool:
    return repo.line("merge-base", "HEAD", review.base.head or "HEAD", ok=(0, 1, 128)) == review.base.head


_RELAY: Workflow[Any, Any, Any] = RELAY
WORKFLOW = replace(_RELAY, spec=FixSpec, state=FixState, prepare=prepare, run=run_fix)
