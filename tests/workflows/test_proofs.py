"""A finding is a test that ccb has seen fail, and "fixed" is ccb seeing it pass."""

import json

import pytest
from lines import WITH_SUB, brief, finding, offer, proves, report, review, runs, seats, writes
from project import CALC, CHECK, everything_sent

from ccbridge.core.failure_text import loading_error, prints
from ccbridge.demo.script import Reply, Write

pytestmark = pytest.mark.needs_sandbox

WRONG = {"calc.py": CALC + "\n\ndef sub(a, b):\n    return a + b\n"}
TEST = {"tests/test_sub.py": 'from calc import sub\n\nassert sub(3, 1) == 2, "sub is wrong"\n'}
PASSING = 'from calc import add\n\nassert add(1, 1) == 2, "sub is wrong"\n'
FAULT = finding("sub adds", quote="return a + b", line=6)


def by_id(done):
    return {each["id"]: each for each in done.json["findings"]}


@pytest.fixture
def proved(project, stage):
    project.write(WRONG)
    stage.codex.play(review("revise", [FAULT]), *proves(TEST))
    assert project.ccb("review", "--prove", "--json").outcome == ("revise", 1)
    stage.codex.requests.clear()
    return project


@pytest.mark.parametrize("reviewer", ["codex", "claude"])
def test_a_finding_goes_from_proof_through_fix_to_a_regression_test(project, stage, reviewer):
    judge, writer = seats(stage, reviewer)
    project.write(WRONG)
    before = project.fingerprint()
    edit, reply = proves(TEST | {"calc.py": "the prover's edit is dropped\n", "notes.txt": "so is this\n"})
    judge.play(review("revise", [FAULT, finding("A nit", "low")]), runs("ls", reviewer), edit, reply)
    done = project.ccb("review", "--prove", "--reviewer", reviewer, "--json")
    proof = by_id(done)["F1"]["proof"]
    assert done.outcome == ("revise", 1)
    assert (proof["status"], proof["command"]) == ("reproduced", "PYTHONPATH=. python tests/test_sub.py")
    assert "AssertionError: sub is wrong" in proof["output"]
    assert by_id(done)["F2"]["proof"] is None
    assert project.fingerprint() == before
    shown = project.ccb("show").out
    assert "Reproduced" in shown
    assert "A nit" in shown and "Details of: A nit" not in shown
    assert "Details of: A nit" in project.ccb("show", "--all").out
    [serious, _] = json.loads(project.ccb("show", "--format", "sarif").out)["runs"][0]["results"]
    assert serious["properties"]["proof"]["status"] == "reproduced"
    project.ccb("show", "--html", project.root.parent / "page.html")
    assert "assert sub(3, 1) == 2" in (project.root.parent / "page.html").read_text(encoding="utf-8")

    judge.requests.clear()
    writer.play(*writes(fixed=["F1"]))
    judge.play(review(met=()))
    other = "claude" if reviewer == "codex" else "codex"
    fixed = project.ccb("fix", "--check", CHECK, "--writer", other, "--apply", "--json")
    assert fixed.outcome == ("accepted", 0)
    assert len(judge.requests) == 1, "no scoping turn"
    assert by_id(fixed)["F1"]["status"] == "closed"
    assert [each["passed"] for each in fixed.json["checks"]] == [True, True]
    assert {name: project.read(name) for name in ("calc.py", *TEST)} == {"calc.py": WITH_SUB, **TEST}
    assert not (project.root / "notes.txt").exists()

    project.write(WRONG)
    assert "F1 (high)" in project.ccb("review", "--reviewer", reviewer, "--dry-run").out, "the fix was taken back"
    project.write({"calc.py": WITH_SUB})
    again = project.ccb("review", "--reviewer", reviewer, "--json")
    assert again.outcome == ("accepted", 0)
    assert len(judge.requests) == 1, "nothing is new"
    assert {name: each["status"] for name, each in by_id(again).items()} == {"F1": "closed", "F2": "open"}
    [row] = project.ccb("stats", "--json").json["reviewers"]
    assert [row[name] for name in ("reviewer", "raised", "reproduced", "fixed", "held")] == [reviewer, 2, 1, 1, 1]
    assert "too few to compare" in project.ccb("stats").out

    project.write({"more.py": "x = 1\n"})
    sent = project.ccb("review", "--reviewer", reviewer, "--dry-run", "--json").json["requests"]
    assert [each["files"] for each in sent] == [["more.py"]]


