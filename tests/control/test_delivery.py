"""What ccb tells the user to type works, and what cannot be delivered is said before more is spent."""

import ast
import os
import re
import shlex
from contextlib import chdir
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from lines import WITH_SUB, brief, finding, report, runs, writes
from portable import needs_sh
from project import Project
from test_apply import cut_off, patch_for
from test_repo import worktree_of

import ccbridge
from ccbridge.cli import starting
from ccbridge.cli.main import ccb
from ccbridge.config import Settings
from ccbridge.control.worker import preflight
from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.repo.targets import Target
from ccbridge.report.describing import next_commands
from ccbridge.runs.store import DRAFT, PATCH, create_run
from ccbridge.workflows.registry import state_of, workflow_named
from ccbridge.workflows.relay.records import FileChange, RelaySpec

STOPS = [None, "failed", "paused", "cancelled", "blocked", "exhausted"]
ENDINGS = {
    "relay": [*STOPS, "accepted", "stalled"],
    "codify": [*STOPS, "accepted", "stalled"],
    "plan": [*STOPS, "accepted", "stalled"],
    "debate": [*STOPS, "agreed", "stalled"],
    "review": [*STOPS, "accepted", "revise", "empty"],
    "ask": [*STOPS, "answered"],
    "reply": [*STOPS, "answered"],
}


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample().commit({"second.py": "2\n"})


def invoke(app, *arguments):
    with chdir(app.root):
        return CliRunner().invoke(ccb, arguments, catch_exceptions=False)


def stored_run(worktree, workflow, outcome, patch):
    repo, files = worktree.repo, {DRAFT: "A plan\n"} if workflow == "plan" else {PATCH: patch.read_text()}
    settings = Settings(rounds=2, plan_rounds=2, debate_rounds=2)
    fields = {"checkout": str(repo.root), "settings": settings, "base": worktree.base, "reviewers": ["codex"]}
    if workflow == "review":
        fields["target"] = Target(old=worktree.base.tree, description="the branch", key="branch main")
    spec = workflow_named(workflow).spec(workflow=workflow, task="x", **fields)
    folder = create_run(repo, spec, "x", files)
    state = state_of(folder)
    state.outcome, state.rounds, state.key = outcome and Outcome(outcome), 2, "branch main"
    if spec.writes_code:
        state.files = [FileChange(path="calc.py", status="modified", added=1, removed=0)]
    if outcome == "revise":
        state.findings = [Entry(**finding(), id="F1", status="open", raised_by=["codex"], round=1)]
    if outcome == "exhausted" and workflow in ("review", "ask", "reply"):
        state.limit_flag = "--max-tokens 10"
    folder.save(state)
    return folder


class Started(BaseException):
    """The command was accepted, and an agent would be called next."""


@pytest.mark.parametrize("workflow", ENDINGS)
def test_every_next_command_works(app, monkeypatch, workflow):
    def start(*arguments, **options):
        raise Started

    monkeypatch.setattr(starting, "preflight", lambda *arguments: {})
    monkeypatch.setattr(starting, "launch", start)
    monkeypatch.setattr(starting, "resume_work", start)
    app.commit({"ccb.toml": 'checks = ["true"]\n'})
    worktree = worktree_of(app)
    patch = patch_for(worktree, {"calc.py": WITH_SUB})
    for outcome in ENDINGS[workflow]:
        for command in next_commands(state_of(stored_run(worktree, workflow, outcome, patch))):
            try:
                done = invoke(app, *shlex.split(command.replace("COMMAND", "true"), comments=True)[1:])
            except Started:
                continue
            assert done.exit_code == 0, (outcome, command, done.output)


def suggested_in_messages():
    for file in Path(ccbridge.__file__).parent.rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(source)) if "`ccb " in source else ():
            for part in node.args if isinstance(node, ast.Call) else ():
                pieces = part.values if isinstance(part, ast.JoinedStr) else [part]
                text = "".join(str(each.value) if isinstance(each, ast.Constant) else "claude" for each in pieces)
                yield from re.findall(r"`ccb ([^`]+)`", text)


def test_every_command_in_a_message_parses():
    lines = set(suggested_in_messages())
    assert len(lines) > 15
    for line in lines:
        command, context, words = ccb, click.Context(ccb), shlex.split(line.removesuffix(" --help"))
        while isinstance(command, click.Group) and words:
            command = command.get_command(context, words.pop(0))
        assert command.make_context("suggested", words), line


def test_the_remedy_for_a_damaged_run_removes_that_run(app):
    worktree = worktree_of(app)
    patch = patch_for(worktree, {"calc.py": WITH_SUB})
    older, newer = (stored_run(worktree, "relay", "accepted", patch) for _ in range(2))
    (older.path / "state.json").write_text("{")
    [command] = re.findall(r"`ccb (.*)`", invoke(app, "show", older.id).output)
    assert invoke(app, *command.split()).exit_code == 0
    assert (older.path.exists(), newer.path.exists()) == (False, True)


@pytest.mark.parametrize("command", ["runs", "apply"])
def test_the_next_command_finishes_an_apply_that_was_cut_off(app, monkeypatch, command):
    worktree = worktree_of(app)
    patch = patch_for(worktree, {"calc.py": WITH_SUB, "new.py": "new\n"})
    folder = stored_run(worktree, "relay", "accepted", patch)
    assert cut_off(app, patch, worktree.base.tree, monkeypatch, 3, folder.id)
    assert invoke(app, command).exit_code == 0
    assert app.git("status", "--short").split() == ["M", "calc.py", "??", "new.py"]
    assert folder.state().applied


@pytest.mark.parametrize("flags", [["--format", "sarif"], ["--fail-on", "high"]])
def test_a_background_run_refuses_what_it_cannot_honour(app, flags):
    done = invoke(app, "review", "--background", *flags)
    assert done.exit_code == 2
    assert flags[0] in done.output


def test_apply_to_a_read_only_checkout_is_refused_before_any_turn(app, monkeypatch):
    worktree = worktree_of(app)
    spec = stored_run(worktree, "relay", None, patch_for(worktree, {"calc.py": WITH_SUB})).spec_as(RelaySpec)
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and os.path.exists(path))  # root may write
    with pytest.raises(UsageError, match="--apply cannot write"):
        preflight(Repo(app.root), spec.changed(apply=True))


def test_runs_that_cannot_be_followed_to_a_new_folder_are_pointed_out(app):
    folder = stored_run(worktree_of(app), "plan", None, None)
    (folder.path.parents[1] / "checkout.json").unlink()  # as release 0.1 left it
    moved = Project(app.root.rename(app.root.with_name("moved")))
    assert f"runs from {app.root}" in invoke(moved, "runs").output


@needs_sh
def test_a_failing_setup_is_told_and_a_huge_file_stops_the_run_with_the_rest_kept(project, stage):
    stage.codex.play(brief())
    breaks = writes({"calc.py": WITH_SUB, "broken": "no such package"})
    stage.claude.play(*breaks, runs("truncate -s 600M dump.sql"), report())

    done = project.relay("--setup", "sh -c '! cat broken'")

    assert done.outcome == ("blocked", 3)
    assert "dump.sql" in done.json["reason"]
    assert [file["path"] for file in done.json["files"]] == ["broken", "calc.py"]
    assert "no such package" in stage.claude.requests[-1].text.partition("Setup fails in your copy")[2]
    assert any("failed in the writer's copy" in warning for warning in done.json["warnings"])
