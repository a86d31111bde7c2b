"""Waking agents that the user opened by hand, and the methods that are not native."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from portable import needs_posix
from project import until
from steps import NativeCall, RunCommand
from terminals import ESCALATED, FETCH, MANUAL, heard, onboard, opened_by_hand, send

from ccbridge.config import LiveSettings
from ccbridge.core.errors import CcbError
from ccbridge.demo.script import Say
from ccbridge.live.wake.choosing import choose_waker
from ccbridge.live.wake.codex import ServerQueue
from ccbridge.live.wake.keys import Screen
from ccbridge.live.wake.waker import loopback_target


def test_terminals_opened_by_hand_are_woken_and_keep_their_drafts(project, stage):
    onboard(stage, project.root)
    assert project.ccb("init").code == 0
    with opened_by_hand(project, f"claude {MANUAL}", "codex 'a first turn'") as (claude, codex):
        codex.shows("Nothing more to do.")
        for pane, model in (codex, stage.codex), (claude, stage.claude):
            pane.ready().type("a draft")
            model.play(FETCH, Say("Read it."))
            send(project, pane.side, "hello-by-hand")
        for pane, model in (codex, stage.codex), (claude, stage.claude):
            assert "a draft" not in heard(model, "hello-by-hand").text
            pane.shows("a draft")


@needs_posix
def test_on_the_shared_server_a_thread_that_was_quit_is_not_woken(project, stage):
    other = project.root.with_name("app2")
    other.mkdir()
    onboard(stage, project.root, other)
    assert project.ccb("init").code == 0
    socket = stage.home / ".codex/app-server-control/app-server-control.sock"
    waker = ServerQueue(str(socket), project.root, private=False)
    with subprocess.Popen(["codex", "app-server", "--listen", "unix://"], cwd=stage.home) as server:
        try:
            until(socket.exists)
            with opened_by_hand(project, f"cd {other} && codex", "codex") as (elsewhere, codex):
                elsewhere.shows("Ask Codex")
                stage.codex.play(FETCH, Say("Read it."))
                codex.ready()
                send(project, "codex", "hello-shared")
                codex.shows("Read it.")
                codex.shows("Worked for")
                codex.submit("/quit")
                until(lambda: len(codex.session.pane_pids()) == 1)
                assert waker.wake("a notice") is False
                assert len(stage.codex.requests) == 2
        finally:
            server.terminate()


def test_keys_are_typed_only_into_an_idle_and_empty_prompt(project, stage):
    onboard(stage, project.root)
    project.write({"ccb.toml": '[live]\nclaude_wake = "mux_send_keys"\ncodex_wake = "mux_send_keys"\n'})
    assert project.ccb("init").code == 0
    stage.claude.play(RunCommand("touch by-claude"))
    stage.codex.play(NativeCall("exec_command", ESCALATED))
    with opened_by_hand(project, f"claude {MANUAL}", "codex -a on-request") as (claude, codex):
        sides = [(claude, stage.claude), (codex, stage.codex)]
        for pane, _ in sides:
            pane.ready().type("a draft")
            send(project, pane.side, "typed-for")
            assert prompt_of(pane) == "adraft"
            pane.press("Enter")
        for pane, model in sides:
            pane.shows("1. Yes")
            assert prompt_of(pane) is None
            assert model.requests[0].prompt.endswith("a draft")
            model.default = lambda request: FETCH if "typed-for" not in request.text else Say("Read it.")
            pane.press("Escape")
        for _, model in sides:
            assert "check_messages" in heard(model, "typed-for").prompt
        # The answer shows before the turn has ended, and until then Codex refuses /review.
        until(lambda: all(text in codex.screen() for text in ("Read it.", "Worked for")) and prompt_of(codex) == "")
        codex.submit("/review")
        codex.shows("Custom review instructions")
        codex.answer("Review uncommitted changes", ["4"])
        codex.shows("Custom review instructions")
        assert prompt_of(codex) is None
        assert not list(project.root.glob("by-*"))


def prompt_of(pane):
    place = pane.session.mux("display-message", "-p", "-t", pane.target, "#{cursor_x} #{cursor_y}")
    lines = pane.session.mux("capture-pane", "-pe", "-t", pane.target).split("\n")
    return Screen(lines, *map(int, place.split())).prompt(pane.side)


@pytest.mark.parametrize(
    ("side", "lines", "row"),
    [
        ("claude", ["a shell", "❯ ", ""], 1),
        ("claude", ["──", "❯ ", "──", "esc to interrupt"], 1),
        ("claude", ["──", "❯ ", "  ", "──"], 1),
        ("codex", ["Working (esc to interrupt)", "› \x1b[2mAsk Codex", ""], 1),
        ("codex", ["› ", "", "  a draft", ""], 0),
        ("codex", ["──", "› ", "", "  ", "──", "  footer", ""], 1),
    ],
)
def test_a_doubtful_screen_is_no_empty_prompt(side, lines, row):
    assert Screen(lines, 2, row).prompt(side) is None


@pytest.mark.parametrize("edge", ["", "──"])
@pytest.mark.parametrize(("shown", "typed"), [("a draft", "adraft"), ("\x1b[2mAsk Codex", "")])
def test_codexs_prompt_is_read_with_or_without_rules_around_it(edge, shown, typed):
    assert Screen([edge, f"› {shown}", edge, "  footer", ""], 2, 1).prompt("codex") == typed


@pytest.fixture
def listener():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(307 if self.path == "/moved" else 204)
            self.send_header("Location", "/wake")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_post_takes_no_proxy_and_follows_no_redirect(listener, tmp_path):
    def wake(path):
        settings = LiveSettings(codex_wake="http_post", wake_url=listener.url + path)
        return choose_waker("codex", tmp_path, settings).wake("ünread")

    os.environ["http_proxy"] = listener.url  # Through a proxy, the path would be a whole URL.
    assert wake("/wake?a=1")
    with pytest.raises(CcbError, match="307"):
        wake("/moved")
    assert listener.posts == [("/wake?a=1", {"text": "ünread"}), ("/moved", {"text": "ünread"})]


@pytest.mark.parametrize(
    "url", ["", "http://192.0.2.1/", "http://127.0.0.1.invalid/", "http://127.0.0.1@a.invalid/", "ftp://127.0.0.1/"]
)
def test_only_loopback_addresses_are_accepted(url):
    with pytest.raises(CcbError, match="loopback"):
        loopback_target(url)


def test_an_inbox_that_is_gone_is_a_failure(tmp_path):
    os.environ["CLAUDE_CODE_MESSAGING_SOCKET"] = str(tmp_path / "gone")
    with pytest.raises(CcbError, match="Restart Claude Code"):
        choose_waker("claude", tmp_path, LiveSettings()).wake("a notice")
