"""What a relay's writer can do in its copy, and what it keeps from turn to turn."""

import json
import shlex

import pytest
from lines import WITH_SUB, brief, finding, report, review, runs, seats, writes
from project import CHECK, finish, until
from steps import McpCall, NativeCall

from ccbridge.checks.protection import PROTECTED, Protection
from ccbridge.demo.script import Read, Say, Write
from ccbridge.places import state_home

pytestmark = pytest.mark.needs_sandbox

NOTEBOOK = {
    "cells": [{"id": "a", "cell_type": "code", "source": "old", "metadata": {}, "outputs": [], "execution_count": 1}],
    "metadata": {},
    "nbformat": 4,
    "nbformat_minor": 5,
}


@pytest.mark.parametrize("writer", ["claude", "codex"])
def test_what_a_writers_commands_change_is_delivered_in_one_turn(project, stage, writer):
    author, reviewer = seats(stage, writer)
    project.commit({"old.txt": "moved\n", "dead.txt": "gone\n", "package.json": "{}\n", "yarn.lock": "1\n"})
    command = "git mv old.txt new.txt && rm dead.txt && echo 2 | tee yarn.lock package.json && sh tool.local"
    author.play(runs(command, writer), report(files=["new.txt", "dead.txt", "package.json"]))
    reviewer.play(brief(), review())

    done = project.relay(
        "--writer", writer, "--allow", "package.json", "--setup", "sh -c 'echo echo READY >tool.local'"
    )

    assert done.outcome == ("accepted", 0)
    assert [each for each in done.json["warnings"] if "show nothing" not in each] == []
    assert "READY" in author.requests[1].tool_results[-1] and "[exit 0 in" in author.requests[1].tool_results[-1]
    changes = {file["path"]: file["status"] for file in done.json["files"]}
    assert changes == {"dead.txt": "deleted", "new.txt": "renamed", "package.json": "modified", "yarn.lock": "modified"}


def test_a_command_cannot_change_a_protected_file(project, stage):
    project.commit({"package.json": "{}\n", "yarn.lock": "1\n"})
    stage.claude.play(runs("echo 2 > yarn.lock"), *writes())
    stage.codex.play(brief(), review(closed=["F1"]))
    done = project.relay("--rounds", "1")
    assert done.outcome == ("exhausted", 1) and [each["file"] for each in done.json["findings"]] == ["yarn.lock"]
    assert [file["path"] for file in done.json["files"]] == ["calc.py"]


@pytest.mark.parametrize(
    ("allowed", "path", "is_protected"),
    [
        ("/Cargo.toml", "Cargo.lock", False),
        ("/packages/a/package.json", "pnpm-lock.yaml", False),
        ("/packages/a/package.json", "package.json", True),
        ("/packages/a/package.json", "other/pnpm-lock.yaml", True),
        ("/pyproject.toml", "pnpm-lock.yaml", True),
        ("/pyproject.toml", "sub/uv.lock", True),
    ],
)
def test_allowing_a_manifest_allows_its_lock_file(allowed, path, is_protected):
    assert (path in Protection(PROTECTED, [allowed], lambda: ["packages/a/package.json"])) is is_protected


def test_a_command_has_a_deadline_and_its_output_a_cap(project, stage):
    project.write({"ccb.toml": "check_minutes = 0.05\n"})
    stage.claude.play(runs("seq 900000; sleep 600"), *writes())
    stage.codex.play(brief(), review())
    assert project.relay("--no-checks", check=None).outcome == ("accepted", 0)
    [result] = stage.claude.requests[1].tool_results
    assert len(result) < 17_000 and "900000\n[timed out after" in result


@pytest.mark.parametrize("setting", ["shell = false", "sandbox = false"])
def test_without_a_shell_the_writer_deletes_renames_and_edits_notebooks(project, stage, setting):
    project.commit({"old.txt": "moved\n", "dead.txt": "gone\n", "n.ipynb": json.dumps(NOTEBOOK), "ccb.toml": setting})
    refused = [project.root / "calc.py", "../copy.json", ".git/config", "."]

    def edit_cell(request):
        path = next(stage.home.glob(".cache/ccbridge/*/1/app/n.ipynb"))
        return NativeCall("NotebookEdit", {"notebook_path": str(path), "cell_id": "a", "new_source": "new"})

    stage.claude.play(
        *(McpCall("ccb", "delete_file", {"path": str(path)}) for path in [*refused, "dead.txt"]),
        McpCall("ccb", "move_file", {"path": "old.txt", "new_path": "calc.py"}),
        McpCall("ccb", "move_file", {"path": "old.txt", "new_path": "docs/new.txt"}),
        Read("n.ipynb"),
        edit_cell,
        report(files=["dead.txt", "docs/new.txt", "n.ipynb"]),
    )
    stage.codex.play(brief(), review())

    assert project.relay("--apply").outcome == ("accepted", 0)

    offered = {tool["name"] for tool in stage.claude.requests[0].body["tools"]}
    assert "mcp__ccb__move_file" in offered and offered.isdisjoint({"mcp__ccb__run", "Bash"})
    assert project.git("status", "--short").split() == ["D", "dead.txt", "M", "n.ipynb", "D", "old.txt", "??", "docs/"]
    assert "new" in json.loads(project.read("n.ipynb"))["cells"][0]["source"]