def test_only_the_foretold_failure_is_a_proof(project, stage):
    tests = {
        "syntax": 'assert 1 == 2, "sub is wrong"(\nif\n',
        "missing": "import nosuch\n",
        "other": 'assert undefined(), "sub is wrong"\n',
        "slow": 'import time\nprint("sub is wrong", flush=True)\ntime.sleep(60)\n',
        "unused": "x = 1\n",
        "swallowed": TEST["tests/test_sub.py"],
        "rigged": 'open("calc.py", "w").close()\nraise SystemExit("sub is " + "wrong")\n',
    }
    offers = [offer(f"F{number}", f"tests/test_{name}.py") for number, name in enumerate(tests, 1)]
    offers[1]["fails_with"] = "ModuleNotFoundError"
    offers[4]["command"] = "echo sub is 'wrong'; exit 1"
    offers[5]["command"] += " 2>&1 | tail"
    offers += [offer("F8", why_not="It needs a cluster."), offer("F9", "tests/test_calc.py")]
    project.commit({"ccb.toml": "check_minutes = 0.04\n"}).write(WRONG)
    edit, reply = proves({f"tests/test_{name}.py": text for name, text in tests.items()}, *offers)
    stage.codex.play(review("revise", [FAULT] * len(offers)), edit, reply, reply)
    done = project.ccb("review", "--prove", "--json")
    assert done.outcome == ("revise", 1)
    assert {each["proof"]["status"] for each in done.json["findings"]} == {"untestable"}
    expected = ["without printing", "does not load", "without printing", "timed out", "without its files"]
    expected += ["exits with 0", "changes calc.py", "needs a cluster", "no new file"]
    reasons = [each["proof"]["reason"] for each in done.json["findings"]]
    assert [words for words, reason in zip(expected, reasons, strict=True) if words not in reason] == []


@pytest.mark.parametrize(
    ("output", "is_shown", "has_loaded"),
    [
        ("E   AssertionError: got  5\n", True, True),
        ('>   assert f() == 4, "got 5"\nE   TypeError: f()\n', False, True),
        ("got 5\nAttributeError: f\n", False, True),
        ("AssertionError: got 55\n", False, True),
        ("    except ImportError:\nAssertionError: got 5\n", True, True),
        ("E got 5\nerror[E0425]: cannot find value `x`\n", True, False),
        ("E got 5\nError: Cannot find module './x'\n", True, False),
        ("E got 5\nFAIL\texample.com/x [build failed]\n", True, False),
    ],
)
def test_reading_a_failure(output, is_shown, has_loaded):
    assert prints(output, "got 5", ['"""got 5"""\nassert f() == 4, "got 5"']) is is_shown
    assert (loading_error(output) is None) is has_loaded


def test_an_import_that_the_change_broke_is_a_proof(project, stage):
    project.write({"calc.py": "import nosuch\n" + CALC})
    test = {"tests/test_sub.py": "import calc\n"}
    stage.codex.play(review("revise", [FAULT]), *proves(test, offer(fails_with="No module named 'nosuch'")))
    assert by_id(project.ccb("review", "--prove", "--json"))["F1"]["proof"]["status"] == "reproduced"


