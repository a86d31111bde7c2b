"""The one loop: author turn, snapshot, guards, checks, reviewer turn, then `decide`."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Protocol

from ccbridge.core.decide import CheckResult, Criterion, Decision, Facts, Rules, assess, decide
from ccbridge.core.ledger import Cited, Ledger
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record
from ccbridge.core.replies import Report, Review
from ccbridge.runs.readable import reply_as_markdown
from ccbridge.runs.run import Run
from ccbridge.runs.turns import Question, ask
from ccbridge.system import join_command, write_durably
from ccbridge.workflows.findings import record_review, relative_citations, snapshot_reader
from ccbridge.workflows.writing import Desk, Draft


@dataclass
class Round:
    """What is known in a round. Both agents' prompts are written from this."""

    number: int
    ledger: Ledger
    criteria: list[Criterion]
    snapshot: str
    report: Report | None = None
    checks: list[CheckResult] = field(default_factory=list)
    objections: list[str] = field(default_factory=list)
    review: Review | None = None  # the latest one, which may be an earlier round's
    reviewed: str | None = None  # the snapshot that it was about

    @property
    def step(self) -> str:
        return f"round-{self.number}"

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
    desk: Desk

    def write(self, round: Round) -> Draft: ...
    def inspect(self, round: Round, draft: Draft) -> Inspection: ...
    def check(self, round: Round) -> tuple[list[CheckResult], list[str]]: ...
    def reviewer_question(self, round: Round) -> Question[Review]: ...


class Verdict(Record):
    review: Review
    snapshot: str  # what the worktree held when the reviewer had finished
    overruled: bool = False


def converge(run: Run, preset: Preset, criteria: Sequence[str], start: str) -> Decision:
    numbered = [Criterion(id=f"C{number}", text=text) for number, text in enumerate(criteria, 1)]
    round = Round(0, Ledger(copy.deepcopy(run.spec.carried), run.spec.dismissed), numbered, start)
    run.state.findings, run.state.criteria, run.state.trend = round.ledger.entries, round.criteria, []
    seen: set[str] = set()
    for round.number in count(1):
        decision = _play(run, preset, round, seen)
        if decision.outcome in (Outcome.BLOCKED, Outcome.STALLED) and run.is_answered(round.step):
            # The user's word is news, and always earns a round.
            seen.clear()
            preset.rules = replace(preset.rules, rounds=max(preset.rules.rounds, round.number + 1))
        elif decision.outcome:
            return decision
        else:
            run.emit("note", f"round {round.number} is not accepted: {decision.reason}")
    raise AssertionError("unreachable")


def _play(run: Run, preset: Preset, round: Round, seen: set[str]) -> Decision:
    ledger, author = round.ledger, run.spec.author or ""
    draft = preset.write(round)
    run.state.rounds, round.report = round.number, draft.report
    round.snapshot, round.checks, round.objections, run.state.checks = draft.snapshot, [], [], []
    ledger.record_answers(draft.report.answers, author, round.number)
    inspection = preset.inspect(round, draft)
    for finding in inspection.findings:
        ledger.raise_finding(finding, "ccb", round.number)
    if draft.blocker:
        return Decision(Outcome.BLOCKED, draft.blocker)

    has_news = draft.snapshot not in seen or _has_new_argument(round)
    seen.add(draft.snapshot)
    round.objections = list(inspection.objections)
    verdict = None
    if inspection.worth_reviewing:
        round.checks, objections = preset.check(round)
        run.state.checks = round.checks
        round.objections += objections
        # With nothing new to judge, another review would only be asking until the answer is yes.
        verdict = _review(run, preset, round) if has_news else None
    facts = Facts(
        snapshot=draft.snapshot,
        review=verdict.review if verdict else None,
        reviewed_snapshot=verdict.snapshot if verdict else None,
        findings=ledger.entries,
        criteria=round.criteria,
        required_checks=[join_command(argv) for argv in run.spec.checks],
        checks=round.checks,
        objections=round.objections,
        overruled=verdict is not None and verdict.overruled,
        made_progress=has_news,
        trend=run.state.trend,
        round=round.number,
    )
    return decide(facts, preset.rules)


def _has_new_argument(round: Round) -> bool:
    """An unchanged snapshot earns a review through a rebuttal, or the first answer to a finding of ccb's."""
    return any(
        remark.action == "rebutted" or ("ccb" in entry.raised_by and entry.round == round.number - 1)
        for entry in round.ledger.open
        for remark in entry.history
        if remark.round == round.number and remark.by != "ccb"
    )


def _review(run: Run, preset: Preset, round: Round) -> Verdict:
    def judge() -> Verdict:
        preset.desk.show(round.snapshot)
        review = ask(run, preset.reviewer_question(round))
        relative_citations(review.key_findings, preset.desk.worktree.path)
        return Verdict(review=review, snapshot=preset.desk.look())

    verdict = run.step(f"{round.step}/review", Verdict, judge)
    read = snapshot_reader(run, round.snapshot, run.spec.base.tree)
    verdict.overruled = record_review(round.ledger, verdict.review, run.spec.reviewers[0], round.number, read)
    write_durably(
        run.folder.path / f"{run.spec.reviewers[0]}-review.md", reply_as_markdown(verdict.review.model_dump())
    )
    round.review, round.reviewed = verdict.review, round.snapshot
    run.state.criteria = round.criteria = assess(round.criteria, verdict.review)
    run.state.trend.append(len(round.ledger.blocking))
    return verdict
