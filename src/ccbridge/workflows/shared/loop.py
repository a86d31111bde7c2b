"""The one loop: the author's work, guards, then the review beside the checks, then `decide`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Protocol

from ccbridge.core.admission import Admitted, Heard
from ccbridge.core.decide import CheckResult, Criterion, Decision, Facts, Rules, assess, decide
from ccbridge.core.ledger import Cited, Entry, Ledger
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record
from ccbridge.core.replies import Report, Review
from ccbridge.core.text import cut, reply_as_markdown, some
from ccbridge.runs.lifecycle import ASKING
from ccbridge.runs.run import Run, answer_step
from ccbridge.runs.turns import Question
from ccbridge.system.platform import write_durably
from ccbridge.workflows.shared.bundle import Request
from ccbridge.workflows.shared.findings import apply_dismissals, open_ledger, snapshot_reader, take_in
from ccbridge.workflows.shared.loop_records import LoopSpec, LoopState, Played
from ccbridge.workflows.shared.opinions import Panel, as_one
from ccbridge.workflows.shared.reviewable import Reviewable
from ccbridge.workflows.shared.writing import Draft, WriterCopy

_FAILURE_CHARACTERS = 1500

LoopRun = Run[LoopSpec, LoopState]


@dataclass
class Round:
    """What is known in a round. Both agents' prompts are written from this."""

    number: int
    ledger: Ledger
    criteria: list[Criterion]
    snapshot: str
    report: Report | None = None
    objections: list[str] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    check_objections: list[str] = field(default_factory=list)
    is_confirmed: bool = False  # the checks are those of a fresh copy
    review: Review | None = None  # the latest one, which may be an earlier round's
    reviewed: str | None = None  # the snapshot that it was about
    seen: dict[str, str] = field(default_factory=dict)  # the versions of the files that it got to see
    admitted: Admitted = field(default_factory=Admitted)
    is_past: bool = False  # the run has gone beyond it, so it is only read from the journal
    follows_user: bool = False  # the user has answered, or changed course, just before it
    proven: list[Entry] = field(default_factory=list)  # the findings whose tests are in the work
    repaired: list[CheckResult] = field(default_factory=list)  # failures that went straight back to the author
    has_dropped_test: bool = False  # that of a dismissed finding has just been taken out
    is_ruled_again: bool = False  # a test has cast doubt on its first review

    @property
    def step(self) -> str:
        return f"round-{self.number}"

    @property
    def review_step(self) -> str:
        return f"{self.step}/review{'-again' if self.is_ruled_again else ''}"

    @property
    def checks_fail(self) -> bool:
        return bool(self.check_objections) or not all(result.passed for result in self.checks)

    def require_answers(self, report: Report) -> None:
        if not (report.blocker or "").strip():
            self.ledger.require_answers(report.answers)


@dataclass
class Inspection:
    """What ccb's own guards make of a draft."""

    findings: Sequence[Cited] = ()
    objections: Sequence[str] = ()
    worth_reviewing: bool = True


class Preset(Protocol):
    rules: Rules
    writer_copy: WriterCopy

    def write(self, round: Round) -> Draft: ...
    def inspect(self, round: Round, draft: Draft) -> Inspection: ...
    def subject(self, round: Round) -> Reviewable: ...
    def review_requests(self, round: Round, subject: Reviewable) -> tuple[Question[Review], list[Request]]: ...
    def prove(self, round: Round, disputed: list[Entry]) -> list[Entry]:
        """Has tests written for them, and returns those whose test passed."""

    def checking(self, round: Round) -> AbstractContextManager[Callable[[], None]]:
        """Runs the checks on a fresh copy during the block. Calling what it gives waits for them."""


class Verdict(Record):
    review: Review
    snapshot: str  # what the worktree held when the reviewer had finished
    seen: dict[str, str] | None = None  # None from release 0.1, which did not record it