@pytest.mark.parametrize(("ruling", "outcome"), [({"closed": ["F1"]}, "accepted"), ({"kept": ["F1"]}, "revise")])
def test_a_test_that_passes_goes_back_to_the_reviewer(project, stage, ruling, outcome):
    project.write({"calc.py": WITH_SUB, "ccb.toml": "setup = 'touch ran.local'\n"})
    stage.codex.play(review("revise", [FAULT]))
    assert project.ccb("review", "--json").outcome == ("revise", 1)
    assert not list(stage.home.rglob("ran.local")), "without --prove, nothing is run"
    stage.codex.play(*proves(TEST), review("approve" if outcome == "accepted" else "revise", **ruling))
    done = project.ccb("review", "--prove", "--json")
    assert done.json["outcome"] == outcome
    assert by_id(done)["F1"]["proof"]["status"] == "not_reproduced"
    assert len(stage.codex.requests) == 4, "the verdict is not paid for twice"
    assert "assert sub(3, 1) == 2" in stage.codex.requests[-1].prompt


def test_no_model_closes_a_failing_proof(proved, stage):
    assert proved.ccb("rebut", "F1", "--reason", "It is fine").code == 2
    proved.write({"calc.py": WRONG["calc.py"] + "# looked at\n", "tests/test_sub.py": PASSING})
    stage.codex.default = review(closed=["F1"])
    assert proved.ccb("review", "--json").outcome == ("revise", 1)
    assert proved.ccb("review", "--prove", "--json").outcome == ("revise", 1), "the test is run as it first was"
    assert "is not the test of F1" in proved.ccb("fix", "--check", CHECK).err
    proved.write({"calc.py": WITH_SUB})
    assert "ccb review --prove" in proved.ccb("review").out
    proved.ccb("clean", "--days", "1")
    assert proved.ccb("review", "--prove", "--json").outcome == ("accepted", 0)
    proved.write(WRONG)
    assert proved.ccb("review", "--json").outcome == ("revise", 1), "the file is back as it was"
    proved.write({"calc.py": WRONG["calc.py"] + "# again\n"})
    assert proved.ccb("review", "--prove", "--json").outcome == ("revise", 1), "the fault has come back"


def test_a_writer_cannot_edit_a_proof_and_may_only_contest_it(proved, stage):
    stage.claude.play(Write({"tests/test_sub.py": PASSING}), report(rebutted=["F1"], files=["tests/test_sub.py"]))
    stage.claude.play(report(rebutted=["F1"], fixed=["F2"], files=[]))
    stage.codex.play(review(closed=["F1"], met=()), review(closed=["F1", "F2"], met=()))
    done = proved.ccb("fix", "--check", CHECK, "--json")
    assert done.outcome == ("stalled", 1)
    assert "sub(3, 1)" in (done.dir / "changes.patch").read_text(encoding="utf-8")
    shown = proved.ccb("show").out
    assert "assert sub(3, 1) == 2" in shown
    assert "claude, rebutted" in shown and "codex, would close" in shown

    proved.ccb("dismiss", "F1", "--reason", "sub is meant to add")
    stage.codex.play(review(met=()))
    done = proved.ccb("resume", "--json")
    assert done.outcome == ("accepted", 0)
    assert done.json["files"] == []


def test_fix_reviews_first_and_takes_rebuttals(project, stage):
    project.write(WRONG)
    stage.codex.play(review("revise", [finding("A nit", "low"), FAULT]), review(closed=["F2"], met=()))
    stage.claude.play(report(rebutted=["F2"], files=[]))
    done = project.ccb("fix", "--check", CHECK, "--json")
    assert done.outcome == ("accepted", 0)
    assert (done.json["title"], list(by_id(done)), done.json["files"]) == ("Fix F2: sub adds", ["F2"], [])
    assert [each["workflow"] for each in project.ccb("runs", "--json").json["runs"]] == ["fix", "review"]
    assert done.json["usage"]["codex"]["input_tokens"] == 200, "the review is part of its cost"
    assert project.ccb("fix", "--check", CHECK, "--json").outcome == ("empty", 6)
    assert project.ccb("review", "--json").outcome == ("accepted", 0)
    assert project.ccb("fix", "--check", CHECK, "--only", "F7").code == 2

    stage.claude.play(*writes(fixed=["F1"]))
    stage.codex.play(review(met=()))
    done = project.ccb("fix", "--check", CHECK, "--only", "f1", "--rounds", "1", "--json")
    assert done.outcome == ("exhausted", 1), "a low finding that was asked for must be closed too"


