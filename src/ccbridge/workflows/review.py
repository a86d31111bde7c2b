"""`review`: one verdict on a change or a plan, from one agent or from both, blind."""

from collections.abc import Sequence
from typing import get_args

from ccbridge.core.citations import cite
from ccbridge.core.decide import Decision, Facts, Rules, decide
from ccbridge.core.ledger import Ledger
from ccbridge.core.outcomes import Outcome
from ccbridge.core.replies import Dimension, PlanReview, Review
from ccbridge.core.text import some
from ccbridge.repo.git import Repo
from ccbridge.repo.worktrees import Worktree
from ccbridge.runs.run import Run
from ccbridge.runs.state import Spec
from ccbridge.system import join_command
from ccbridge.workflows.bundle import Bundle, Request, reading_room
from ccbridge.workflows.findings import Reader, record_review, snapshot_reader
from ccbridge.workflows.opinions import Opinion, gather_opinions
from ccbridge.workflows.prompting import Prompts
from ccbridge.workflows.review_parts import change_bundle
from ccbridge.workflows.verification import verify

_VERDICTS = ("blocked", "revise", "approve")


def bundle_of(repo: Repo, spec: Spec, prompts: Prompts) -> Bundle:
    if not spec.plan:
        return change_bundle(repo, spec, prompts)
    ledger = Ledger(spec.carried, spec.dismissed)
    prompt = prompts.render("review-plan", findings=ledger)
    request = Request("", prompt, [each.path for each in spec.mentioned], [entry.id for entry in ledger.open])
    return Bundle([request], list(spec.unsent))


def carry_out(run: Run) -> Decision:
    spec, state = run.spec, run.state
    assert spec.target
    bundle = bundle_of(run.repo, spec, Prompts.of(run))
    state.key, state.compared, state.snapshot = spec.target.key, spec.target.description, spec.base.tree
    state.skipped, state.again = bundle.skipped, join_command(["ccb", "review", *spec.target.arguments])
    unreviewed = [each.path for each in bundle.skipped if each.source]
    if not bundle.requests:
        if unreviewed:
            return Decision(Outcome.BLOCKED, f"Nothing could be reviewed: see why under {some(unreviewed)}.")
        return Decision(Outcome.EMPTY, "There is nothing to review. To compare something else, use --base or --commit.")
    state.rounds = spec.round
    run.emit("note", f"reviewing {spec.target.description}")
    if spec.reviewed_before:
        run.warn("Only what changed since the last review was sent, with its findings. --fresh reviews all of it.")
    for path in bundle.masked:
        run.note_masked(path)
    read = _reader(run)
    ledger = Ledger((entry.model_copy(deep=True) for entry in spec.carried), spec.dismissed, spec.last_finding)
    state.findings = ledger.entries
    for entry in ledger.open:
        moved = cite(entry, read)
        entry.line = moved.line if moved.verified else entry.line
    opinions: list[Opinion] = []
    with reading_room(run) as worktree:
        try:
            gather_opinions(run, worktree, bundle.requests, PlanReview if spec.plan else Review, ledger, opinions)
        finally:  # what one reviewer found is worth showing when another has failed
            overruled = _record(run, ledger, opinions, read)
        ruled = {entry.id for entry in ledger.entries for remark in entry.history if remark.round == spec.round}
        if unruled := [entry.id for entry in ledger.blocking if entry.round < spec.round and entry.id not in ruled]:
            run.warn(f"No reviewer ruled on {some(unruled)} from an earlier review, so that is still open.")
        if spec.triager:
            verify(run, worktree, ledger, read)
        return _decide(run, worktree, ledger, opinions, unreviewed, overruled)


def _reader(run: Run) -> Reader:
    assert run.spec.target
    read = snapshot_reader(run, run.spec.base.tree, run.spec.target.old)
    given = {document.path: document.text for document in [*run.spec.references, *filter(None, [run.spec.plan])]}
    return lambda path: given[path] if path in given else read(path)


def _record(run: Run, ledger: Ledger, opinions: Sequence[Opinion], read: Reader) -> list[Opinion]:
    """Returns the opinions whose only objections are ones that the user has dismissed."""
    kept_open = {ruling.finding_id for each in opinions for ruling in each.review.rulings if ruling.status == "open"}
    overruled = []
    for each in opinions:
        # A finding is closed only by a part that was shown it, and only if no reviewer objects.
        closable = set(each.request.findings) - kept_open
        each.review.rulings = [r for r in each.review.rulings if r.status == "open" or r.finding_id in closable]
        if record_review(ledger, each.review, each.agent, run.spec.round, read):
            overruled.append(each)
        run.state.answers.append(each.as_answer())
    for repeat in ledger.suppressed:
        run.warn(f"Left out because you dismissed it: {repeat}")
    if run.spec.plan and opinions:
        covered = {getattr(finding, "dimension", None) for each in opinions for finding in each.review.key_findings}
        run.state.not_covered = [dimension for dimension in get_args(Dimension) if dimension not in covered]
    return overruled


def _decide(
    run: Run,
    worktree: Worktree,
    ledger: Ledger,
    opinions: Sequence[Opinion],
    unreviewed: Sequence[str],
    overruled: Sequence[Opinion],
) -> Decision:
    worst = min((each.review for each in opinions), key=lambda review: _VERDICTS.index(review.verdict))
    is_intact = not set(worktree.modified()) - worktree.masked
    facts = Facts(
        snapshot=run.spec.base.tree,
        review=worst,
        reviewed_snapshot=run.spec.base.tree if is_intact else None,
        findings=ledger.entries,
        unreviewed=unreviewed,
        overruled=all(each in overruled or each.review.verdict == "approve" for each in opinions),
    )
    return decide(facts, Rules(rounds=1, is_review=True))
