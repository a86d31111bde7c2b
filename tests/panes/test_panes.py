"""`ccb start`, `stop` and `restart`, with both real terminal UIs."""

import os
import shutil
import subprocess

import psutil
import pytest
from portable import needs_posix, require_tmux
from project import Project, until
from steps import McpCall, NativeCall, RunCommand
from terminals import ESCALATED, FETCH, Pane, heard, onboard, send, started

from ccbridge.core.errors import UsageError
from ccbridge.demo.script import Say
from ccbridge.live.codex_server import codex_server
from ccbridge.live.mailbox import Mailbox
from ccbridge.panes.session import PaneSession
from ccbridge.transcripts.conversation import conversation


def servers(project):
    """The command lines of everything that runs in the project."""
    found = psutil.process_iter(["cwd", "cmdline"])
    return [" ".join(each.info["cmdline"] or []) for each in found if each.info["cwd"] == str(project.root)]


def test_a_message_goes_there_and_back_and_drafts_and_dialogs_survive(project, stage):
    onboard(stage, project.root)
    with started(project, "--codex-args", "-a on-request") as (claude, codex):
        stage.claude.play(McpCall("ccb", "reply", {"text": "ping-1"}), Say("Sent."), FETCH, Say("Claude is done."))
        stage.codex.play(FETCH, McpCall("ccb", "send_message", {"text": "pong-1"}), Say("Codex is done."))
        claude.submit("say hello to Codex")
        heard(stage.codex, "ping-1")
        heard(stage.claude, "pong-1")
        claude.shows("Claude is done.")
        codex.shows("Codex is done.")
        Pane(claude.session, "watch").shows("Codex → Claude\n  │ pong-1")
        assert claude.session.mux("display-message", "-p", "#{pane_id}").strip() == "%0"

        stage.codex.play(Say("An answer to a result."))
        with codex_server(codex_socket(stage)) as ask:
            (thread,) = ask("thread/list")["data"]
            until(lambda: ask("thread/read", threadId=thread["id"])["thread"]["status"]["type"] == "idle")
            ask("turn/start", threadId=thread["id"], input=[], toolOutput={"name": "run", "output": "A result"})
        comes_along("codex", stage.home / ".codex/sessions", "An answer to a result.")
        comes_along("claude", stage.home / ".claude/projects", "Claude is done.")

        sides = [(claude, stage.claude), (codex, stage.codex)]
        for pane, model in sides:
            pane.type("my half-typed draft")
            model.play(FETCH, Say("Read the second."))
            send(project, pane.side, "second-message")
        for pane, model in sides:
            assert "half-typed" not in heard(model, "second-message").text
            pane.shows("Read the second.")
            pane.shows("my half-typed draft")

        stage.claude.play(RunCommand("touch by-claude"))
        stage.codex.play(NativeCall("exec_command", ESCALATED))
        for pane, _ in sides:
            pane.press("Enter")
        for pane, model in sides:
            pane.shows("1. Yes")
            model.default = lambda request: Say("Read the third.") if "third-message" in request.text else FETCH
            send(project, pane.side, "third-message")
        until(lambda: queued_for_claude(stage) and queued_for_codex(stage))
        for pane, model in sides:
            assert "1. Yes" in pane.screen()
            assert not (project.root / f"by-{pane.side}").exists()
            pane.press("Enter")
            heard(model, "third-message")
            assert (project.root / f"by-{pane.side}").exists()

        assert project.ccb("stop").code == 0
        assert servers(project) == []


def queued_for_claude(stage):
    transcripts = (stage.home / ".claude/projects").rglob("*.jsonl")
    return any("[ccb notice 3]" in transcript.read_text(errors="replace") for transcript in transcripts)


def comes_along(side, folder, reply):
    (transcript,) = folder.rglob("*.jsonl")
    woken = f"Wake-up: not from the user\n{side.title()}: {reply}\n"
    until(lambda: conversation(side, transcript, requirements_only=False).endswith(woken), 15)


def codex_socket(stage):
    (socket,) = (stage.folder / "tmp").glob("ccb-*/codex")
    return str(socket)


def queued_for_codex(stage):
    with codex_server(codex_socket(stage)) as ask:
        (thread,) = ask("thread/list")["data"]
        return ask("thread/queue/list", threadId=thread["id"])["data"]