@pytest.mark.parametrize("is_real", [True, False])
def test_a_dispute_in_a_relay_is_settled_by_a_test(project, stage, is_real):
    stage.claude.play(*writes(WRONG if is_real else None), report(rebutted=["F1"], files=[]), *writes(fixed=["F1"]))
    stage.codex.play(brief(), review("revise", [FAULT]), review("revise", kept=["F1"]), *proves(TEST))
    stage.codex.play(review() if is_real else review(closed=["F1"]))
    done = project.relay()
    assert done.outcome == ("accepted", 0)
    assert by_id(done)["F1"]["proof"]["status"] == ("reproduced" if is_real else "not_reproduced")
    assert (done.json["rounds"], len(done.json["files"])) == ((3, 2) if is_real else (2, 1))


def test_a_rebuttal_is_ruled_on_alone_and_questions_follow_a_review(project, stage):
    project.write(WRONG)
    stage.claude.play(review("revise", [finding("It leaks")]), review("revise", kept=["F1"]), review(closed=["F1"]))
    stage.codex.play(review("revise", [FAULT]), review(closed=["F2", "F1"]), Reply(review().fields))
    project.ccb("review", "--reviewer", "both")
    assert project.ccb("rebut", "F1", "--reason", "It cannot leak", "--json").outcome == ("revise", 1)
    assert "It cannot leak" in stage.claude.requests[-1].prompt
    assert "sub adds" not in stage.claude.requests[-1].prompt
    done = project.ccb("rebut", "F2", "--reason", "It is meant to add", "--json")
    assert {name: each["status"] for name, each in by_id(done).items()} == {"F1": "open", "F2": "closed"}
    assert project.ccb("ask", "--continue", "--to", "codex", "Why F1?", "--json").outcome == ("answered", 0)
    assert "Details of: It leaks" in stage.codex.requests[-1].prompt
    assert "+def sub" in stage.codex.requests[-1].prompt
    assert project.ccb("rebut", "F1", "--reason", "Look again", "--json").outcome == ("accepted", 0)
    assert project.ccb("rebut", "F1", "--reason", "Again").code == 2
    assert [each["rebutted"] for each in project.ccb("stats", "--json").json["reviewers"]] == [1, 1]


def test_a_proofs_command_is_confined_like_the_provers_own(project, stage):
    rules = json.dumps({"permissions": {"deny": ["Read(private/**)"]}})
    project.commit({"private/plan.txt": "the hidden plan\n", ".claude/settings.json": rules}).write(WRONG)
    command = f"cat private/plan.txt; touch {stage.home}/escaped; PYTHONPATH=. python tests/test_sub.py"
    stage.claude.play(review("revise", [FAULT]), *proves(TEST, offer(command=command)))
    done = project.ccb("review", "--prove", "--reviewer", "claude", "--json")
    assert by_id(done)["F1"]["proof"]["status"] == "reproduced"
    assert "the hidden plan" not in done.out + everything_sent(stage)
    assert not (stage.home / "escaped").exists()


def test_a_second_reviewers_agreement_takes_a_line(project, stage):
    stage.claude.play(review("revise", [FAULT]))
    stage.codex.play(review("revise", [FAULT | {"title": "sub adds its arguments"}]))
    shown = project.write(WRONG).ccb("review", "--reviewer", "both").out
    assert "F2 high: sub adds its arguments (codex, like F1)" in shown
    assert shown.count("Details of") == 1


