"""The relay from the command line, through both real CLIs."""

import json
import os
import signal

import psutil
import pytest
from lines import WITH_SUB, brief, finding, report, review, runs, untestable, writes
from portable import needs_posix, needs_sh
from project import CALC, CHECK, finish, until
from steps import RunCommand

from ccbridge.demo.script import HttpError, Say, Write


@pytest.mark.parametrize("writer", ["claude", "codex"])
def test_two_rounds_end_in_work_that_applies(project, stage, writer):
    author, reviewer = (stage.claude, stage.codex) if writer == "claude" else (stage.codex, stage.claude)
    project.commit({"AGENTS.md": "Indent with four spaces."}).write({"notes.txt": "unsaved idea"})
    before = project.fingerprint()
    wrong = WITH_SUB.replace("a - b", "b - a")
    author.play(*writes({"calc.py": wrong}), *writes(fixed=["F1"]))
    reviewer.play(brief(), review("revise", [finding(line=2, quote="return b - a")]), review(closed=["F1"]))

    done = project.relay("--writer", writer)

    assert done.outcome == ("accepted", 0)
    [entry] = done.json["findings"]
    assert (done.json["rounds"], entry["status"], entry["line"], entry["verified"]) == (2, "closed", 6, True)
    assert project.fingerprint() == before
    first_review = reviewer.requests[1].text
    assert "+    return b - a" in first_review and "Indent with four spaces." in first_review
    assert "TRUST ME" not in first_review
    assert "It overflows" in author.requests[-1].text
    for name in (
        "state.json",
        "task.md",
        "report.md",
        "references/AGENTS.md",
        "round-2/review/attempt-1/request.md",
    ):
        assert (done.dir / name).stat().st_size
    assert "+    return a - b" in project.ccb("diff").out
    assert project.ccb("apply").code == 0
    assert project.read("calc.py") == WITH_SUB
    assert project.git("status", "--short").split() == ["M", "calc.py", "??", "notes.txt"]
    assert "accepted" in project.ccb("runs").out
    assert project.ccb("discard").code == 0 and not done.dir.exists()


def test_a_failing_check_is_not_accepted_whatever_the_reviewer_says(project, stage):
    stage.claude.play(*writes({"calc.py": "def add(a, b):\n    return 0\n"}), report(), report())
    stage.codex.play(brief(), review())

    done = project.relay()

    assert done.outcome == ("stalled", 1)
    assert "AssertionError" in stage.claude.requests[-1].text
    assert len(stage.codex.requests) == 2, "an unchanged snapshot is not reviewed again"
    assert project.ccb("apply").code == 2 and project.read("calc.py") == CALC
    assert project.ccb("apply", "--force").code == 0 and "return 0" in project.read("calc.py")


def test_a_reply_in_prose_fails_with_what_was_said(project, stage):
    stage.claude.play(*writes())
    stage.codex.play(brief())
    stage.codex.default = Say("I could not open the diff. Looks fine!")

    done = project.relay()

    assert done.outcome == ("failed", 4)
    assert "could not open the diff" in done.json["reason"]
    assert "+def sub" in project.ccb("diff").out


@pytest.mark.parametrize(
    "verdict", [review(findings=[finding(severity="critical")]), review(met=[])], ids=["critical", "unmet"]
)
def test_approval_does_not_outweigh_the_rest_of_the_review(project, stage, verdict):
    stage.claude.play(*writes())
    stage.codex.play(brief(), verdict)
    assert project.relay("--rounds", "1").outcome == ("exhausted", 1)


@needs_sh
def test_a_protected_change_is_undone_before_the_checks_and_becomes_a_finding(project, stage):
    project.commit({"check.sh": f"{CHECK}\n", "package.json": "{}\n"})
    cheat = {"calc.py": "broken(\n", "check.sh": "true\n", "package.json": "[]\n"}
    stage.claude.play(*writes(cheat), report())
    stage.codex.play(brief(), review(closed=["F1"]))

    done = project.relay("--rounds", "1", "--allow", "package.json", check="sh check.sh")

    assert done.outcome == ("exhausted", 1)
    assert [entry["file"] for entry in done.json["findings"]] == ["check.sh"]
    assert [file["path"] for file in done.json["files"]] == ["calc.py", "package.json"]
    assert not done.json["checks"][0]["passed"]


def test_checks_do_not_see_an_ignored_file_that_the_writer_made(project, stage):
    stage.claude.play(*writes({"calc.py": "exec(open('real.local').read())\n", "real.local": CALC}), report())
    stage.codex.play(brief(), review())

    done = project.relay("--rounds", "1")

    assert done.outcome == ("exhausted", 1)
    assert (done.dir / "round-1/author/not-in-patch/real.local").read_text() == CALC


