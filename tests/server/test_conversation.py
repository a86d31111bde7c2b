"""A day's work inside each real terminal UI, counting what the user is asked."""

import json
import subprocess
import threading

import pytest
from lines import WITH_SUB, brief, finding, review, writes
from project import CALC, CHECK, until
from steps import McpCall
from terminals import MANUAL, heard, onboard, opened_by_hand, request_bytes, started

from ccbridge.core.records import other
from ccbridge.demo.script import Say

ASKS = {"claude": "Do you want to proceed?", "codex": "Allow the ccb MCP server"}
WRONG_SUB = CALC + "\n\ndef sub(a, b):\n    return a + b\n"


def call(tool, **arguments):
    return McpCall("ccb", tool, arguments)


def last_result(script):
    text = script.requests[-1].tool_results[-1]
    return json.JSONDecoder().raw_decode(text[text.index("{") :])[0]


def approve(pane, *shown):
    for text in (ASKS[pane.side], *shown):
        pane.shows(text)
    pane.answer(ASKS[pane.side])


@pytest.mark.parametrize("side", ["claude", "codex"])
def test_from_a_review_through_a_rebuttal_and_a_fix_to_the_users_files(project, stage, side):
    project.commit({"ccb.toml": f"checks = [{json.dumps(CHECK)}]\n"}).write({"calc.py": WRONG_SUB})
    onboard(stage, project.root)
    host, reviewer, is_idle = getattr(stage, side), getattr(stage, other(side)), threading.Event()
    verdict = review("revise", [finding("It adds"), finding("It is slow")])
    reviewer.play(lambda request: is_idle.wait(60) and verdict, review("revise", closed=["F2"], kept=["F1"]))
    with started(project) as panes:
        pane = panes[side == "codex"]
        host.play(call("review", wait_seconds=0), Say("It is running."))
        pane.submit("Have the other one review this")
        pane.shows("It is running.")
        assert "Do not poll" in last_result(host)["next"]
        host.play(call("rebut", finding="F2", reason="It is one subtraction"), Say("F2 is withdrawn."))
        is_idle.set()
        pane.shows("F2 is withdrawn.")
        assert "It adds" in host.requests[2].text and len(host.requests) == 4
        assert 'fix(run="' in (advice := last_result(host)["next"]) and "ccb " not in advice

        reviewer.play(review(closed=["F1"]))
        host.play(call("fix", checks=[CHECK]), *writes(fixed=["F1"], files={"calc.py": WITH_SUB}))
        host.play(call("show_run", part="diff"), call("apply_run"), Say("It is applied."))
        pane.submit("Fix it")
        approve(pane, CHECK[:20])
        heard(host, "+    return a - b")
        assert project.read("calc.py") == WRONG_SUB
        approve(pane, {"claude": "Apply Run", "codex": "apply_run"}[side])
        pane.shows("It is applied.")  # a third dialog would have held it
        assert project.read("calc.py") == WITH_SUB

        reviewer.play(brief(), lambda request: is_idle.clear() or (is_idle.wait(60) and review()))
        host.play(call("relay", task="Add a", checks=[CHECK], apply=True), *writes({"a.py": "A = 1\n"}))
        pane.submit("Relay it")
        approve(pane)
        until(lambda: not is_idle.is_set())
        pane.press("Escape")
        until(lambda: project.ccb("show", "--json").json["outcome"] == "cancelled")
        is_idle.set()
        assert not (project.root / "a.py").exists()


def test_only_the_window_that_asked_gets_the_result_in_plan_mode_and_in_a_named_slot(project, stage):
    onboard(stage, project.root)
    project.write({"a.py": "A = 1\n"}).ccb("init", "--slot", "second")
    is_idle = threading.Event()
    stage.codex.play(lambda request: is_idle.wait(60) and review("revise", [finding("It loses @calc.py jobs")]))
    with opened_by_hand(project, f"claude {MANUAL}", "claude --permission-mode plan") as (bystander, asker):
        asker.side = "claude"
        bystander.ready(), asker.ready()
        until(lambda: project.ccb("broker", "status", "--json").out.count('"claude_inbox"') == 2)
        stage.claude.play(McpCall("ccb-second", "review", {"wait_seconds": 0}), Say("Running."))
        asker.submit("Have Codex look at this")
        asker.shows("Running.")
        stage.claude.play(*(McpCall("ccb-second", each) for each in ("check_messages", "show_run")), Say("Weighed."))
        is_idle.set()
        asker.shows("Weighed.")
        woken = stage.claude.requests[2].text
        assert "It loses" in woken and "def add" not in woken
        assert len(stage.claude.requests) == 5 and "ccb notice" not in bystander.screen()


def test_ccb_adds_under_4_kb_to_claudes_requests_with_one_slot_or_many(project, stage):
    bare = request_bytes(stage, project.root, "claude")
    for slots in (["default"], ["review", "design"], ["backend"]):
        for slot in slots:
            project.ccb("init", "--slot", slot)
        added = request_bytes(stage, project.root, "claude") - bare
        assert added < 4000
        assert f"mcp__ccb{'-' * (slot != 'default')}{slot.removeprefix('default')}__check_m" in str(
            stage.claude.requests[-1].body
        )


@pytest.mark.parametrize(
    ("fault", "told"),
    [("settings", "chekcs"), ("library", "install ccb again"), ("sdk", "install ccb again"), ("python", None)],
)
def test_codex_starts_whatever_is_wrong_with_ccb(project, stage, fault, told):
    onboard(stage, project.root)
    project.ccb("init")
    config = project.read(".codex/config.toml")
    faults = {
        "settings": {"ccb.toml": "chekcs = []\n"},
        "library": {
            "broken/pydantic.py": "raise ImportError('half installed')",
            ".codex/config.toml": config.replace("env_vars", 'env = {PYTHONPATH = "broken"}\nenv_vars'),
        },
        "sdk": {
            "broken/mcp.py": "raise ImportError('half installed')",
            ".codex/config.toml": config.replace("env_vars", 'env = {PYTHONPATH = "broken"}\nenv_vars'),
        },
        "python": {".codex/config.toml": config.replace('command = "', 'command = "/gone')},
    }
    project.write(faults[fault])
    stage.codex.play(call("health_check"), Say("Done"))
    subprocess.run(["codex", "exec"], input=b"Hi", cwd=project.root, check=True, capture_output=True, timeout=90)
    assert told is None or told in last_result(stage.codex)["error"]