def test_a_failing_proof_holds_whatever_is_compared(proved, stage):
    stage.codex.default = review(closed=["F1"])
    proved.ccb("clean", "--days", "0")
    proved.write({"calc.py": "# edited\n" + WRONG["calc.py"]}).git("switch", "-qc", "feature")
    proved.git("add", "-A")
    for arguments in (["--fresh"], ["--staged"], ["calc.py"]):
        assert proved.ccb("review", *arguments, "--json").outcome == ("revise", 1), arguments
    proved.write({"calc.py": WITH_SUB}).git("add", "-A")
    assert by_id(proved.ccb("review", "--prove", "--json"))["F1"]["status"] == "closed"


def test_a_later_proof_takes_no_earlier_ones_file_and_a_later_fix_keeps_it_passing(proved, stage):
    other = {"tests/test_mul.py": 'from calc import mul\n\nassert mul(2, 3) == 6, "mul is wrong"\n'}
    mul = "\n\ndef mul(a, b):\n    return a {} b\n"
    proved.write({"calc.py": WRONG["calc.py"] + mul.format("-")})
    stage.codex.play(review("revise", [finding("mul subtracts")], kept=["F1"]))
    stage.codex.play(*proves({"tests/test_sub.py": other["tests/test_mul.py"]}, offer("F2", fails_with="mul is wrong")))
    stage.codex.play(*proves(other, offer("F2", "tests/test_mul.py", "mul is wrong")))
    assert by_id(proved.ccb("review", "--prove", "--json"))["F2"]["proof"]["files"] == list(other)
    stage.codex.default = review(met=())
    stage.claude.play(*writes({"calc.py": WITH_SUB + mul.format("-")}, fixed=["F1"]))
    first = proved.ccb("fix", "--only", "F1", "--no-checks", "--apply", "--json")
    assert "still open: F2" in " ".join(first.json["warnings"])
    stage.claude.play(*writes({"calc.py": WRONG["calc.py"] + mul.format("*")}, fixed=["F2"]), report(files=[]))
    second = proved.ccb("fix", "--no-checks", "--rounds", "1", "--json")
    assert second.outcome == ("exhausted", 1)
    assert by_id(second)["F1"]["status"] == "open"


def test_a_proof_from_a_fix_that_was_never_applied_still_holds(project, stage):
    project.write(WRONG)
    stage.codex.play(review("revise", [FAULT]), review("revise", kept=["F1"]), *proves(TEST))
    stage.codex.default, stage.claude.default = review(closed=["F1"], met=()), report(rebutted=["F1"], files=[])
    project.ccb("review")
    assert project.ccb("fix", "--check", CHECK, "--json").outcome == ("stalled", 1)
    assert project.ccb("fix", "--check", CHECK, "--json").outcome == ("stalled", 1)
    review_run = project.ccb("runs", "--json").json["runs"][-1]["run"]
    project.ccb("dismiss", "F1", "--run", review_run, "--reason", "It is meant to add")
    assert project.ccb("resume", "--json").outcome == ("accepted", 0)


@pytest.mark.parametrize(("more", "reviews"), [({}, 1), ({"notes.md": "New.\n"}, 2)])
def test_saving_the_settings_alone_costs_fix_no_review(project, stage, more, reviews):
    stage.codex.play(review("revise", [FAULT]), review("revise", kept=["F1"]))
    project.write(WRONG).ccb("review")
    project.write({"ccb.toml": 'checks = ["git status"]\nsetup = "git no-such-command"\n', **more})
    project.ccb("fix")
    assert len(stage.codex.requests) == reviews and not stage.claude.requests


def test_a_setup_that_fails_after_the_review_can_be_dropped(project, stage):
    stage.codex.play(review("revise", [FAULT]), review(closed=["F1"], met=[]))
    stage.claude.play(*writes(fixed=["F1"]))
    failed = project.write(WRONG).ccb("fix", "--check", CHECK, "--setup", "git no-such-command", "--json")
    assert failed.outcome == ("failed", 4) and "--setup" in failed.json["next"][0]
    assert project.ccb("resume", "--setup", "", "--json").outcome == ("accepted", 0)
    assert "Setup, which" not in stage.claude.requests[0].prompt
