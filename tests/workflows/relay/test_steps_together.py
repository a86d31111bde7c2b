"""What one step has settled holds in the others, and the user's word reaches the step that it is for."""

import pytest
from lines import WITH_SUB, finding, proves, report, review
from planned import LAST, Crew, planned
from portable import needs_sh
from project import CALC, until

WRONG_SUB = {"calc.py": CALC + "\n\ndef sub(a, b):\n    return a + b\n"}


def in_turn(crew, role, name, *cues):
    return lambda request: cues[min(len(crew.turns(role, name)), len(cues)) - 1]


@pytest.mark.needs_sandbox
def test_a_later_step_cannot_break_an_earlier_steps_proof(project, stage):
    crew = Crew(stage, planned("one"), planned("two", after=[1]))
    crew.proving = proves({"tests/test_sub.py": "from calc import sub\nassert sub(3, 1) == 2, 'sub is wrong'\n"})
    rebuttal, verdicts = (
        report(rebutted=["F1"], files=[]),
        [review("revise", [finding()]), review("revise", kept=["F1"])],
    )
    crew.writers["one"] = in_turn(crew, "writer", "one", WRONG_SUB, rebuttal, {"calc.py": WITH_SUB})
    crew.reviewers["one"] = in_turn(crew, "reviewer", "one", *verdicts, review(closed=["F1"]))
    crew.writers["two"] = lambda request: WRONG_SUB
    done = project.relay("--steps")
    assert done.code == 1 and done.json["steps"][0]["outcome"] == "accepted"
    assert "sub is wrong" in crew.turns("writer", "two")[1]


@needs_sh
def test_the_last_writer_cannot_quietly_weaken_a_steps_test(project, stage):
    crew = Crew(stage, planned("one"))
    crew.writers["one"] = lambda request: {"one.py": "V = 1\n", "test_one.py": "import one\nassert one.V == 1\n"}
    crew.writers[LAST] = lambda request: {"one.py": "V = 2\n", "test_one.py": "import one\n"}
    crew.reviewers[LAST] = in_turn(
        crew, "reviewer", LAST, review("revise", [finding()]), review(closed=["F1"], kept=["F2"])
    )
    done = project.relay("--steps", "--rounds", "1", check="sh -c '! test -f test_one.py || python test_one.py'")
    assert done.code == 1
    assert "only with the changes to test_one.py" in done.json["findings"][0]["title"]


def test_a_test_that_two_steps_wrote_is_not_called_an_existing_one(project, stage):
    crew = Crew(stage, planned("one"), planned("two", after=[1]))
    crew.writers["one"] = lambda request: {"test_one.py": "assert 1\n"}
    crew.writers["two"] = lambda request: {"test_one.py": "assert 1\nassert 2\n"}
    shown = project.ccb("relay", "Two parts", "--steps", "--no-checks").out
    assert "test_one.py (a test that one step added and another edited)" in shown


def test_notes_reach_a_blocked_step_and_a_running_one_while_the_run_goes_on(project, stage):
    crew = Crew(stage, planned("asks"), planned("free"))
    crew.writers["asks"] = lambda request: None if "Redis" in request.text else report(blocker="Which?", files=[])

    def reviews_slowly(request):
        if "Redis" not in request.text:
            until(lambda: "Which?" in project.ccb("show").out)
            project.ccb("resume", project.ccb("show", "--json").json["steps"][1]["run"], "--note", "Add a docstring")
            project.ccb("resume", "--note", "Use Redis")
            until(lambda: crew.turns("writer", "asks")[1:])

    crew.reviewers["free"] = reviews_slowly
    crew.writers["free"] = in_turn(crew, "writer", "free", None, {"free.py": '"""Free."""\n'})
    assert project.relay("--steps").outcome == ("accepted", 0)
    assert "Add a docstring" in crew.turns("writer", "free")[1]


def test_a_finding_of_several_steps_must_be_named_and_a_discarded_step_starts_again(project, stage):
    crew = Crew(stage, planned("one"), planned("two"))
    crew.reviewers = dict.fromkeys(["one", "two"], lambda request: review("revise", [finding()]))
    runs = [step["run"] for step in project.relay("--steps", "--rounds", "1").json["steps"]]
    refusal = project.ccb("dismiss", "F1", "--reason", "No")
    assert refusal.code == 2 and all(run in refusal.err for run in runs)
    for run in runs:
        project.ccb("discard", run, "--force")
    crew.reviewers.clear()
    crew.writers = dict.fromkeys(["one", "two"], lambda request: report(files=[]))
    assert project.ccb("resume", "--rounds", "2", "--json").outcome == ("empty", 6)
    stored = [each["run"] for each in project.ccb("runs", "--json").json["runs"]]
    cleaned = project.ccb("clean", "--days", "0", "--json").json
    assert (set(cleaned["removed"]), cleaned["kept"]) == (set(stored), {})
