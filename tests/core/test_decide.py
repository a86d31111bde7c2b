"""The stop rules and the ledger, with no I/O."""

from dataclasses import replace

import pytest
from lines import finding, review_fields

from ccbridge.core.admission import Heard, admit
from ccbridge.core.coverage import Coverage
from ccbridge.core.decide import CheckResult, Criterion, Facts, Rules, assess, decide
from ccbridge.core.ledger import Cited, Ledger
from ccbridge.core.replies import Answer, Review, Ruling


def verdict(*arguments, **options):
    return Review.model_validate(review_fields(*arguments, **options))


def ledger_of(*findings):
    ledger = Ledger()
    for each in findings:
        ledger.add(Cited.model_validate(each), "codex", 1)
    return ledger


def rebutted(times):
    ledger = ledger_of(finding())
    for round in range(2, 2 + times):
        ledger.record_answers([Answer(finding_id="F1", action="rebutted", reason="no")], "claude", round)
        ledger.record_rulings([Ruling(finding_id="F1", status="open", reason="yes")], "codex", round)
    return ledger.entries


def check(snapshot="tree", passed=True):
    return [CheckResult(command="test", snapshot=snapshot, passed=passed, summary="")]


GOOD = Facts("tree", verdict(), "tree", criteria=[Criterion(id="C1", text="", met=True)])
GOOD = replace(GOOD, required_checks=["test"], checks=check())


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({}, "accepted"),
        ({"findings": ledger_of(finding(severity="low")).entries}, "accepted"),
        ({"findings": ledger_of(finding(type="validation", severity="low")).entries}, "accepted"),
        ({"findings": ledger_of(finding(type="validation", severity="critical")).entries}, None),
        ({"findings": ledger_of(finding(severity="medium")).entries}, None),
        ({"review": None}, None),
        ({"review": verdict("revise")}, None),
        ({"review": verdict("blocked")}, "blocked"),
        ({"reviewed_snapshot": "another"}, None),
        ({"checks": []}, None),
        ({"checks": check(passed=False)}, None),
        ({"checks": check(snapshot="another")}, None),
        ({"criteria": [Criterion(id="C1", text="")]}, None),
        ({"coverage": Coverage({"a": "2"}, {"a": "1"})}, "blocked"),
        ({"coverage": Coverage({"a": "2", "b": "1"}, {"a": "2"}, ["b"])}, "accepted"),
        ({"objections": ["a protected file"]}, None),
        ({"review": None, "made_progress": False}, "stalled"),
        ({"findings": rebutted(1)}, None),
        ({"findings": rebutted(2), "round": 3}, "stalled"),
        ({"review": verdict("revise"), "round": 3}, "exhausted"),
    ],
)
def test_only_a_round_in_which_everything_holds_is_accepted(change, outcome):
    assert decide(replace(GOOD, **change), Rules(rounds=3)).outcome == outcome


def test_a_criterion_needs_evidence_and_no_contradiction():
    review = verdict(met=["C1", "C2", "C3", "C3"])
    review.criteria[1].evidence, review.criteria[3].met = " ", False
    criteria = [Criterion(id=f"C{number}", text="") for number in range(1, 5)]
    assert [each.met for each in assess(criteria, review)] == [True, False, False, False]


def test_only_an_unambiguous_ruling_closes_a_finding():
    ledger = ledger_of(finding("a"), finding("b"), finding("c"))
    ledger.record_answers([Answer(finding_id="F1", action="fixed", reason="done")], "claude", 2)
    ledger.record_rulings(verdict(closed=["F2", "F3", "F9"], kept=["F3"]).rulings, "codex", 2)
    assert [entry.status for entry in ledger.entries] == ["open", "closed", "open"]


def test_a_settled_finding_in_new_words_keeps_its_id_and_stalls_the_loop():
    ledger = ledger_of(finding("Overflow", line=2, quote="return a + b"))
    ledger.record_answers([Answer(finding_id="F1", action="rebutted", reason="no")], "claude", 2)
    ledger.record_rulings(verdict(closed=["F1"]).rulings, "codex", 2)
    again = verdict("revise", [finding("Sums may wrap", same_as="F1")])
    admit(ledger, [Heard("codex", again, ledger.ids)], ["codex"], 3, lambda path: None)
    assert [(entry.id, entry.status) for entry in ledger.entries] == [("F1", "open")]
    assert decide(replace(GOOD, findings=ledger.entries), Rules(rounds=9)).outcome == "stalled"
