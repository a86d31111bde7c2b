"""`rebut`: a review's run again, in which the reviewer only rules on the user's answer to one finding."""

from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Ledger
from ccbridge.core.outcomes import JUDGED
from ccbridge.core.replies import Answer
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import take_snapshot
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.store import find_run
from ccbridge.workflows.review.history import review_named, reviews, standing
from ccbridge.workflows.review.records import REVIEWS, RebutRequest, ReviewSpec

_OF_THE_REVIEW = """
    checkout settings base target plan focus reviewers instructions references mentioned missing unsent context
    read_from setup setup_in
""".split()  # noqa: SIM905


def prepare_rebuttal(repo: Repo, request: RebutRequest) -> ReviewSpec:
    if not request.reason.strip():
        raise UsageError("The reason is empty. The reviewer rules on it, so say why the finding is mistaken.")
    named = find_run(repo, request.run, lambda state: bool(state.findings))
    if named.state().workflow not in REVIEWS:
        raise UsageError(
            f"Run {named.id} is not a review. Pick one with --run, or answer that run: "
            f'ccb resume {named.id} --note "..."'
        )
    folder, state = review_named(repo, named.id)
    if (latest := next((each for each, told in reviews(repo) if told.key == state.key), folder)) != folder:
        raise UsageError(
            f"Review {latest.id} has replaced run {folder.id}. See `ccb show {latest.id}`, and answer that."
        )
    earlier, settled = folder.spec_as(ReviewSpec), dismissed(repo)
    now = standing(repo, folder, state, earlier.base, settled)
    entry = Ledger(now.findings).find(request.finding)
    if entry is None or entry.status != "open":
        raise UsageError(f"{request.finding} is no open finding of run {folder.id}. See `ccb show {folder.id}`.")
    if entry.has_failing_test:
        raise UsageError(
            f"ccb has seen the test of {entry.id} fail, so no reviewer can close it. See `ccb show {folder.id}`. "
            f'If it is wrong: ccb dismiss {entry.id} --run {folder.id} --reason "WHY"'
        )
    if state.outcome not in JUDGED and earlier.rebuttal is None:
        raise UsageError(f"Run {folder.id} gave no verdict ({state.outcome}). See `ccb show {folder.id}`.")
    is_checkout = earlier.base.is_checkout and earlier.plan is None
    is_edited = is_checkout and take_snapshot(repo, earlier.settings.credentials()).tree != earlier.base.tree
    return ReviewSpec(
        **{name: getattr(earlier, name) for name in _OF_THE_REVIEW},
        workflow=request.workflow,
        task=f"{entry.id} rebutted: {entry.title}",
        rebuttal=Answer(finding_id=entry.id, action="rebutted", reason=request.reason.strip()),
        carried=now.findings,
        dismissed=settled,
        last_finding=now.last_number,
        round=max(state.rounds, earlier.round) + 1,
        earlier_runs=now.runs,
        reviewed_before=earlier.base.tree,
        seen_before=earlier.seen_before if earlier.rebuttal else state.seen,
        warnings=[f"This is about the work as it was reviewed. For your edits since, run `{state.again}`."] * is_edited,
    )