@pytest.mark.parametrize("writer", ["claude", "codex"])
def test_a_writer_keeps_its_session_and_leaves_none_behind(project, stage, writer):
    author, reviewer = seats(stage, writer)
    author.play(*writes(summary="Built sub."), *writes({"calc.py": WITH_SUB + "# ok\n"}, fixed=["F1"], summary="Typo."))
    reviewer.play(brief(), review("revise", [finding()]), review(closed=["F1"]))

    done = project.relay("--writer", writer)

    assert done.outcome == ("accepted", 0) and done.json["summary"] == "Built sub. Typo."
    second = author.requests[2]
    assert second.text.count("# Implement a task") == 1 and "# Implement a task" not in second.prompt
    assert "It overflows" in second.prompt and "Built sub." in json.dumps(second.body)
    assert "# Scope a task" not in reviewer.requests[1].text and "I say revise" not in reviewer.requests[2].text
    assert not [*stage.home.glob(".claude/projects/**/*.jsonl"), *stage.home.glob(".codex/sessions/**/*.jsonl")]
    first, later = (json.loads(path.read_text())["usage"] for path in sorted(done.dir.glob("*/author/*/manifest.json")))
    assert (
        later == pytest.approx(first) and done.json["usage"][writer]["output_tokens"] == 2 * first["output_tokens"] > 0
    )


@pytest.mark.parametrize(("writer", "harm"), [("claude", "deleted"), ("claude", "garbled"), ("codex", "garbled")])
def test_without_its_session_a_writer_gets_the_diff_and_the_summaries(project, stage, writer, harm):
    author, reviewer = seats(stage, writer)

    def lose_session(request):
        [transcript] = state_home().glob("projects/*/runs/*/round-1/author/*/session/*.jsonl")
        transcript.unlink() if harm == "deleted" else transcript.write_bytes(b"x" * transcript.stat().st_size)
        return review("revise", [finding()])

    author.play(*writes(summary="Built sub."), Write({"more.py": "x = 1\n"}), report(["F1"], files=["more.py"]))
    reviewer.play(brief(), lose_session, review(closed=["F1"]))

    assert project.relay("--writer", writer, check=CHECK).outcome == ("accepted", 0)

    for needed in ("# Implement a task", "+def sub", "Built sub.", "It overflows"):
        assert needed in author.requests[2].prompt


def test_the_next_relay_keeps_its_session_and_unfinished_work_over_a_resume(project, stage):
    stage.claude.play(*writes(), report(blocker="A or B?", files=[]))
    stage.codex.play(brief(), review(), brief(), review())
    assert [project.relay().outcome for _ in range(2)] == [("accepted", 0), ("blocked", 3)]
    stage.claude.play(Write({"half.py": "begun\n"}), Say("never", delay=600), *writes())
    worker = project.start("resume", "--note", "B")
    until(lambda: len(stage.claude.requests) == 5)
    worker.kill()
    finish(worker)

    done = project.ccb("resume", "--json")

    assert done.outcome == ("accepted", 0) and "# Implement a task" not in stage.claude.requests[3].prompt
    assert "+begun" in next(done.dir.glob("round-2/author/unfinished/*/changes.patch")).read_text()


def test_work_left_in_a_stash_is_kept(project, stage):
    stage.claude.play(Write({"new.py": "begun\n"}), runs("git stash -u"), report(blocker="What now?", files=[]))
    stage.codex.play(brief())
    [warning] = project.relay().json["warnings"]
    assert "+begun" in project.git(*shlex.split(warning.partition("with: git ")[2]))


def test_work_beside_what_the_checks_make_is_delivered(project, stage):
    stage.claude.play(runs("echo guide > docs/guide.md"), report(files=["docs/"]))
    stage.codex.play(brief(), review())
    done = project.relay(check="sh -c 'mkdir -p docs/api; cd docs/api; seq 200 | xargs touch'")
    assert done.outcome == ("accepted", 0) and [file["path"] for file in done.json["files"]] == ["docs/guide.md"]