def test_only_the_watched_thread_of_the_chosen_slot_is_woken(project, stage):
    onboard(stage, project.root)
    assert project.ccb("init").code == project.ccb("statusline").code == 0
    with started(project, "--slot", "two") as (claude, codex):
        until(lambda: sum("mcp --as" in line for line in servers(project)) >= 2)
        claude.shows("Ctx: --")
        for slot in ("default", "default", "two"):
            with Mailbox(project.root, slot) as box:
                box.set_option("held", True)  # so that only the status line's own clock can show them
                box.send("user", "claude", "Unread")
        codex.submit("the old conversation")
        codex.shows("Nothing more to do.")
        codex.shows("Worked for")
        codex.submit("/new")
        until(lambda: "Nothing more to do." not in codex.screen(), 20)
        claude.shows("Ctx: -- | 1 unread\n")
        with Mailbox(project.root) as box:
            box.set_option("held", False)
        stage.codex.play(McpCall("ccb-two", "check_messages"), Say("Read it here."))
        send(project, "codex", "after-new", "--slot", "two")
        heard(stage.codex, "after-new")
        codex.shows("Read it here.")
        assert not any("the old conversation" in request.text for request in stage.codex.requests[1:])
        assert not any("--slot default" in line for line in servers(project))

        codex.shows("Worked for")
        codex.submit("/quit")
        until(lambda: not any("app-server" in line or "--as codex" in line for line in servers(project)), 20)
        claude.ready()


@pytest.fixture
def stand_ins(stage):
    """Agents that only show their arguments."""
    require_tmux()
    for side in ("claude", "codex"):
        (stage.bin / side).write_text(f'#!/bin/sh\necho "{side} got $*"\nexec sleep 600\n')


def test_sessions_of_the_same_name_never_affect_each_other(project, stand_ins):
    other = Project(project.root.with_name("app2")).with_sample()
    mine, theirs = PaneSession(project.root, "bridge"), PaneSession(other.root, "bridge")
    subprocess.run(["tmux", "new-session", "-d", "-s", "bridge", "sleep 600"], check=True)
    try:
        assert project.ccb("start", "--claude-args", "--model 'a b;'").code == other.ccb("start").code == 0
        first, untouched = mine.pane_pids(), theirs.pane_pids()
        assert "already runs" in project.ccb("start").out
        assert "other options" in project.ccb("start", "--slot", "two").err
        assert project.ccb("restart").code == 0
        Pane(mine, "claude").shows("claude got --model a b;")
        assert set(first).isdisjoint(mine.pane_pids())
        assert "Stopped" in project.ccb("stop").out
        assert servers(project) == []
        assert theirs.pane_pids() == untouched != []
        assert subprocess.run(["tmux", "has-session", "-t", "=bridge"]).returncode == 0
    finally:
        mine.stop()
        theirs.stop()
        subprocess.run(["tmux", "kill-session", "-t", "=bridge"], check=True)


def test_a_slot_names_its_session_and_the_watch_does_not_keep_that_alive(project, stand_ins):
    usual, other = PaneSession(project.root, "bridge"), PaneSession(project.root, "other")
    try:
        assert project.ccb("start").code == project.ccb("start", "other", "--slot", "two").code == 0
        untouched = usual.pane_pids()
        assert "`other` has started" in project.ccb("restart", "--slot", "two").out
        assert project.ccb("stop", "--slot", "two").out == "Stopped `other`.\n"
        assert "Nothing runs on the slot" in project.ccb("stop", "--slot", "two").out
        assert (usual.pane_pids(), other.pane_pids()) == (untouched, [])
        Pane(usual, "watch").shows("Watching the slot `default`")
        usual.mux("kill-pane", "-t", "%0", ";", "kill-pane", "-t", "%1")
        until(lambda: not usual.pane_pids(), 15)
    finally:
        usual.stop()
        other.stop()


@needs_posix
def test_without_a_multiplexer_the_two_commands_are_printed(project, stage):
    (stage.bin / "git").symlink_to(shutil.which("git"))
    done = project.ccb("start", "--codex-args", "-m small", env={**os.environ, "PATH": str(stage.bin)})
    assert (done.code, done.out.splitlines()[-2:]) == (0, ["  claude", "  codex -m small"])


@pytest.mark.parametrize("arguments", [["a:b"], ["--claude-args", "'open"], ["--slot", "../x"]])
def test_bad_input_starts_nothing(project, arguments):
    done = project.ccb("start", *arguments)
    assert done.code == UsageError.exit_code
    assert servers(project) == []
