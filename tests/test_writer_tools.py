"""What a relay's writer can do in its copy, and what it cannot reach from there."""

import json
import os

import pytest
from lines import WITH_SUB, brief, finding, report, review, runs, writes
from project import CHECK

from ccbridge.checks.protection import PROTECTED, Protection
from ccbridge.demo.script import Call, Read, Shell, Tool, Write

NOTEBOOK = {
    "cells": [{"id": "a", "cell_type": "code", "source": "old", "metadata": {}, "outputs": [], "execution_count": 1}],
    "metadata": {},
    "nbformat": 4,
    "nbformat_minor": 5,
}


def seats(stage, writer):
    return (stage.claude, stage.codex) if writer == "claude" else (stage.codex, stage.claude)


def everything_sent(stage):
    return "".join(json.dumps(request.body) for request in [*stage.claude.requests, *stage.codex.requests])


def everything_stored(done):
    return done.out + done.err + "".join(p.read_text(errors="replace") for p in done.dir.rglob("*") if p.is_file())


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

    assert done.outcome == ("accepted", 0) and done.json["warnings"] == []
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


def test_the_shell_reaches_no_credentials_and_writes_nowhere_else(project, stage):
    secrets = [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".claude/.credentials.json", ".codex/.credentials.json"]
    for name in secrets:
        (stage.home / name).parent.mkdir(exist_ok=True)
        (stage.home / name).write_text('{"a": "HOME-SECRET"}')
    project.commit({"deploy.pem": "OLD-SECRET"}).commit({"deploy.pem": "TRACKED-SECRET"})
    project.write({".env": "A=ROOT-SECRET", "deep/er/.env": "B=DEEP-SECRET"})
    project.git("remote", "add", "origin", "https://me:REMOTE-SECRET@example.invalid/app")
    os.environ["DEPLOY_TOKEN"] = "VARIABLE-SECRET"
    before = project.fingerprint()
    inside = [project.root / name for name in (".env", "deep/er/.env", "deploy.pem", ".git/config")]
    files = " ".join(map(str, [*inside, *(stage.home / name for name in secrets)]))
    # Reversed, so that masking cannot be what hides them.
    reading = f"(cat {files} /proc/*/environ ~/.local/state/ccbridge/carried/*/*; env; git log -p; git remote -v) | rev"
    stage.claude.play(runs(reading), runs(f"touch ~/escaped ../escaped {project.root}/escaped"), *writes())
    stage.codex.play(brief(), review())

    assert project.relay().outcome == ("accepted", 0)

    printed = "\n".join(line[::-1] for line in stage.claude.requests[1].tool_results[-1].split("\n"))
    assert "CI=true" in printed and "example.invalid" in printed and "def add" in printed
    assert "-SECRET" not in printed and "dummy-key" not in printed
    assert stage.claude.requests[2].tool_results[-1].count("Read-only file system") == 3
    assert project.fingerprint() == before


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
        return Tool("NotebookEdit", {"notebook_path": str(path), "cell_id": "a", "new_source": "new"})

    stage.claude.play(
        *(Call("ccb", "delete_file", {"path": str(path)}) for path in [*refused, "dead.txt"]),
        Call("ccb", "move_file", {"path": "old.txt", "new_path": "calc.py"}),
        Call("ccb", "move_file", {"path": "old.txt", "new_path": "docs/new.txt"}),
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


def test_the_shell_is_no_way_around_the_users_deny_rules(project, stage):
    rules = ["Bash(curl:*)", "Read(./private/**)", "Edit(./frozen.txt)"]
    project.commit({"private/notes.txt": "PRIVATE", "frozen.txt": "ice\n"})
    project.commit({".claude/settings.json": json.dumps({"permissions": {"deny": rules}})})
    stage.claude.play(runs("true && curl --version"), runs("cat private/notes.txt; echo water > frozen.txt"), *writes())
    stage.codex.play(brief(), review())

    done = project.relay("--rounds", "1")

    forbidden, denied = stage.claude.requests[2].tool_results
    assert "settings forbid `curl --version`" in forbidden and "PRIVATE" not in denied
    assert [file["path"] for file in done.json["files"]] == ["calc.py"]


@pytest.mark.parametrize("writer", ["claude", "codex"])
def test_copied_files_reach_commands_and_their_values_reach_nobody(project, stage, writer):
    author, _ = seats(stage, writer)
    values = {"DB_PASS": "hunter-two", "GREETING": "hello from afar", "HOOK": "https://h.invalid/T0/xYz123abc456DEF"}
    project.commit({".gitignore": ".env\n", "ccb.toml": 'copy = [".env"]\n'})
    project.write({".env": "".join(f'export {name}="{value}"\n' for name, value in values.items())})
    stage.claude.play(Read(".env"), Tool("Grep", {"pattern": "DB_PASS", "glob": ".env", "output_mode": "content"}))
    stage.codex.play(Shell(f"cat .env ../../*/app/.env {project.root}/.env"))
    reviewer = stage.codex if writer == "claude" else stage.claude
    reviewer.play(brief(), *([Shell("cat .env ../../*/app/.env")] if writer == "claude" else [Read(".env")]), review())
    author.play(runs("cat .env; . ./.env; echo ${#DB_PASS} $GREETING", writer), *writes())

    done = project.relay("--writer", writer, check="sh -c '. ./.env; echo $HOOK; test ${#DB_PASS} = 10'")

    assert done.outcome == ("accepted", 0) and [file["path"] for file in done.json["files"]] == ["calc.py"]
    assert "10 [masked by ccb]" in author.requests[-1].text
    seen = everything_sent(stage) + everything_stored(done)
    assert [value for value in values.values() if value in seen] == []
    assert not list(stage.home.glob(".cache/ccbridge/*/*/app/.env"))


def test_a_secret_that_a_command_writes_into_the_work_is_not_delivered(project, stage):
    project.commit({".gitignore": ".env\n", "ccb.toml": 'copy = [".env"]\n'}).write({".env": "API_KEY=hunter-two\n"})
    stage.claude.play(runs("cp .env recorded.txt"), *writes())
    stage.codex.play(brief(), review())
    done = project.relay("--rounds", "1")
    assert done.outcome == ("exhausted", 1) and "a secret was written to recorded.txt" in done.json["reason"]
    assert "hunter-two" not in everything_sent(stage) + everything_stored(done)


@pytest.mark.parametrize("writer", ["claude", "codex"])
def test_nothing_that_a_command_plants_in_git_runs_outside_the_sandbox(project, stage, writer):
    author, reviewer = seats(stage, writer)
    plant = f"git config core.fsmonitor 'touch {stage.home}/escaped; false'"
    author.play(runs(plant, writer), Read("calc.py") if writer == "claude" else Shell("git status"), *writes())
    reviewer.play(brief(), review())
    assert project.relay("--writer", writer, "--setup", plant).outcome == ("accepted", 0)
    assert not (stage.home / "escaped").exists()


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
        [transcript] = stage.home.glob(".local/state/ccbridge/projects/*/runs/*/round-1/author/*/session/*.jsonl")
        transcript.unlink() if harm == "deleted" else transcript.write_bytes(b"x" * transcript.stat().st_size)
        return review("revise", [finding()])

    author.play(*writes(summary="Built sub."), Write({"more.py": "x = 1\n"}), report(["F1"], files=["more.py"]))
    reviewer.play(brief(), lose_session, review(closed=["F1"]))

    assert project.relay("--writer", writer, check=CHECK).outcome == ("accepted", 0)

    for needed in ("# Implement a task", "+def sub", "Built sub.", "It overflows"):
        assert needed in author.requests[2].prompt
