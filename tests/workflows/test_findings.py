"""A finding is its id: what enters a ledger, what closes an entry, and what a dismissal covers."""

import pytest
from lines import WITH_SUB, brief, drafts, finding, report, review, review_fields, untestable, writes

from ccbridge.core.admission import Heard, admit, require_reasons
from ccbridge.core.citations import cite
from ccbridge.core.ledger import Cited, Ledger
from ccbridge.core.replies import Finding, InvalidReply, Review
from ccbridge.demo.script import HttpError

USERS = "def get_user():\n    run(query)\n\n\ndef set_user():\n    run(query)\n"
INJECTION = finding("SQL injection in get_user", line=2, quote="run(query)")


def hear(ledger, round, text=USERS, seated=None, **reviews):
    heard = [Heard(agent, Review.model_validate(fields), ledger.ids) for agent, fields in reviews.items()]
    return admit(ledger, heard, seated or list(reviews), round, lambda path: text)


def statuses(ledger):
    return [entry.status for entry in ledger.entries]


def dismissing(fields):
    entry = Ledger().add(cite(Finding.model_validate(fields), lambda path: USERS), "codex", 1)
    entry.dismiss("It is a constant", 1)
    return Ledger(dismissed=[entry.model_copy(update={"id": "D1"})])


@pytest.mark.parametrize(
    ("changes", "text", "is_covered"),
    [
        ({"same_as": "D1", "title": "Other words"}, USERS, True),
        ({"same_as": " d1", "line": 4}, f"\n\n{USERS}", True),
        ({}, USERS, False),
        ({"same_as": "D1", "title": "SQL injection in set_user", "line": 6}, USERS, False),
        ({"same_as": "D1", "severity": "critical"}, USERS, False),
        ({"same_as": "D1", "file": "other.py"}, USERS, False),
        ({"same_as": "D1", "quote": "run(text)"}, USERS.replace("query", "text"), False),
        ({"same_as": "D2"}, USERS, False),
    ],
)
def test_a_dismissal_covers_only_that_finding_about_that_code(changes, text, is_covered):
    ledger = dismissing(INJECTION)
    admitted = hear(ledger, 2, text, codex=review_fields("revise", [INJECTION | changes]))
    assert (statuses(ledger), len(admitted.suppressed)) == (([], 1) if is_covered else (["open"], 0))
    assert admitted.is_overruled is is_covered


@pytest.mark.parametrize("dismissed", [INJECTION, INJECTION | {"quote": None}])
@pytest.mark.parametrize(
    "said", [review_fields("revise", kept=["D1"]), review_fields("revise", [finding(same_as="D1")])]
)
@pytest.mark.parametrize("text", [USERS, "def other():\n    eval(text)\n"])
def test_a_dismissal_ends_with_its_code(dismissed, said, text):
    ledger = dismissing(dismissed)
    hear(ledger, 2, text, codex=said)
    assert statuses(ledger) == ([] if text == USERS else ["open"])


def test_a_password_that_is_also_a_name_hides_no_finding(project, stage):
    project.commit({".gitignore": ".env\n", ".env": "DB_PASSWORD=shop_api\n"}).git("checkout", "-qb", "shop_api-login")
    stage.codex.play(review("revise", [finding(file="shop_api/x.py")]), review())
    project.write({"shop_api/x.py": "x = 1\n"}).ccb("review")
    done = project.ccb("review", "--json")
    assert done.outcome == ("revise", 1) and done.json["findings"][0]["file"] == "shop_api/x.py"
    assert "b/shop_api/x.py" in stage.codex.requests[0].prompt


def test_no_dismissal_covers_a_later_finding_of_ccbs():
    ledger, guard = Ledger(), Cited.model_validate(finding("The writer changed ci.sh"))
    ledger.add_measured(guard, 1)
    ledger.entries[0].dismiss("Just this once", 1)
    ledger.add_measured(guard, 2)
    assert statuses(ledger) == ["dismissed", "open"]


