"""Both real terminal UIs in a multiplexer, as a user sees them and types into them."""

import json
import os
import subprocess
import time
from contextlib import contextmanager, suppress

from portable import require_tmux
from project import Project, until
from steps import McpCall

from ccbridge.demo.script import Say
from ccbridge.panes.session import PaneSession

# Codex shows its prompt before it has a thread, and its model only afterwards.
READY = {"claude": "❯", "codex": " default · "}
MANUAL = "--permission-mode manual"
FETCH = McpCall("ccb", "check_messages")
ESCALATED = {"cmd": "touch by-codex", "sandbox_permissions": "require_escalated", "justification": "May I?"}


class Pane:
    def __init__(self, session, side):
        self.session, self.side = session, side
        self.target = {"claude": "%0", "codex": "%1", "watch": "%2"}[side]

    def screen(self):
        return self.session.mux("capture-pane", "-p", "-t", self.target)

    def shows(self, text):
        try:
            until(lambda: text in self.screen(), 30)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in:\n{self.screen()}") from None

    def ready(self):
        self.shows(READY[self.side])
        return self

    def press(self, *keys):
        self.session.mux("send-keys", "-t", self.target, *keys)

    def answer(self, dialog, keys=("Enter",)):
        """Both CLIs drop keys that come just as a dialog opens, so that nobody answers one by accident."""
        self.shows(dialog)
        for _ in range(10):
            time.sleep(0.3)
            self.press(*keys)
            with suppress(AssertionError):
                return until(lambda: dialog not in self.screen(), 2)
        raise AssertionError(self.screen())

    def type(self, text):
        self.session.mux("set-buffer", text, ";", "paste-buffer", "-p", "-t", self.target)
        self.shows(text)

    def submit(self, text):
        self.type(text)
        self.press("Enter")


def onboard(stage, *roots):
    """Answer the questions of a first launch."""
    claude = {
        "hasCompletedOnboarding": True,
        "theme": "dark",
        "customApiKeyResponses": {"approved": [stage.env["ANTHROPIC_API_KEY"][-20:]], "rejected": []},
        "projects": {str(root): {"hasTrustDialogAccepted": True} for root in roots},
    }
    (stage.home / ".claude.json").write_text(json.dumps(claude))
    trusted = "".join(f'[projects.{json.dumps(str(root))}]\ntrust_level = "trusted"\n' for root in roots)
    features = "[features]\ndaemon_auto_start = false\n"
    stage.configure_codex("check_for_update_on_startup = false", trusted + features)
    stage.claude.default = stage.codex.default = Say("Nothing more to do.")


@contextmanager
def started(project: Project, *arguments):
    require_tmux()
    session = PaneSession(project.root, "bridge")
    try:
        done = project.ccb("start", "--claude-args", MANUAL, *arguments)
        assert done.code == 0, done.err
        yield Pane(session, "claude").ready(), Pane(session, "codex").ready()
    finally:
        session.stop()


@contextmanager
def opened_by_hand(project, claude, codex):
    require_tmux()
    session = PaneSession(project.root, "by-hand")
    try:
        session.mux("new-session", "-d", "-s", session.name, "-x", "200", "-y", "50", "-c", str(project.root), claude)
        session.mux("split-window", "-h", "-c", str(project.root), codex)
        yield Pane(session, "claude"), Pane(session, "codex")
    finally:
        session.stop()


def send(project, side, text, *options):
    done = project.ccb("send", "--to", side, text, *options)
    assert done.code == 0, done.err


def heard(script, text):
    """The first request in which the model was given the text."""
    return until(lambda: next((request for request in script.requests if text in request.text), None), 30)


def request_bytes(stage, root, side):
    """Of a conversation's first request, once its servers have started."""
    script, argv = getattr(stage, side), {"claude": ["claude", "-p"], "codex": ["codex", "exec"]}[side]
    script.play(Say("Hello"))
    patient = os.environ | {"MCP_CONNECTION_NONBLOCKING": "false", "MCP_CONNECT_TIMEOUT_MS": "60000"}
    subprocess.run(argv, env=patient, input=b"Hi", cwd=root, check=True, capture_output=True, timeout=90)
    return len(json.dumps(script.requests[-1].body, separators=(",", ":"), ensure_ascii=False).encode())
