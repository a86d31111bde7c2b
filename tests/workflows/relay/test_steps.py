"""A plan as steps: side by side, merged and checked again, and held only by what they need."""

import random
import subprocess
import threading
import time
from contextlib import suppress
from itertools import count

import pytest
from lines import WITH_SUB, brief, finding, report, review, usage_limit, writes
from planned import LAST, Crew, planned
from portable import KILLED
from project import CALC, CHECK, Project, finish, until

from ccbridge.core.plan_tasks import OwnTask
from ccbridge.core.replies import InvalidReply, PlannedStep
from ccbridge.core.step_rules import held_to, require_order
from ccbridge.demo.script import HttpError
from ccbridge.repo.git import Repo
from ccbridge.repo.tree_merging import merge_trees

# Fails if two run at once, or if a module does not import.
ALONE = """import glob, os, time
os.mkdir(lock := os.path.expanduser("~/lock/held"))
time.sleep(0.1)
os.rmdir(lock)
for name in glob.glob("*.py"):
    name == "check.py" or __import__(name[:-3])
"""


def outcomes(done):
    return [step["outcome"] for step in done.json["steps"]]


def meeting(parties):
    """Holds each step's first request until all have made theirs, which only those that run at once can."""
    barrier, met = threading.Barrier(parties), threading.Event()

    def meet(result=None):
        if not met.is_set():
            barrier.wait(60)
            met.set()
        return result

    return meet


@pytest.mark.parametrize("writer", ["claude", "codex"])
def test_steps_run_side_by_side_and_become_a_branch_of_passing_commits(project, stage, writer):
    project.commit({"check.py": ALONE, "ccb.toml": 'checks = ["python check.py"]\nwritable = ["~/lock"]\n'})
    crew, meet = Crew(stage, planned("one"), planned("two"), planned("both", after=[1, 2])), meeting(2)
    crew.writers = dict.fromkeys(["one", "two"], lambda request: meet())
    crew.writers |= {
        "both": lambda request: {"both.py": "import one, two\n"},
        LAST: lambda request: {"gap.py": "G = 1\n"},
    }
    crew.reviewers[LAST] = lambda request: (
        review(closed=["F1"]) if "### F1" in request.prompt else review("revise", [finding()])
    )

    done = project.relay("--steps", "--writer", writer, "--branch", "night", check=None)

    assert done.outcome == ("accepted", 0)
    assert [(step["title"], step["outcome"]) for step in done.json["steps"]] == [
        (name, "accepted") for name in ("one", "two", "both")
    ]
    assert "I built one." in crew.turns("writer", "both")[0]
    assert "I built one." not in crew.turns("reviewer", "both")[0]
    assert all(f"b/{name}.py" in crew.turns("reviewer", LAST)[0] for name in ("one", "two", "both"))
    assert [len(crew.turns("writer", name)) for name in ("one", "two", "both", LAST)] == [1, 1, 1, 1]
    subjects = project.git("log", "--format=%s", "main..night").split("\n")
    assert (subjects[:2], sorted(subjects[2:])) == (["Add last", "Add both"], ["Add one", "Add two"])
    assert project.git("status", "--porcelain") == ""
    described = project.ccb("show", "--format", "md").out
    assert "ccb accepted this work." in described and described.count("I built one.") == 1 and "tokens" not in described
    for commit in project.git("rev-list", "main..night").split():
        project.git("checkout", "-q", commit)
        assert subprocess.run(["python", "-B", "check.py"], cwd=project.root).returncode == 0
    rows = project.ccb("runs", "--json").json["runs"]
    assert [(row["branch"], row["parent"]) for row in rows] == [("night", None), *[(None, done.json["run"])] * 4]
    assert rows[0]["tokens"] > sum(row["tokens"] for row in rows[1:]) > 0

    crew.writers[LAST] = lambda request: report(blocker="Which docs?", files=[])
    followed = project.ccb("resume", "--note", "Add docs", "--json")
    assert (followed.outcome, followed.json["files"]) == (("blocked", 3), done.json["files"])
    project.ccb("discard")
    assert project.ccb("runs", "--json").json["runs"] == []


