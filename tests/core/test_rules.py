"""The stop rules of plans and debates as tables, and seeded properties of the loop itself."""

from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lines import finding, report, review_fields, says

from ccbridge.core.debate import Spoken, judge
from ccbridge.core.decide import CheckResult, Facts, Rules, decide
from ccbridge.core.errors import TurnFailure
from ccbridge.core.ledger import Cited, Ledger
from ccbridge.core.replies import SEVERITIES, Report, Review
from ccbridge.workflows.relay.records import RelaySpec, RelayState
from ccbridge.workflows.shared.loop import Inspection, Verdict, converge
from ccbridge.workflows.shared.reviewable import Reviewable
from ccbridge.workflows.shared.writing import Draft

PLAN = Rules(5, extra_rounds=2, patience=1, low_findings_approve=True)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@pytest.mark.parametrize(
    ("trend", "outcome"),
    [
        ([0], "accepted"),
        ([1, 2, 3, 4], None),
        ([5, 4, 3, 3, 3], "exhausted"),
        ([5, 4, 3, 2, 3], "exhausted"),
        ([5, 5, 4, 3, 2], None),
        ([7, 6, 5, 4, 3, 2], None),
        ([7, 6, 5, 4, 3, 3], "exhausted"),
        ([7, 6, 5, 4, 3, 2, 1], "exhausted"),
    ],
)
def test_a_plan_gets_extra_rounds_only_while_findings_fall(trend, outcome):
    ledger = Ledger()
    ledger.add(Cited.model_validate(finding(severity="high" if trend[-1] else "low")), "codex", 1)
    review = Review.model_validate(review_fields("revise"))
    assert decide(Facts("t", review, "t", ledger.entries, trend=trend, round=len(trend)), PLAN).outcome == outcome


def spoken(agent, round, *arguments):
    return Spoken(agent=agent, round=round, **says(*arguments).fields)


@pytest.mark.parametrize(
    ("round", "codex", "outcome"),
    [
        (2, ("**a**.", "converged"), "agreed"),
        (3, ("A", "converged"), "agreed"),
        (1, ("A", "converged"), None),
        (2, ("A", "continue"), None),
        (2, ("not A", "converged"), None),
        (2, ("A", "converged", ["cost"]), None),
        (2, ("A", "blocked"), "blocked"),
        (3, ("B", "continue"), "blocked"),
    ],
)
def test_debate_rules(round, codex, outcome):
    assert judge([spoken("claude", round, "A", "converged"), spoken("codex", round, *codex)], 3).outcome == outcome


IDS = st.lists(st.sampled_from(["F1", "F2", "F3", "F9"]), max_size=3)
FINDINGS = st.lists(st.builds(finding, st.sampled_from(["a", "bb", "ccc"]), st.sampled_from(SEVERITIES)), max_size=2)
REVIEWS = st.builds(
    review_fields,
    st.sampled_from(["approve", "approve", "revise", "blocked"]),
    FINDINGS,
    IDS,
    IDS,
    st.just(["C1"]) | IDS,
)


@seeded
@given(data=st.data(), rules=st.sampled_from([Rules(3), PLAN]))
def test_every_run_ends_and_is_accepted_only_on_the_evidence(data, rules, tmp_path_factory):
    last = SimpleNamespace(review=None, passed=None, snapshot=None)

    def write(round):
        last.review, last.passed, last.snapshot = None, None, data.draw(st.sampled_from("abcdefgh"))
        # The warm copy always passes, so only the fresh one can stand in the way.
        round.checks, round.is_confirmed = [result(True)], False
        reported = Report.model_validate(report(data.draw(IDS), data.draw(IDS)).fields)
        return Draft(report=reported, snapshot=last.snapshot, touched=[], undone=[], strays=[], blocker=None)

    def result(passed):
        return CheckResult(command="test", snapshot=last.snapshot, passed=passed, summary="")

    def checking(round):
        def wait():
            last.passed = data.draw(st.booleans())
            round.checks, round.is_confirmed = [result(last.passed)], True

        return nullcontext(wait)

    def review_step(*_):
        if data.draw(st.integers(0, 9)) == 9:
            raise TurnFailure("transient", "down")
        last.review, last.seen = (
            Review.model_validate(data.draw(REVIEWS)),
            data.draw(st.sampled_from([last.snapshot, "a"])),
        )
        return Verdict(review=last.review, snapshot=last.snapshot, seen={"calc.py": last.seen})

    spec = RelaySpec.model_construct(
        author="claude", reviewers=["codex"], checks=[["test"]], base=SimpleNamespace(tree="0")
    )
    state = RelayState(run="r", workflow="relay", title="", created=0)
    run = SimpleNamespace(spec=spec, state=state, step=review_step, has=lambda _: False, emit=lambda *_: None)
    run.untaken_notes, run.save = lambda **_: [], lambda: None
    run.journal = SimpleNamespace(results={})
    run.folder = SimpleNamespace(path=tmp_path_factory.getbasetemp())
    run.repo = SimpleNamespace(read=lambda *_: None)
    preset = SimpleNamespace(rules=replace(rules), write=write, checking=checking, inspect=lambda *_: Inspection())
    preset.subject = lambda round: Reviewable({"calc.py": round.snapshot})
    try:
        outcome = converge(run, preset, ["works"], "base").outcome
    except TurnFailure:
        outcome = "failed"

    assert state.rounds <= rules.rounds + rules.extra_rounds
    assert [entry.id for entry in state.findings] == [f"F{n + 1}" for n in range(len(state.findings))]
    assert all(entry.history[-1].by == "codex" for entry in state.findings if entry.status == "closed")
    if outcome == "accepted":
        assert last.seen == last.snapshot
        assert last.passed and "C1" in [each.id for each in last.review.criteria]
        assert last.review.verdict == "approve" or (rules is PLAN and last.review.verdict == "revise")
        assert all(each.severity == "low" for each in last.review.key_findings)
        assert all(entry.status == "closed" or entry.severity == "low" for entry in state.findings)


@seeded
@given(st.data(), st.integers(1, 5))
def test_every_debate_ends_and_agrees_only_on_one_position(data, rounds):
    turns = []
    choices = st.tuples(st.sampled_from("AB"), st.sampled_from(["continue", "converged", "converged"]), IDS)
    while not (decision := judge(turns, rounds)).outcome:
        turns.append(spoken(("claude", "codex")[len(turns) % 2], len(turns) // 2 + 1, *data.draw(choices)))
    assert len(turns) <= 2 * rounds
    if decision.outcome == "agreed":
        assert {(t.position, t.debate_status, *t.open_issues) for t in turns[-2:]} == {(decision.reason, "converged")}
