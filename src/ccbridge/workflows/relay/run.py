"""`relay`: the reviewer scopes a task, the writer implements it, ccb checks it, the reviewer judges it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ccbridge.core.decide import Checked, Decision, Rules
from ccbridge.core.ledger import Entry, Ledger
from ccbridge.core.outcomes import Outcome
from ccbridge.core.replies import Review
from ccbridge.core.secret_values import Mask
from ccbridge.core.secrets import mask
from ccbridge.repo.changes import FileDiff
from ccbridge.runs.run import Run
from ccbridge.runs.turns import Question
from ccbridge.workflows.relay.copies import RelayCopies
from ccbridge.workflows.relay.course import change_course
from ccbridge.workflows.relay.delivery import deliver
from ccbridge.workflows.relay.prepare import prepare
from ccbridge.workflows.relay.proofs import place_tests, prove_disputed
from ccbridge.workflows.relay.records import RelaySpec, RelayState
from ccbridge.workflows.relay.scope import scope_task
from ccbridge.workflows.relay.tests import Tests
from ccbridge.workflows.relay.writer import Writer
from ccbridge.workflows.shared.bundle import Request
from ccbridge.workflows.shared.contract import Workflow
from ccbridge.workflows.shared.findings import measured_finding
from ccbridge.workflows.shared.loop import Inspection, Round, converge
from ccbridge.workflows.shared.review_parts import requests_for
from ccbridge.workflows.shared.reviewable import Reviewable, reviewable
from ccbridge.workflows.shared.writing import Draft


def run_relay(run: Run[RelaySpec, RelayState]) -> Decision:
    run.state.no_checks, run.state.needs_allowing = not run.spec.checks, []
    run.state.skipped = [*run.spec.base.withheld, *run.spec.base.left_out]
    with RelayCopies(run) as copies:
        brief = scope_task(copies)
        if brief.blocker:
            return Decision(Outcome.BLOCKED, brief.blocker)
        criteria = list(dict.fromkeys([*run.spec.criteria, *brief.criteria]))
        return converge(run, Relay(copies, Writer(copies, brief.next_prompt)), criteria, run.spec.start)


class Relay:
    def __init__(self, copies: RelayCopies, writer: Writer) -> None:
        self.copies, self.run, self.writer_copy, self.writer = copies, copies.run, copies.writer_copy, writer
        self.rules = Rules(rounds=copies.run.settings.rounds, must_close=copies.run.spec.must_close)
        self.tests = Tests(copies)

    def write(self, round: Round) -> Draft:
        place_tests(self.copies, round)
        return self.writer.write(round)

    def prove(self, round: Round, disputed: list[Entry]) -> list[Entry]:
        return prove_disputed(self.copies, round, disputed)

    def inspect(self, round: Round, draft: Draft) -> Inspection:
        findings = [
            measured_finding(
                "high",
                path,
                f"The writer changed {path}, which is protected",
                "ccb undid that change. The file defines how the work is built, checked or instructed.",
                "Do the task without it, or report a blocker so that the user can "
                + ("list it under `share`." if path in self.run.credentials else f"pass --allow {path}."),
            )
            for path in draft.undone
            if path not in self.copies.checks.baseline.rewrote
        ]
        standing = {entry.title for entry in round.ledger.open if "ccb" in entry.raised_by}
        findings = [finding for finding in findings if finding.title not in standing]
        own = [
            change for change in self.writer.own_changes(round.snapshot) if change.path not in self.writer_copy.pinned
        ]
        findings += self.tests.inspect(round, [] if draft.blocker else own)
        return Inspection(findings, round.objections, bool(self.writer.diffs) or not self.run.spec.needs_change)

    @contextmanager
    def checking(self, round: Round) -> Iterator[Callable[[], None]]:
        checks, step = self.copies.checks, f"{round.step}/checks"

        def adopt(checked: Checked | None) -> None:
            if checked and not round.is_confirmed:
                round.checks, round.check_objections = checked.results, checks.objections(checked, round.snapshot)
                round.is_confirmed = True

        def wait() -> None:
            if not job.done():
                self.run.emit("note", "only the checks on a fresh copy remain")
            adopt(job.result())

        adopt(checks.confirmed(step, round.snapshot))
        if round.is_past or not checks.are_required:
            yield lambda: None
            return
        with checks.confirming(step, round.snapshot) as job:
            if round.checks_fail:  # the warm copy itself may be at fault, so the reviewer gets the fresh one's word
                adopt(job.result())
            yield wait
        adopt(checks.confirmed(step, round.snapshot))

    def subject(self, round: Round) -> Reviewable:
        run, base = self.run, self.run.spec.base
        subject = reviewable(run.repo, run.spec, (base.tree, round.snapshot), round.reviewed, round.seen)
        run.state.skipped = [*base.withheld, *base.left_out, *subject.skipped]
        return subject

    def review_requests(self, round: Round, subject: Reviewable) -> tuple[Question[Review], list[Request]]:
        def render(diff: str, findings: Ledger, is_part: bool) -> str:
            values = {
                "round": round,
                "subject": subject,
                "state": self.run.state,
                "tests": self.tests,
                "misreported": self.writer.misreported,
                "further": self.writer.further,
            }
            return self.copies.render("review-work", diff=diff, findings=findings, is_part=is_part, **values)

        question = Question(
            step=round.review_step,
            agent=self.run.spec.reviewers[0],
            purpose=f"{'ruling again' if round.is_ruled_again else 'reviewing'}, round {round.number}",
            prompt="",
            shape=Review,
            worktree=self.writer_copy.worktree.path,
            access=self.copies.access(),
            files=self._copies(round.snapshot, subject.diffs),
        )
        diffs = [FileDiff(diff.change, self.writer_copy.masked(diff.text)) for diff in subject.diffs]
        return question, requests_for(diffs, round.ledger, render)

    def _copies(self, snapshot: str, diffs: Sequence[FileDiff]) -> dict[str, bytes]:
        contents = self.run.repo.read_all(snapshot, [diff.change.path for diff in diffs])
        for diff in diffs:
            if mask(diff.text) != diff.text:
                self.run.note_masked(diff.change.path)
        return {path: Mask().in_bytes(content) for path, content in contents.items()}


WORKFLOW = Workflow(RelaySpec, RelayState, prepare, run_relay, change_course, deliver=deliver)
