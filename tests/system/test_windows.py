"""Whole commands that meet what only Windows does: locked files, code pages, batch files, no signals."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from lines import WITH_SUB, brief, review, review_fields, writes
from portable import WINDOWS
from project import CHECK, until

from ccbridge.agents.installed import private_folder
from ccbridge.demo.script import Reply, Say
from ccbridge.demo.stage import real_cli
from ccbridge.runs.state import State
from ccbridge.runs.store import RunFolder

pytestmark = pytest.mark.skipif(not WINDOWS, reason="test_systems.py has what other systems can show of this")


def test_an_editable_install_outside_a_venv_is_refused_and_leaves_no_run(project, tmp_path):
    python = tmp_path / "Python311"
    (python / "Lib/site-packages").mkdir(parents=True)
    (python / "Lib/site-packages/app.pth").write_text(project.root.as_posix().upper(), encoding="utf-8")
    (python / "Scripts").mkdir()
    for program in ("python.exe", "Scripts/pytest.exe"):
        shutil.copy(sys.executable, python / program)
    os.environ["PATH"] = f"{python / 'Scripts'};{os.environ['PATH']}"
    done = project.relay(check="pytest")
    assert done.code == 2 and "would test your checkout" in done.err
    assert project.ccb("runs").out == "No runs yet.\n"


def test_a_review_goes_through_npms_shim_and_a_key_helper_and_prints_any_character(project, stage):
    shutil.copy(real_cli("claude"), stage.bin / "native.exe")
    (stage.bin / "claude.cmd").write_text('@ECHO off\nSET dp0=%~dp0\n"%dp0%\\native.exe"   %*\n', encoding="utf-8")
    del os.environ["ANTHROPIC_API_KEY"]
    (stage.home / ".claude").mkdir(exist_ok=True)
    (stage.home / ".claude/settings.json").write_text(json.dumps({"apiKeyHelper": "type key.local"}), encoding="utf-8")
    stage.claude.play(Reply(review_fields(met=()) | {"result": "Fine ✓"}))
    done = project.write({"calc.py": WITH_SUB, "key.local": "from-the-checkout"}).ccb("review", "--reviewer", "claude")
    assert done.code == 0 and "Fine ✓" in done.out, done
    assert stage.claude.requests[0].headers["x-api-key"] == "from-the-checkout"


def test_a_check_may_start_with_a_variable(project, stage):
    stage.claude.play(*writes())
    stage.codex.play(brief(), review())
    check = """MARK=1 python -c 'import os; assert os.environ["MARK"]'"""
    assert project.relay("--check", check, check=CHECK).outcome == ("accepted", 0)


def test_a_cancelled_run_leaves_no_carried_settings(project, stage):
    stage.claude.play(Say("never", delay=120))
    project.ccb("ask", "Why?", "--to", "claude", "--background")
    until(lambda: stage.claude.requests)
    assert list(private_folder().iterdir())
    assert project.ccb("cancel", "--json").outcome == ("cancelled", 0)
    assert not list(private_folder().iterdir())


def test_a_state_is_saved_while_it_is_being_read(tmp_path):
    folder, state = RunFolder(tmp_path), State(run="a", workflow="ask", title="Why?", created=0)
    folder.save(state)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(lambda: [folder.state() for _ in range(300)])
        while not reading.done():
            folder.save(state)
    assert reading.result()[-1].title == "Why?"


def test_the_demo_goes_on_without_a_sandbox(project, stage):
    (stage.bin / "codex.exe").unlink()  # which pretends to have one
    done = project.ccb("demo")
    assert done.code == 0 and "goes on without it" in done.out and "F1 closed" in done.out