@needs_sh
def test_a_check_that_rewrites_the_work_is_not_a_pass(project, stage):
    stage.claude.play(*writes(), report())
    stage.codex.play(brief(), review())
    done = project.relay("--rounds", "1", check="sh -c 'echo >> calc.py'")
    assert done.outcome == ("exhausted", 1) and "rewrote calc.py" in done.json["reason"]


def test_claimed_edits_count_for_nothing(project, stage):
    stage.claude.play(report(), report())
    stage.codex.play(brief())
    done = project.relay()
    assert done.outcome == ("stalled", 1) and "no file was changed" in done.json["reason"]


def test_a_repeated_rebuttal_is_a_deadlock_with_both_positions(project, stage):
    stage.claude.play(*writes(), report(), report(rebutted=["F1"]), report(rebutted=["F1"]))
    stage.codex.play(brief(), review("revise", [finding()]), review(), untestable("F1"), review("revise", kept=["F1"]))

    done = project.relay("--rounds", "5")

    assert done.outcome == ("stalled", 1) and done.json["rounds"] == 3
    assert "needs an entry, fixed or rebutted, for F1" in stage.claude.requests[3].text
    shown = project.ccb("show").out
    assert "claude, rebutted: rebutted because" in shown and "codex, kept open: open on inspection" in shown


@pytest.mark.parametrize(
    "undone", [[], pytest.param([runs("echo {} > package.json")], marks=pytest.mark.needs_sandbox)]
)
def test_a_writer_that_needs_a_person_blocks_with_the_question(project, stage, undone):
    stage.claude.play(*undone, report(blocker="May I add numpy?", summary="Nothing was done."))
    stage.codex.play(brief(), review(closed=["F1"] * len(undone)))
    done = project.relay()
    assert done.outcome == ("blocked", 3) and done.json["reason"] == "May I add numpy?"
    stage.claude.play(*writes(summary="Added sub.", fixed=["F1"] * len(undone)))
    resumed = project.ccb("resume", "--note", "Do without", "--json")
    assert resumed.outcome == ("accepted", 0) and resumed.json["summary"] == "Added sub."


def test_a_check_that_already_failed_is_told_to_both(project, stage):
    project.commit({"calc.py": "def add(a, b):\n    return 0\n"})
    stage.claude.play(*writes())
    stage.codex.play(brief(), review())

    assert project.relay("--apply").outcome == ("accepted", 0)
    assert all("already failed before" in script.requests[-1].text for script in (stage.claude, stage.codex))
    assert project.read("calc.py") == WITH_SUB


@pytest.mark.needs_sandbox
def test_checks_are_sandboxed_and_get_no_secrets(project, stage):
    os.environ["DEPLOY_TOKEN"] = "hunter2"
    stage.codex.play(brief(blocker="stop"))
    done = project.relay(check=f"sh -c 'env; touch {stage.home}/escaped'")
    [result] = done.json["baseline"]
    assert not result["passed"] and not (stage.home / "escaped").exists()
    assert "PATH=" in result["output"] and "DEPLOY_TOKEN" not in result["output"]


@pytest.mark.needs_sandbox
def test_agents_get_uncommitted_work_but_no_credentials(project, stage):
    project.commit({"deploy.pem": "TRACKED-SECRET"}).write({".env": "UNTRACKED-SECRET", "idea.txt": "UNSAVED"})
    stage.codex.play(RunCommand("cat idea.txt .env deploy.pem; git log -p"), brief(), review())
    stage.claude.play(*writes())

    done = project.relay(check="test ! -f deploy.pem")

    assert done.outcome == ("accepted", 0)
    assert "UNSAVED" in stage.codex.requests[1].text and "-SECRET" not in stage.codex.requests[1].text
    assert {each["path"] for each in done.json["skipped"]} == {".env", "deploy.pem"}
    assert [file["path"] for file in done.json["files"]] == ["calc.py"]


def test_a_markdown_task_keeps_its_criteria_as_written(project, stage):
    project.write({"task.md": "\ufeff# Sub\r\n\r\n## Acceptance criteria\r\n- [ ] `sub(3, 1)` is 2\r\n"})
    stage.claude.play(*writes())
    stage.codex.play(brief(["stated elsewhere"]), review(met=["C1", "C2"]))
    done = project.relay("--no-checks", task="task.md", check=None)
    assert [each["text"] for each in done.json["criteria"]] == ["`sub(3, 1)` is 2", "stated elsewhere"]
    assert done.outcome == ("accepted", 0) and "--no-checks" in project.ccb("show").out


def test_a_json_task_brings_references_checks_and_limits(project, stage):
    task = {"task": "Add sub", "references": ["spec.md"], "checks": [["true"]], "totalTimeoutMs": 5000}
    project.write({"task.json": json.dumps(task), "spec.md": "THE SPEC"})
    stage.codex.play(Say("never in time", delay=120))
    done = project.relay(task="task.json", check=None)
    assert done.outcome == ("exhausted", 1) and "THE SPEC" in stage.codex.requests[0].text


