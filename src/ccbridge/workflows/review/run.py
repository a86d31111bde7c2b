"""`review`: one verdict on a change or a plan, from one agent or from both, blind."""

from typing import get_args

from ccbridge.core.admission import Admitted, Reader
from ccbridge.core.citations import cite
from ccbridge.core.decide import Decision, Facts, Rules, decide
from ccbridge.core.ledger import Ledger
from ccbridge.core.outcomes import Outcome
from ccbridge.core.replies import Dimension, PlanReview, Review
from ccbridge.core.secrets import mask
from ccbridge.core.text import some
from ccbridge.repo.changes import FileDiff
from ccbridge.repo.git import Repo
from ccbridge.repo.worktrees import Worktree
from ccbridge.system.spelling import join_command
from ccbridge.workflows.review.prepare import prepare
from ccbridge.workflows.review.records import ReviewSpec, ReviewState
from ccbridge.workflows.review.ruling import ReviewRun, rule_again
from ccbridge.workflows.review.verification import verify
from ccbridge.workflows.shared.bundle import Bundle, Request, reading_room
from ccbridge.workflows.shared.contract import Workflow
from ccbridge.workflows.shared.findings import apply_dismissals, open_ledger, snapshot_reader, take_in
from ccbridge.workflows.shared.opinions import Panel, as_one, reading_panel
from ccbridge.workflows.shared.prompting import Prompts
from ccbridge.workflows.shared.review_parts import requests_for
from ccbridge.workflows.shared.reviewable import Reviewable, reviewable

# What stands for a verdict when every changed file has had one already. The open findings then decide.
_NOTHING_NEW = Review.model_construct(verdict="approve", result="")


def bundle_of(repo: Repo, spec: ReviewSpec) -> Bundle:
    return _bundle(spec, _subject(repo, spec), Ledger(spec.carried, spec.dismissed), Prompts(spec))


def run_review(run: ReviewRun) -> Decision:
    spec, state = run.spec, run.state
    subject, ledger, read = _subject(run.repo, spec), open_ledger(run), _reader(run)
    apply_dismissals(run, ledger, 0)
    for entry in ledger.open:
        moved = cite(entry, read)
        entry.line, entry.file_digest = moved.line if moved.verified else entry.line, moved.file_digest
    bundle = _bundle(spec, subject, ledger, Prompts.of(run))
    state.key, state.compared, state.snapshot = spec.target.key, spec.target.description, spec.base.tree
    state.skipped, state.again = bundle.skipped, join_command(["ccb", "review", *spec.target.arguments])
    if not (bundle.requests or subject.seen_before or spec.rebuttal):
        if unseen := subject.coverage({}).unseen:
            return Decision(Outcome.BLOCKED, f"Nothing could be reviewed: see why under {some(unseen)}.")
        state.findings = []
        return Decision(Outcome.EMPTY, "There is nothing to review. To compare something else, use --base or --commit.")
    state.rounds, state.seen = spec.round, subject.seen([]) if not bundle.requests else {}
    run.emit("note", f"reviewing {spec.target.description}")
    if subject.is_follow_up and bundle.requests:
        run.warn("Only what the last review did not see was sent, with its findings. --fresh reviews all of it.")
    for path in bundle.masked:
        run.note_masked(path)
    with reading_room(run) as worktree:
        panel = reading_panel(run, worktree, bundle.requests, PlanReview if spec.plan else Review, ledger)
        admitted, ruled = _hear_all(run, worktree, panel, ledger, read)
        is_intact = not set(worktree.modified()) - worktree.masked
    apply_dismissals(run, ledger, 1)
    state.seen = subject.seen(panel.judged) if is_intact else {}
    facts = Facts(
        snapshot=spec.base.tree,
        review=as_one(panel.opinions) if bundle.requests else _NOTHING_NEW,
        reviewed_snapshot=spec.base.tree if is_intact else None,
        findings=ledger.entries,
        coverage=subject.coverage(state.seen),
        overruled=admitted.is_overruled,
    )
    must_close = [spec.rebuttal.finding_id] if spec.rebuttal else []
    decision = decide(facts, Rules(rounds=1, must_close=must_close, is_review=True))
    if not (ruled or bundle.requests) and decision.outcome is Outcome.ACCEPTED:
        known = some(spec.earlier_runs[::-1], 3)
        return Decision(decision.outcome, f"Nothing is new since {known}, and nothing serious is open.")
    if not ruled:
        return decision
    rest = "Nothing serious is open." if decision.outcome is Outcome.ACCEPTED else decision.reason
    return Decision(decision.outcome, f"{ruled} {rest}")