def converge(run: LoopRun, preset: Preset, criteria: Sequence[str], start: str) -> Decision:
    numbered = [Criterion(id=f"C{number}", text=text) for number, text in enumerate(criteria, 1)]
    round = Round(0, open_ledger(run), numbered, start)
    run.state.criteria, run.state.trend, run.state.played = round.criteria, [], []
    seen: set[str] = set()
    course_changes = run.spec.course_changes
    for round.number in count(1):
        is_answered = run.has(answer_step(round.step))
        round.is_past = is_answered or round.number <= max([_last_round(run) - 1, *course_changes])
        decision = _play(run, preset, round, seen)
        run.state.played.append(_played(run, round))
        has_note = run.untaken_notes(of_parent=run.spec.answers_for_notes)
        if decision and decision.outcome is Outcome.ACCEPTED and has_note:
            run.step(answer_step(round.step), Record, Record)  # it came after the last request, so it is a follow-up
            decision, is_answered = None, True
        round.follows_user = is_answered or round.number in course_changes
        if round.follows_user:  # that is news, and always earns a round
            seen.clear()
            preset.rules = replace(preset.rules, rounds=max(preset.rules.rounds, round.number + 1))
        if round.number in course_changes:
            round.reviewed, round.seen, round.checks, round.check_objections = None, {}, [], []
        if decision and decision.outcome:
            run.state.waiting_at = round.step if decision.outcome in ASKING else None
            return decision
        if decision:
            run.save()  # so that its verdict and findings can be seen during the next turn
            run.emit("note", f"round {round.number} is not accepted: {decision.reason}")
    raise AssertionError("unreachable")


def _played(run: LoopRun, round: Round) -> Played:
    review = round.review if run.has(f"{round.step}/review") else None
    failed = {(r.command, r.snapshot): r for r in [*round.repaired, *round.checks] if not r.passed}.values()
    return Played(
        number=round.number,
        verdict=review.verdict if review else "",
        result=review.result if review else "",
        failed=[each.model_copy(update={"output": cut(each.output, _FAILURE_CHARACTERS)}) for each in failed],
    )


def _last_round(run: LoopRun) -> int:
    names = [step.partition("/")[0] for step in list(run.journal.results) if step.startswith("round-")]
    return max((int(name.removeprefix("round-")) for name in names), default=0)


def _play(run: LoopRun, preset: Preset, round: Round, seen: set[str]) -> Decision | None:
    """None for a past round."""
    ledger, round.is_ruled_again, round.repaired = round.ledger, False, []
    draft = preset.write(round)
    run.state.rounds, round.report, round.snapshot, run.state.checks = round.number, draft.report, draft.snapshot, []
    ledger.record_answers(draft.report.answers, run.spec.seats(round.number)[0], round.number)
    inspection = preset.inspect(round, draft)
    round.objections = list(inspection.objections)
    for finding in inspection.findings:
        ledger.add_measured(finding, round.number)
    apply_dismissals(run, ledger, len(run.state.trend))
    if draft.blocker:
        return None if round.is_past else Decision(Outcome.BLOCKED, draft.blocker)

    # With nothing new to judge, another review would only be asking until the answer is yes.
    has_news = draft.snapshot not in seen or _has_new_argument(round)
    seen.add(draft.snapshot)
    facts = _judge(run, preset, round, inspection.worth_reviewing, has_news)
    if (disputed := _disputed(run, round)) and preset.prove(round, disputed):
        round.is_ruled_again = True
        facts = _judge(run, preset, round, inspection.worth_reviewing, has_news=True)
    if dismissed := [entry.id for entry in round.proven if not entry.test]:
        preset.rules = replace(preset.rules, rounds=max(preset.rules.rounds, round.number + 1))
        return Decision(None, f"the work holds the test of {some(dismissed)}, which you dismissed") if facts else None
    return decide(facts, preset.rules) if facts else None