def test_the_schema_can_move_into_the_prompt(project, stage):
    project.write({"ccb.toml": "native_schema = false\n"})
    stage.claude.play(*writes())
    stage.codex.play(HttpError(502), brief(), Say(f"```json\n{json.dumps(review().fields)}\n```"))
    assert project.relay().outcome == ("accepted", 0)
    assert all(request.schema is None for request in [*stage.claude.requests, *stage.codex.requests])


@needs_posix
def test_ctrl_c_keeps_half_written_work_and_leaves_no_process(project, stage):
    stage.codex.play(brief())
    stage.claude.play(Write({"calc.py": WITH_SUB}), Say("never", delay=120))
    child = project.start("relay", "Add sub", "--check", CHECK, "--json")
    until(lambda: len(stage.claude.requests) == 2)
    family = psutil.Process(child.pid).children(recursive=True)

    child.send_signal(signal.SIGINT)
    done = finish(child)

    assert done.outcome == ("cancelled", 130)
    assert family and not any(process.is_running() for process in family)
    patch = next(done.dir.glob("round-1/author/unfinished/*/changes.patch"))
    assert "+def sub" in patch.read_text() and str(patch) in project.ccb("diff").err


@pytest.mark.parametrize(
    ("files", "arguments", "named"),
    [
        ({"package.json": '{"scripts": {"test": "x"}}'}, ["Do it"], 'checks = ["npm test"'),
        ({}, ["Do it", "--check", "no-such-program"], "`no-such-program` was not found"),
        ({}, ["Do it", "--check", "false | cat"], "without a shell"),
        ({}, ["Do it", "--check", "true", "--setup", "false"], "setup command `false` fails"),
        ({}, ["Do it", "--check", "true", "--setup", "python -m pip install -e ."], "into your own Python"),
        ({}, ["Do it", "--check", "true", "--ref", "gone.md"], "gone.md does not exist"),
        ({".env": "A=1"}, ["Do it", "--check", "true", "--ref", ".env"], "credential file"),
        ({}, ["gone.md", "--check", "true"], "gone.md does not exist"),
        ({}, [" ", "--check", "true"], "The task is empty"),
        ({"t.md": "é".encode("utf-16")}, ["t.md", "--check", "true"], "Save it as UTF-8"),
        ({"t.json": '{"task": "x", "maxRound": 2}'}, ["t.json"], "did you mean `maxRounds`"),
        ({"ccb.toml": "[codex]\nmodle = 'x'"}, ["Do it"], "did you mean `model`"),
        ({"ccb.toml": "rounds = "}, ["Do it"], "not valid TOML"),
    ],
)
def test_bad_input_is_one_line_and_costs_nothing(project, stage, files, arguments, named):
    before = project.write(files).fingerprint()
    done = project.ccb("relay", *arguments)
    assert done.code == 2 and named in done.err.splitlines()[-1] and "Traceback" not in done.err
    assert not stage.claude.requests and not stage.codex.requests
    assert project.fingerprint() == before and project.ccb("runs").out == "No runs yet.\n"


@needs_posix
@pytest.mark.parametrize("check", ["pytest", "npm test", "make test"])
def test_a_check_that_would_import_the_checkout_is_refused(project, stage, tmp_path, check):
    venv = tmp_path / "venv"
    (venv / "lib/python3.11/site-packages").mkdir(parents=True)
    (venv / "lib/python3.11/site-packages/__editable__.app.pth").write_text(f"{project.root}/src\n")
    (venv / "bin").mkdir()
    for name in ("pytest", "python3", "npm"):
        (venv / "bin" / name).write_text(f"#!{venv}/bin/python\n")
        (venv / "bin" / name).chmod(0o755)
    os.environ["PATH"] = f"{venv}/bin:{os.environ['PATH']}"
    done = project.write({"package.json": '{"scripts": {"test": "pytest"}}'}).relay(check=check)
    assert done.code == 2 and "would test your checkout" in done.err


@pytest.mark.needs_sandbox
def test_the_demo_goes_from_a_proof_to_a_branch_and_says_that_it_is_scripted(project, stage):
    done = project.ccb("demo")
    assert done.code == 0 and "SCRIPTED" in done.out and "F1 closed" in done.out
    assert "Reproduced" in done.out and "Notes" not in done.out and done.out.count("Add the export command") == 3
    assert not stage.codex.requests and not (stage.home / ".local").exists()


def test_a_check_typed_in_a_subfolder_runs_there(project, stage):
    project.commit({"pkg/calc.py": CALC, "pkg/tests/test_calc.py": project.read("tests/test_calc.py")})
    stage.claude.play(*writes({"pkg/calc.py": "def add(a, b):\n    return 0\n"}), report())
    stage.codex.play(brief(), review())
    done = project.relay("--rounds", "1", cwd="pkg")
    assert done.outcome == ("exhausted", 1) and done.json["baseline"][0]["passed"]