def _hear_all(run: ReviewRun, worktree: Worktree, panel: Panel, ledger: Ledger, read: Reader) -> tuple[Admitted, str]:
    """The verdict, and whatever the user asked to have done with it. Also returns what came of later rulings."""
    spec = run.spec
    if spec.rebuttal:
        ledger.record_answers([spec.rebuttal], "user", spec.round)
        rebutted = [entry for entry in ledger.open if entry.id == spec.rebuttal.finding_id]
        return Admitted(), rule_again(run, worktree, ledger, rebutted, read)
    if not spec.proves:
        return _hear_verdict(run, worktree, panel, ledger, read), ""
    from ccbridge.workflows.review import proofs  # most reviews run nothing, and need not wait for it to load

    with proofs.prover_of(run) as prover:
        # Setup runs beside the verdict, so that the proofs need not wait for it.
        with run.aside(lambda group: run.has(proofs.STEP) or prover.warm_up(proofs.STEP, spec.base.tree, group)) as job:
            proofs.run_earlier_tests(run, prover, ledger)
            admitted = _hear_verdict(run, worktree, panel, ledger, read)
            ledger.close_passing(spec.round, ruled_since=spec.round if panel.opinions else 0)
            if entries := proofs.unproved(ledger):
                job.result()
        prover.recorder.end_stopped()
        doubted = proofs.prove(run, prover, entries) if entries else []
    return admitted, rule_again(run, worktree, ledger, doubted, read)


def _hear_verdict(run: ReviewRun, worktree: Worktree, panel: Panel, ledger: Ledger, read: Reader) -> Admitted:
    try:
        panel.hear()
    finally:  # what one reviewer found is worth keeping when another has failed
        admitted = _record(run, ledger, panel, read)
    if run.spec.triager:
        verify(run, worktree, ledger, read)
    if held := [e.id for e in ledger.open if e.has_failing_test and not run.spec.proves]:
        run.warn(f"ccb saw the test of {some(held)} fail, and only its passing closes that. --prove runs it again.")
    return admitted


def _subject(repo: Repo, spec: ReviewSpec) -> Reviewable:
    if spec.plan:
        return Reviewable(skipped=list(spec.unsent))
    trees = spec.target.old, spec.base.tree
    subject = reviewable(repo, spec, trees, spec.reviewed_before, spec.seen_before, spec.target.covers)
    subject.skipped[:0] = [each for each in spec.base.left_out if spec.target.covers(each.path)]
    return subject


def _bundle(spec: ReviewSpec, subject: Reviewable, ledger: Ledger, prompts: Prompts) -> Bundle:
    def render(diff: str, findings: Ledger, is_part: bool) -> str:
        return prompts.render("review-change", diff=diff, is_part=is_part, subject=subject, findings=findings)

    if spec.rebuttal:
        return Bundle(skipped=subject.skipped)
    if spec.plan:
        prompt = prompts.render("review-plan", findings=ledger)
        return Bundle([Request("", prompt, [each.path for each in spec.mentioned], ledger.ids)], subject.skipped)
    is_known = spec.reviewed_before == spec.base.tree and (spec.proves or not ledger.blocking)
    if not subject.diffs and (is_known or not subject.seen_before):
        return Bundle(skipped=subject.skipped)
    diffs = [FileDiff(diff.change, mask(diff.text)) for diff in subject.diffs]
    masked = [diff.change.path for diff, plain in zip(diffs, subject.diffs, strict=True) if diff.text != plain.text]
    return Bundle(requests_for(diffs, ledger, render), subject.skipped, masked)


def _reader(run: ReviewRun) -> Reader:
    read = snapshot_reader(run, run.spec.base.tree, run.spec.target.old)
    given = {document.path: document.text for document in [*run.spec.references, *filter(None, [run.spec.plan])]}
    return lambda path: given[path] if path in given else read(path)


def _record(run: ReviewRun, ledger: Ledger, panel: Panel, read: Reader) -> Admitted:
    spec, opinions = run.spec, panel.opinions
    admitted = take_in(run, ledger, [each.heard for each in opinions], spec.reviewers, spec.round, read)
    apply_dismissals(run, ledger, 1)
    run.state.answers += [each.as_answer() for each in opinions]
    ruled = {entry.id for entry in ledger.entries for remark in entry.history if remark.round == spec.round}
    if opinions and (unruled := [e.id for e in ledger.blocking if e.round < spec.round and e.id not in ruled]):
        run.warn(f"No reviewer ruled on {some(unruled)} from an earlier review, so that is still open.")
    if spec.plan and opinions:
        covered = {getattr(finding, "dimension", None) for each in opinions for finding in each.review.key_findings}
        run.state.not_covered = [dimension for dimension in get_args(Dimension) if dimension not in covered]
    return admitted


WORKFLOW = Workflow(ReviewSpec, ReviewState, prepare, run_review, preview=bundle_of)