@pytest.mark.parametrize("clash", ["conflict", "failure"])
def test_a_merge_that_conflicts_or_fails_goes_back_to_that_steps_writer(project, stage, clash):
    crew, meet = Crew(stage, planned("one"), planned("two")), meeting(2)
    first = {"conflict": {"calc.py": WITH_SUB}, "failure": {"old.py": "NEW = 1\n"}}[clash]
    second = {"conflict": {"calc.py": CALC + "\n\nMUL = 1\n"}, "failure": {"user.py": "from old import OLD\n"}}[clash]
    repaired = {"conflict": {"calc.py": WITH_SUB + "\n\nMUL = 1\n"}, "failure": {"user.py": "from old import NEW\n"}}[
        clash
    ]
    project.commit({"old.py": "OLD = 1\n", "user.py": "USER = 1\n"})

    def write_two(request):
        if "finished meanwhile" not in request.text:
            return meet(second)
        # At first it leaves a conflict's markers where they are, and no reviewer notices.
        return {"note.txt": "x\n"} if clash == "conflict" and len(crew.turns("writer", "two")) == 2 else repaired

    crew.writers = {"one": lambda request: meet(first), "two": write_two}
    crew.reviewers["two"] = lambda request: until(lambda: list(stage.home.rglob("runs/*/changes.patch"))[2:]) and None

    done = project.relay("--steps", "--apply", check="true" if clash == "conflict" else "python -c 'import user'")

    assert done.outcome == ("accepted", 0)
    assert {"conflict": "<<<<<<< ccb", "failure": "cannot import name 'OLD'"}[clash] in crew.turns("writer", "two")[1]
    assert {name: project.read(name) for name in first | repaired} == first | repaired
    assert len(crew.turns("writer", "one")) == 1


def test_a_blocker_holds_only_what_needs_it_and_one_resume_answers_all(project, stage):
    steps = [
        planned("asks"),
        planned("waits", after=[1]),
        planned("free"),
        planned("adds", protected_files=["package.json"]),
    ]
    crew = Crew(stage, *steps)
    crew.writers["asks"] = lambda request: (
        None if "Use Redis" in request.text else report(blocker="Which store?", files=[])
    )
    done = project.relay("--steps", "--branch", "night")
    assert done.outcome == ("blocked", 3)
    assert outcomes(done) == ["blocked", None, "accepted", "blocked"]
    assert "Which store?" in done.json["reason"] and "package.json" in done.json["reason"]
    shown = project.ccb("show").out
    assert "2. waits: after 1" in shown and "the branch night is made once" in shown
    project.ccb("show", "--html", page := project.root.parent / "page.html")
    assert "Which store?" in page.read_text(encoding="utf-8")
    assert project.git("branch", "--list", "night") == ""
    free = done.json["steps"][2]["run"]
    assert [project.ccb(*words).code for words in (["apply"], ["apply", free], ["discard"])] == [2, 2, 2]
    assert all(flag in done.json["next"][-1] for flag in ("--allow package.json", "--note"))
    assert "1 of 4 steps" in project.ccb("diff").err
    assert "1 of 4 steps" in project.ccb("apply", "--force").out
    assert project.git("status", "--porcelain") == "?? free.py"

    done = project.ccb("resume", "--note", "Use Redis", "--allow", "package.json", "--json")

    assert done.outcome == ("accepted", 0)
    assert [len(crew.turns("writer", step["title"])) for step in steps] == [2, 1, 1, 1]
    assert "Use Redis" in crew.turns("writer", "waits")[0]
    assert "the user has answered" in crew.turns("writer", "asks")[1]
    assert len(project.git("rev-list", "main..night").split()) == 4


