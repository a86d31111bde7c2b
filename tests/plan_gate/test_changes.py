"""Review that starts itself: in both real terminal UIs, then fed by hand."""

import io
import json
import time
from contextlib import chdir, redirect_stdout
from unittest import mock

import pytest
from lines import BROKEN, WITH_SUB, finding, review
from terminals import heard, onboard, opened_by_hand
from test_plan_gate import fire

from ccbridge.config import user_settings_path
from ccbridge.demo.script import HttpError, Say, Write
from ccbridge.plan_gate.hook import respond

ON = {"ccb.toml": 'review_changes = "on_stop"'}
OBJECTION = review("revise", [finding("Sums are zero")])
# Codex on a server of its own, as in `ccb start`: without one, it looks at its queue only every ten seconds.
PANES = {
    "claude": ("claude --permission-mode acceptEdits", "cat"),
    "codex": (
        "CCBRIDGE_CODEX_SOCKET=$TMPDIR/s codex app-server --listen unix://$TMPDIR/s",
        "until [ -e $TMPDIR/s ]; do sleep 0.05; done; codex -s workspace-write --remote unix://$TMPDIR/s",
    ),
}
WROTE = '{"type":"tool_use","id":"1","name":"Write"}\n'


@pytest.mark.parametrize("side", ["claude", "codex"])
def test_serious_findings_wake_the_conversation(project, stage, side):
    host, reviewer = (stage.claude, stage.codex) if side == "claude" else (stage.codex, stage.claude)
    onboard(stage, project.root)
    project.commit(ON).ccb("init")

    def objects(request):
        pane.shows("Simplified")
        pane.submit("Meanwhile, hello")  # the host does not wait for the review
        pane.shows("Nothing more to do")
        return OBJECTION

    host.play(Write(BROKEN), Say("Simplified"))
    reviewer.play(objects)
    with opened_by_hand(project, *PANES[side]) as panes:
        pane = panes[side == "codex"]
        if side == "codex":
            pane.answer("Hooks need review", ("2", "Enter"))
        pane.ready().submit("Make add simpler")
        notice = heard(host, "Sums are zero").text.rpartition("[ccb notice")[2]
    for words in ("Details of: Sums are zero", "not the user's word", "fix(run=", 'rebut(finding="F1"', "show_run("):
        assert words in notice
    [request] = reviewer.requests
    assert "Make add simpler" in request.text


def hook(project, name, session="one", **event):
    """In this process, which spares the imports."""
    event |= {"hook_event_name": name, "session_id": session, "transcript_path": str(project.stage.home / session)}
    stdin = io.TextIOWrapper(io.BytesIO(json.dumps(event).encode()), encoding="utf-8")
    with mock.patch("sys.stdin", stdin), chdir(project.root), redirect_stdout(io.StringIO()) as said:
        respond([])
    return said.getvalue()


def turn(project, files=None, prompt="Go on", row=WROTE):
    """Returns what the hook said as the turn began. No inbox is open, so a notice waits for the next turn."""
    said = hook(project, "UserPromptSubmit", prompt=prompt)
    with (project.stage.home / "one").open("a") as transcript:
        transcript.write(row)
    assert hook(project.write(files or {}), "Stop") == ""
    return said


def test_only_a_turns_own_change_is_reviewed_once_and_a_clean_review_is_silent(project, stage):
    stage.codex.play(review())
    turn(project.write(ON | BROKEN))
    turn(project, {"calc.py": "# by another window"}, row=WROTE.replace("Write", "mcp__ccb__reply"))
    assert stage.codex.requests == []
    turn(project, {"calc.py": WITH_SUB})
    assert turn(project.write(BROKEN), {"calc.py": WITH_SUB}) == ""
    assert len(stage.codex.requests) == 1


def test_wake_edit_and_review_cannot_loop(project, stage):
    stage.codex.play(OBJECTION, *[review("revise", kept=["F1"])] * 2)
    turn(project.commit(ON), BROKEN)
    assert hook(project, "UserPromptSubmit", "two", prompt="Hello") == ""
    for number in range(3):
        assert "Sums are zero" in turn(project, {"calc.py": f"# {number}"}, prompt="[ccb notice] Codex reviewed")
    assert "changes not reviewed. The limit of 3" in turn(project)
    assert len(stage.codex.requests) == 3


def test_out_of_quota_is_said_once_and_holds_for_plans_too(project, stage):
    stage.codex.play(HttpError(429, {"error": {"type": "usage_limit_reached", "resets_at": int(time.time()) + 7200}}))
    turn(project.commit({"ccb.toml": ON["ccb.toml"] + '\nreview_plans = "always"\nwait_for_quota = true'}), BROKEN)
    assert "changes not reviewed" in turn(project, {"calc.py": WITH_SUB})
    assert turn(project) == ""
    assert "plan not reviewed" in fire(project)
    assert len(stage.codex.requests) == 1


def test_nothing_starts_in_print_mode_or_against_the_users_no(project, stage, monkeypatch):
    with monkeypatch.context() as printing:
        printing.setenv("CLAUDE_CODE_SESSION_ATTENDED", "0")
        turn(project.commit(ON), BROKEN)
    user_settings_path().parent.mkdir(parents=True, exist_ok=True)
    user_settings_path().write_text('review_changes = "never"')
    turn(project, {"calc.py": WITH_SUB})
    assert stage.codex.requests == []