def _judge(run: LoopRun, preset: Preset, round: Round, worth_reviewing: bool, has_news: bool) -> Facts | None:
    """The review beside the checks. None for a past round."""
    earns_review = worth_reviewing and has_news and not round.is_past
    with preset.checking(round) if worth_reviewing else nullcontext(lambda: None) as wait_for_checks:
        _record_tests(round)
        subject = Reviewable() if round.is_past else preset.subject(round)
        verdict = _review(run, preset, round, subject) if earns_review or run.has(round.review_step) else None
        if round.is_past:
            return None
        facts = Facts(
            snapshot=round.snapshot,
            review=verdict.review if verdict else None,
            reviewed_snapshot=verdict.snapshot if verdict else None,
            findings=round.ledger.entries,
            criteria=round.criteria,
            objections=round.objections,
            coverage=subject.coverage(round.seen),
            overruled=verdict is not None and round.admitted.is_overruled,
            made_progress=has_news,
            trend=run.state.trend,
            round=round.number,
        )
        if decide(facts, preset.rules).outcome not in (None, Outcome.BLOCKED):  # were the checks to pass
            wait_for_checks()
        elif not round.is_confirmed:
            return facts
    _record_tests(round)
    run.state.checks = round.checks if round.is_confirmed else []
    tests = [*run.spec.earlier_proofs, *(entry.test for entry in round.proven if entry.test)]
    required = [*run.spec.required_checks, *(test.command for test in tests)]
    objections = [*round.objections, *round.check_objections]
    return replace(facts, required_checks=required, checks=run.state.checks, objections=objections)


def _record_tests(round: Round) -> None:
    results = {each.command: each for each in round.checks if each.snapshot == round.snapshot}
    for entry in round.proven if results else ():
        own = results.get(entry.test.command) if entry.test else None  # none, if setup failed
        round.ledger.record_test(
            entry, bool(own and own.passed), (own or round.checks[-1]).output, round.snapshot, round.number
        )


def _disputed(run: LoopRun, round: Round) -> list[Entry]:
    """The serious findings that this round's review upheld against a rebuttal. Evidence may settle them."""
    if not (run.has(round.review_step) and round.review and round.review.verdict != "blocked"):
        return []
    return [
        each for each in round.ledger.blocking if each.is_rebutted and not each.proof and each.raised_by[0] != "ccb"
    ]


def _has_new_argument(round: Round) -> bool:
    """An unchanged snapshot earns a review through a rebuttal, or the first answer to a finding of ccb's."""
    return any(
        remark.action == "rebutted" or ("ccb" in entry.raised_by and entry.round == round.number - 1)
        for entry in round.ledger.open
        for remark in entry.history
        if remark.round == round.number and remark.by != "ccb"
    )


def _review(run: LoopRun, preset: Preset, round: Round, subject: Reviewable) -> Verdict:
    def judge() -> Verdict:
        preset.writer_copy.show(round.snapshot)
        question, requests = preset.review_requests(round, subject)
        panel = Panel(run, [question], requests, round.ledger, [criterion.id for criterion in round.criteria])
        panel.needs_reasons = not (round.objections or round.checks_fail)
        panel.journalled_as = lambda step: f"{step}/reply"
        panel.hear()
        return Verdict(
            review=as_one(panel.opinions), snapshot=preset.writer_copy.look(), seen=subject.seen(panel.judged)
        )

    verdict = run.step(round.review_step, Verdict, judge)
    read = snapshot_reader(run, round.snapshot, run.spec.base.tree)
    reviewer = run.spec.seats(round.number)[1]
    heard = Heard(reviewer, verdict.review, round.ledger.ids)
    round.admitted = take_in(run, round.ledger, [heard], [reviewer], round.number, read)
    if (earlier := run.spec.earlier_ledger) and earlier.round == round.number and not round.is_ruled_again:
        round.ledger.restore(earlier.entries)
    round.ledger.close_passing(round.number, ruled_since=round.number)
    apply_dismissals(run, round.ledger, len(run.state.trend) + 1)
    round.seen = subject.seen(diff.change.path for diff in subject.diffs) if verdict.seen is None else verdict.seen
    write_durably(run.folder.path / f"{reviewer}-review.md", reply_as_markdown(verdict.review.model_dump()))
    round.review, round.reviewed = verdict.review, round.snapshot
    run.state.criteria = round.criteria = assess(round.criteria, verdict.review)
    run.state.unsure = verdict.review.uncertainty.strip()
    run.state.trend.append(len(round.ledger.blocking))
    return verdict
