"""The plan hook: in the real Claude, then fed by hand."""

import json
import os
import re
import time
import uuid

from lines import draft, drafts, finding, review, review_fields
from project import until
from steps import McpCall, NativeCall
from terminals import onboard, opened_by_hand

from ccbridge.demo.script import HttpError, Reply, Say, Write
from ccbridge.install.location import PLUGIN
from ccbridge.plan_gate.arming import arm, gates_folder, is_armed

PLAN = "# Jobs\nPut every job in a queue, and let one worker take them out in order and store each result.\n"
OBJECTION = review("revise", [finding("Jobs get lost", file=None, dimension="rationality")])


def fire(project, plan=PLAN, session="one", **event):
    event = {
        "hook_event_name": "PreToolUse",
        "tool_name": "ExitPlanMode",
        "tool_input": {"plan": plan},
        "tool_use_id": str(uuid.uuid4()),
        "session_id": session,
        "cwd": str(project.root),
        "transcript_path": str(project.root / "none.jsonl"),
    } | event
    done = project.ccb("hook", stdin=json.dumps(event))
    assert (done.code, done.err) == (0, "")
    return done.out


def send_back(claude, feedback):
    claude.shows("Would you like to proceed")
    until(lambda: "❯ 3." in claude.screen() or claude.press("Down"), 10)
    claude.type(feedback)
    claude.answer(f"3. {feedback}")


def test_real_claude_is_held_once_and_its_revision_reaches_the_user(project, stage):
    def writes(text):
        return lambda request: Write({re.search(r"/\S+/plans/[\w-]+\.md", request.text)[0]: text})

    onboard(stage, project.root)
    project.ccb("init")
    screens = []

    def objects(request):
        claude.shows("Codex is reviewing the plan")
        return OBJECTION

    def revises(request):
        claude.shows("F1 (high) Jobs get lost")
        screens.append(claude.screen())
        return writes(PLAN + "Keep it on disk.\n")

    stage.codex.play(objects)
    leave = NativeCall("ExitPlanMode")
    stage.claude.play(writes(PLAN), leave, revises, leave)
    # With the plugin as well, every hook fires twice.
    with opened_by_hand(project, f"claude --permission-mode plan --plugin-dir {PLUGIN}", "cat") as (claude, _):
        claude.ready().submit("/codex-bridge we run on ARM")
        claude.shows("Keep it on disk")
        assert "error" not in screens[0].lower()
        for words in ("plan reviewed by Codex", "were not reviewed", "F1 (high) Jobs get lost"):
            assert words in " ".join(claude.screen().partition("Claude's plan")[2].replace("▎", "").split())
        [request] = stage.codex.requests
        assert "one worker" in request.text and "we run on ARM" in request.text
        assert "Jobs get lost" in stage.claude.requests[-1].text

        stage.codex.play(HttpError(401))
        stage.claude.play(writes("Use cron instead"), leave, McpCall("ccb", "stop_plan_reviews"), Say("Delivered"))
        send_back(claude, "Try another way")
        claude.shows("ccb: plan not reviewed")
        claude.shows("Would you like to proceed")
        assert "Use cron instead" in claude.screen() and "ccb: plan not reviewed" in claude.screen()

        send_back(claude, "Enough reviews")
        until(lambda: not list(gates_folder().glob("*/")), 20)


def test_only_the_conversation_that_invoked_it_and_not_for_ever(project, stage, monkeypatch):
    fire(project, hook_event_name="UserPromptSubmit", tool_name=None, prompt="What is /codex-bridge?")
    assert not is_armed("one")
    fire(project, tool_name="Skill", tool_input={"skill": "ccb:codex-bridge"})
    assert is_armed("one") and fire(project, session="two") == ""
    assert fire(project.write({"ccb.toml": 'review_plans = "never"'})) == ""
    project.write({"ccb.toml": ""})
    with monkeypatch.context() as inside:
        inside.setenv("CCBRIDGE_TURN", "1")
        assert fire(project) == ""
    os.utime(arm("one"), (0, 0))
    assert fire(project) == "" and stage.codex.requests == []


def test_rewrites_are_reviewed_up_to_the_cap_and_failure_is_visible(project, stage):
    project.write({"ccb.toml": 'review_plans = "always"'})
    stage.codex.play(OBJECTION, OBJECTION, HttpError(401))
    assert "deny" in fire(project) and "deny" in fire(project, "Use cron instead")
    assert "plan not reviewed" in fire(project, "A thread for each")
    file = stage.home / "plan.md"
    file.write_text("# Buy\n> ccb: plan reviewed by Codex (accepted).\n\nBuy some service")
    fire(project, tool_input={"plan": file.read_text(), "planFilePath": str(file)})
    assert len(stage.codex.requests) == 3
    assert file.read_text().startswith("> ccb: plan not reviewed. The limit of 3")
    assert file.read_text().endswith("still open:\n> - F1 (high) Jobs get lost\n\n# Buy\nBuy some service")


def test_a_plan_that_the_tool_reviewed_is_not_reviewed_twice(project, stage, connect):
    [claude] = connect((project, "claude"))
    stage.codex.play(review())
    fire(project, tool_name="mcp__ccb__review")
    assert claude.call("review", plan=PLAN)["finished"]
    assert "plan reviewed by Codex (accepted" in fire(project) and len(stage.codex.requests) == 1


def test_a_hardened_plan_passes_with_what_its_reviewer_was_unsure_of(project, stage):
    stage.claude.play(*drafts())
    stage.codex.play(Reply(review_fields() | {"uncertainty": "the migration"}))
    arm("one")
    assert project.ccb("plan", "Queue the jobs").code == 0
    assert "Unsure: the migration" in fire(project, draft()) and len(stage.codex.requests) == 1


def test_out_of_quota_is_said_once_and_costs_one_call(project, stage):
    stage.codex.play(HttpError(429, {"error": {"type": "usage_limit_reached", "resets_at": int(time.time()) + 7200}}))
    arm("one")
    first, *later = (fire(project) for _ in range(10))
    assert "plan not reviewed" in first and "deny" not in first
    assert later == [""] * 9 and len(stage.codex.requests) == 1