def test_quota_pauses_every_step_and_a_budget_covers_them_all(project, stage):
    crew = Crew(stage, planned("one"), planned("two"), planned("three"))
    crew.writers["two"] = lambda request: HttpError(429, {"error": {"type": "usage_limit_reached"}})
    done = project.relay("--steps", "--jobs", "1", "--writer", "codex")
    assert done.outcome == ("paused", 5)
    assert outcomes(done) == ["accepted", "paused", None]
    crew.writers.clear()
    spent = sum(each["input_tokens"] + each["output_tokens"] for each in done.json["usage"].values())
    done = project.ccb("resume", "--max-tokens", spent + 1, "--json")
    assert done.outcome == ("exhausted", 1)
    assert "--max-tokens" in done.json["next"][-1]
    assert project.ccb("resume").code == 2
    assert project.ccb("resume", "--max-tokens", spent * 20, "--json").outcome == ("accepted", 0)
    assert [len(crew.turns("writer", name)) for name in ("one", "two", "three")] == [1, 2, 1]


def test_steps_that_wait_for_quota_all_wake(project, stage, subscribed):
    crew, meet, resets = Crew(stage, planned("one"), planned("two")), meeting(2), []

    def limited(request):
        meet()
        resets.append(int(time.time()) + 2)
        return usage_limit(resets[0]) if time.time() < resets[0] else None

    crew.writers = dict.fromkeys(["one", "two"], limited)
    done = project.relay("--steps", "--wait-for-quota")
    assert done.outcome == ("accepted", 0)
    assert done.err.count("waiting for quota") == 2


def test_a_plans_own_tasks_are_shown_for_one_turn_and_then_carried_out(project, stage):
    boxes = {"a": "x", "b": " ", "c": " ", "d": " "}
    tasks = [f"### Task {n}: {name}\n- [{boxes[name]}] write {name}.py\n\n" for n, name in enumerate(boxes, 1)]
    project.commit({"plan.md": "".join(["# A plan\n\n", *tasks]), "ccb.toml": "setup = 'touch ran.local'\n"})
    crew = Crew(stage, planned("x"), planned("y"), planned("z", after=[1, 2]))
    done = project.relay("--steps", "--dry-run", task="plan.md")
    assert done.outcome == ("answered", 0)
    assert [(step["title"], step["after"]) for step in done.json["steps"]] == [("b", []), ("c", []), ("d", [1, 2])]
    assert len(crew.asked) == 1 and not list(stage.home.rglob("ran.local"))
    crew.writers["d"] = lambda request: report(files=[], summary="Nothing was left to do.")
    done = project.ccb("resume", "--json")
    assert done.outcome == ("accepted", 0)
    assert [each["path"] for each in done.json["files"]] == ["b.py", "c.py"]
    assert len(crew.turns("lead", LAST)) == 1

    crew.writers[LAST] = lambda request: {"docs.md": "Docs\n"}
    done = project.ccb("resume", "--note", "Also add docs", "--json")
    assert done.outcome == ("accepted", 0)
    assert [each["path"] for each in done.json["files"]] == ["b.py", "c.py", "docs.md"]
    stage.codex.play(brief(blocker="Which first?"))
    assert "--steps" in project.relay(task="plan.md").json["warnings"][0]


def test_kills_at_random_moments_lose_no_accepted_step(project, stage):
    crew, dice = Crew(stage, planned("one"), planned("two"), planned("three", after=[1])), random.Random(1)
    may_end, accepted = threading.Event(), {}
    crew.reviewers[LAST] = lambda request: may_end.wait(60) and None
    for number in count():
        turns = len(crew.asked)
        worker = project.start(*(["resume"] if number else ["relay", "A plan", "--steps", "--check", CHECK]))
        until(lambda: len(crew.asked) > turns)  # noqa: B023
        with suppress(subprocess.TimeoutExpired):
            worker.wait(dice.random() * (1 + number / 3))
        worker.kill()
        assert finish(worker).code == KILLED
        steps = project.ccb("show", "--json").json["steps"]
        assert "running" not in [step["outcome"] for step in steps]
        for name in (step["title"] for step in steps if step["outcome"] == "accepted"):
            accepted.setdefault(name, len(crew.turns("writer", name)))
        if len(accepted) == len(crew.steps):
            break
    may_end.set()
    done = project.ccb("resume", "--json")
    assert done.outcome == ("accepted", 0)
    assert sorted(each["path"] for each in done.json["files"]) == ["one.py", "three.py", "two.py"]
    assert {name: len(crew.turns("writer", name)) for name in accepted} == accepted


