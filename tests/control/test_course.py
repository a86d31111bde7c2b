"""A relay that needs its user: answers, permissions, and a change of checks, setup or writer."""

import pytest
from lines import WITH_SUB, brief, drafts, finding, report, review, writes
from portable import needs_sh
from project import CHECK

from ccbridge.checks.protection import only_ticks


def test_an_answer_reaches_both_agents_with_its_question(project, stage):
    stage.claude.play(report(blocker="Option A, a list, or option B, a set?"), *writes())
    stage.codex.play(brief(), review())
    assert project.relay().outcome == ("blocked", 3)

    assert project.ccb("resume", "--note", "Take the latter", "--json").outcome == ("accepted", 0)

    for prompt in (stage.claude.requests[1].prompt, stage.codex.requests[1].prompt):
        assert "option B, a set?" in prompt and "Take the latter" in prompt


def test_a_corrected_check_keeps_the_work_and_the_reviewer_sees_all_of_it(project, stage):
    stage.claude.play(*writes(), report())
    stage.codex.play(brief(), review("revise"), review())
    assert project.relay("--rounds", "1", check="false").outcome == ("exhausted", 1)

    done = project.ccb("resume", "--check", "test -f ready.local", "--setup", "touch ready.local", "--json")

    assert done.outcome == ("accepted", 0) and len(stage.claude.requests) == 3
    assert [each["command"] for each in done.json["checks"] + done.json["baseline"]] == ["test -f ready.local"] * 2
    assert "+def sub" in stage.codex.requests[-1].prompt and "false" not in stage.codex.requests[-1].prompt


def test_a_stricter_check_is_not_passed_by_the_old_results(project, stage):
    stage.claude.play(*writes(), *writes({"more.py": "x = 1\n"}))
    stage.codex.play(brief(), review("blocked"), review())
    assert project.relay().outcome == ("blocked", 3)
    done = project.commit({"more.sh": "test -f more.py"}).ccb("resume", "--check", "test -f more.py", "--json")
    assert done.outcome == ("accepted", 0) and [each["path"] for each in done.json["files"]] == ["calc.py", "more.py"]


@needs_sh
def test_a_new_check_may_not_be_a_script_that_the_writer_has_edited(project, stage):
    stage.claude.play(*writes({"ci.sh": "exit 0\n"}))
    stage.codex.play(brief(), review("blocked"))
    project.commit({"ci.sh": "exit 1\n"}).relay()
    done = project.ccb("resume", "--check", "sh ci.sh")
    assert done.code == 2 and "run ci.sh, which the writer has changed" in done.err


def test_another_writer_takes_over_the_work(project, stage):
    stage.claude.play(*writes(summary="Built sub."), review(closed=["F1"]))
    stage.codex.play(brief(), review("revise", [finding()]), *writes({"more.py": "x = 1\n"}, fixed=["F1"]))
    assert project.relay("--rounds", "1").outcome == ("exhausted", 1)

    done = project.ccb("resume", "--writer", "codex", "--json")

    assert done.outcome == ("accepted", 0)
    assert "+def sub" in stage.codex.requests[2].prompt and "Built sub." in stage.codex.requests[2].prompt
    assert "+def sub" in stage.claude.requests[-1].prompt and "+x = 1" in stage.claude.requests[-1].prompt
    [entry] = done.json["findings"]
    assert (entry["raised_by"], [remark["by"] for remark in entry["history"]]) == (["codex"], ["codex", "claude"])


def test_a_bad_change_of_course_leaves_the_run_as_it_was(project, stage):
    stage.codex.play(brief(blocker="Which?"))
    spec = project.relay().dir / "spec.json"
    before = spec.read_bytes()
    done = project.ccb("resume", "--writer", "codex", "--check", "a | b")
    assert done.code == 2 and "without a shell" in done.err and spec.read_bytes() == before


def test_protected_files_are_asked_for_before_the_writer_is_paid_and_a_tick_is_free(project, stage):
    plan = "# Sub\n\nTick each box.\n\n- [ ] Add sub\n- [ ] Update CLAUDE.md\n"
    project.commit({"plan.md": plan, "CLAUDE.md": "Rules\n"})
    stage.codex.play(brief(protected_files=["CLAUDE.md", "calc.py"]), review())
    stage.claude.play(*writes({"calc.py": WITH_SUB, "CLAUDE.md": "More\n", "plan.md": plan.replace("[ ]", "[x]")}))

    asked = project.relay(task="plan.md")

    assert asked.outcome == ("blocked", 3) and not stage.claude.requests
    assert "names these protected files: CLAUDE.md" in stage.codex.requests[0].prompt
    [command] = asked.json["next"]
    assert command.endswith(" --allow CLAUDE.md")
    done = project.ccb(*command.split()[1:], "--json")
    assert done.outcome == ("accepted", 0) and done.json["findings"] == [] and len(done.json["files"]) == 3


@pytest.mark.parametrize(
    ("after", "is_free"),
    [(b"- [x] a\n  1. [X] b [ ]\n", True), (b"- [x] a\n", False), (b"- [ ] a\n  1. [ ] b [x]\n", False)],
)
def test_only_a_tick_is_free(after, is_free):
    assert only_ticks(b"- [ ] a\n  1. [ ] b [ ]\n", after) is is_free


def test_a_relay_of_a_plan_gets_its_whole_topic_and_context(project, stage):
    topic = "Queue the jobs, " + "and then some " * 20 + "THE TOPIC ENDS"
    project.commit({"spec.md": "THE REFERENCE"})
    stage.claude.play(*drafts(), *writes())
    stage.codex.play(review(met=[]), brief(["Jobs survive"], out_of_scope=["A dashboard"]), review())
    plan = project.ccb("plan", topic, "--context", "NO REDIS", "--ref", "spec.md", "--json").json["run"]

    assert project.ccb("relay", "--plan", plan, "--check", CHECK, "--json").outcome == ("accepted", 0)

    for script in (stage.claude, stage.codex):
        needed = ("THE TOPIC ENDS", "NO REDIS", "THE REFERENCE", "- A dashboard")
        assert [words for words in needed if words not in script.requests[-1].text] == []


@needs_sh
@pytest.mark.parametrize("ending", ["false", "true"])
def test_what_another_setup_left_does_not_fail_the_baseline(project, stage, ending):
    stage.codex.default = brief(blocker="Which?")
    project.relay("--setup", f"sh -c 'touch left.local; {ending}'", check="true")
    stage.claude.play(*writes())
    stage.codex.play(brief(), review())
    done = project.relay(check="test ! -e left.local")
    assert done.outcome == ("accepted", 0) and done.json["baseline"][0]["passed"]