def test_a_finding_that_reads_like_a_closed_one_is_new():
    ledger = Ledger()
    hear(ledger, 1, codex=review_fields("revise", [finding("Flaw 0 in part 0")]))
    hear(ledger, 2, codex=review_fields("revise", [finding("Flaw 10 in part 10")], closed=["F1"]))
    assert statuses(ledger) == ["closed", "open"]


def test_a_repeat_keeps_both_texts_and_the_worse_severity():
    ledger = Ledger()
    hear(ledger, 1, codex=review_fields("revise", [finding("First", "medium")]))
    hear(ledger, 2, codex=review_fields("revise", [finding("Second", "critical", same_as="F1")], closed=["F1"]))
    [entry] = ledger.blocking
    assert entry.severity == "critical" and "of: First" in entry.explanation and "of: Second" in entry.explanation


def test_an_id_that_the_request_did_not_show_means_nothing():
    ledger = Ledger()
    own = review_fields("revise", [finding("Other", same_as="F1")], closed=["F1"])
    hear(ledger, 1, claude=review_fields("revise", [finding()]), codex=own)
    assert statuses(ledger) == ["open", "open"]


@pytest.mark.parametrize(
    ("claude", "seated", "status"),
    [
        (review_fields(closed=["F1"]), None, "closed"),
        (review_fields(), None, "open"),
        (None, ["claude", "codex"], "open"),
        (None, ["codex"], "closed"),
    ],
)
def test_one_reviewer_does_not_close_the_finding_of_another_that_was_asked(claude, seated, status):
    ledger = Ledger()
    hear(ledger, 1, claude=review_fields("revise", [finding()]))
    hear(ledger, 2, seated=seated, codex=review_fields(closed=["F1"]), **({"claude": claude} if claude else {}))
    assert statuses(ledger) == [status]


@pytest.mark.parametrize(
    "fields",
    [
        review_fields("revise"),
        review_fields("revise", kept=["F9"]),
        review_fields("revise", [finding(severity="low", type="validation")]),
        review_fields("revise") | {"criteria": [{"id": "C9", "met": False, "evidence": "no"}]},
    ],
)
def test_revise_needs_a_reason_that_counts(fields):
    with pytest.raises(InvalidReply):
        require_reasons(Review.model_validate(fields), Ledger(), [], ["C1"])


def test_a_plan_that_is_rejected_without_a_finding_is_not_accepted(project, stage):
    stage.claude.play(*drafts())
    stage.codex.default = review("revise")
    assert project.ccb("plan", "Jobs", "--json").outcome == ("failed", 4)


def test_a_serious_validation_is_asked_again_and_then_counts(project, stage):
    stage.codex.default = review("approve", [finding("Input is not validated", "critical", type="validation")])
    done = project.write({"calc.py": WITH_SUB}).ccb("review", "--json")
    assert done.outcome == ("revise", 1) and "give it the type `risk`" in stage.codex.requests[1].prompt


def test_a_finding_outlasts_the_other_reviewers_failure(project, stage):
    stage.claude.play(review("revise", [finding(severity="critical")]))
    stage.codex.play(HttpError(401), review())
    assert project.write({"calc.py": WITH_SUB}).ccb("review", "--reviewer", "both", "--json").outcome == ("failed", 4)
    assert project.ccb("review", "--json").outcome == ("revise", 1)


@pytest.mark.needs_sandbox
def test_a_relays_dismissal_outlasts_its_resumes(project, stage):
    stage.claude.play(*writes(), report(rebutted=["F2"]))
    stage.codex.play(brief(), review("revise", [finding(), finding("Other")]), review("revise", kept=["F2"]))
    stage.codex.play(untestable("F2"))
    assert project.relay("--rounds", "1").outcome == ("exhausted", 1)
    project.ccb("dismiss", "F1", "--reason", "Small numbers only")
    assert project.ccb("resume", "--rounds", "2", "--json").outcome == ("exhausted", 1)
    project.ccb("dismiss", "F2", "--reason", "By design")

    done = project.ccb("resume", "--json")

    assert done.outcome == ("accepted", 0) and [each["status"] for each in done.json["findings"]] == ["dismissed"] * 2
    assert "It overflows" not in stage.claude.requests[2].prompt and len(stage.codex.requests) == 4