def test_a_note_continues_an_accepted_run_and_one_to_a_running_run_is_not_lost(project, stage):
    stage.claude.play(*writes(), *writes({"a.py": "A = 1\n"}), *writes({"b.py": "B = 1\n"}))

    def approves_as_a_note_comes(request):
        assert project.ccb("resume", "--note", "Add a too").code == 0
        return review()

    stage.codex.play(brief(), approves_as_a_note_comes, review(), review("revise", [finding()]))
    done = project.relay("--apply")
    assert (done.outcome, done.json["rounds"]) == (("accepted", 0), 2)
    assert "Add a too" in stage.claude.requests[2].prompt
    assert "--note" in project.ccb("resume").err

    done = project.ccb("resume", "--note", "Add b too", "--rounds", "3", "--json")
    assert (done.outcome, done.json["applied"]) == (("exhausted", 1), False)
    assert not (project.root / "b.py").exists()
    stage.claude.play(*writes({"a.py": "A = 2\n"}, fixed=["F1"]))
    stage.codex.play(review(closed=["F1"]))
    assert project.ccb("resume", "--rounds", "4", "--json").outcome == ("accepted", 0)
    assert [project.read(name) for name in ("calc.py", "a.py", "b.py")] == [WITH_SUB, "A = 2\n", "B = 1\n"]


@pytest.mark.parametrize("after", [[[2], [1]], [[1]], [[3], []], [[0]], []])
def test_steps_that_could_never_all_start_are_refused(after):
    with pytest.raises(InvalidReply):
        require_order([PlannedStep(**planned("a", each)) for each in after])


@pytest.mark.parametrize(
    ("covered", "expected"),
    [([[1, 2], [3]], [("s", []), ("c", [])]), ([[1], [3]], [("a", []), ("b", [1]), ("c", [2])])],
)
def test_no_task_of_a_plan_is_lost_whatever_the_lead_says(covered, expected):
    tasks = [OwnTask(name, f"Text of {name}", False) for name in "abc"]
    steps = held_to(tasks, [PlannedStep(**planned("s", tasks=each)) for each in covered])
    assert [(step.title, step.after) for step in steps] == expected
    assert all(any(task.text in step.instruction for step in steps) for task in tasks)


@pytest.mark.parametrize(
    ("ours", "theirs", "conflicts"),
    [
        ({"list": "0\n1\n2\n3\n4\n"}, {"list": "1\n2\n3\n4\n5\n"}, []),
        ({"new": "a\n"}, {"new": "b\n"}, ["new"]),
        ({"list": None}, {"list": "1\n"}, ["list"]),
        ({"list": "1\n"}, {"list": None}, ["list"]),
        ({"new/file": "a\n"}, {"new": "b\n"}, ["new/file"]),
        ({"new": "\0a"}, {"new": "\0b"}, ["new"]),
    ],
)
def test_a_merge_names_whatever_it_could_not_keep(tmp_path, ours, theirs, conflicts):
    project = Project(tmp_path).with_sample()
    base, trees = project.commit({"list": "1\n2\n3\n4\n"}).git("rev-parse", "HEAD"), []
    for files in (ours, theirs):
        project.git("reset", "-q", "--hard", base)
        for name in (name for name in files if files[name] is None):
            project.git("rm", name)
        trees.append(project.commit({name: text for name, text in files.items() if text}).git("rev-parse", "HEAD:"))
    merged, found = merge_trees(repo := Repo(project.root), base, *trees)
    assert found == conflicts
    assert conflicts or repo.read(merged, "list") == b"0\n1\n2\n3\n4\n5\n"
