"""What the hooks approve, that they never block, and how they are installed."""

import json
import re
import subprocess
import sys

import pytest
from portable import needs_sh
from project import Project
from test_plan_gate import fire

from ccbridge.config import user_settings_path
from ccbridge.install.edits import install
from ccbridge.install.hooks import hook_items
from ccbridge.install.location import CCB, PLUGIN
from ccbridge.install.receipt import SetupItem
from ccbridge.install.registration import register, unregister
from ccbridge.plan_gate.hook import settings_mention
from ccbridge.plan_gate.tool_names import APPROVED_TOOLS, STARTING_TOOLS
from ccbridge.system.spelling import join_command

HOOKS = json.loads((PLUGIN / "claude/hooks.json").read_bytes())["hooks"]
SETTINGS = ".claude/settings.local.json"
PROMPT = {"hook_event_name": "UserPromptSubmit", "tool_name": "", "prompt": "Hello"}


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample()


def test_the_matchers_let_the_right_tools_through():
    plan, tools = (re.compile(group["matcher"]) for group in HOOKS["PreToolUse"])
    names = [f"mcp__plugin_ccb_ccb__{tool}" for tool in (*APPROVED_TOOLS, *STARTING_TOOLS)]
    names += [f"mcp__{server}__{tool}" for server in ("ccb", "ccb-docs") for tool in STARTING_TOOLS]
    assert [name for name in names if not tools.search(name) or plan.search(name)] == []
    assert not tools.search("mcp__other__review")


def test_only_the_plugins_harmless_tools_are_approved(app, monkeypatch):
    assert fire(app, tool_name="mcp__plugin_ccb_ccb__review") == ""
    monkeypatch.setenv("CLAUDE_PLUGIN_ROOT", str(PLUGIN))
    assert '"allow"' in fire(app.write({"ccb.toml": "on_stop ="}), tool_name="mcp__plugin_ccb_ccb__show_run")
    for tool in ("fix", "relay", "codify", "apply_run", "dismiss", "other__ask"):
        assert fire(app, tool_name=f"mcp__plugin_ccb_ccb__{tool}") == ""
    assert fire(app, tool_name="mcp__plugin_other_ccb__ask") == ""


@needs_sh
def test_no_fault_blocks_a_prompt_or_a_stop(app, tmp_path):
    app.write({"ccb.toml": 'review_chnges = "on_stop"'})
    assert json.loads(fire(app, **PROMPT))["systemMessage"].startswith("ccb: changes not reviewed. Correct")
    assert fire(app, hook_event_name="Stop", tool_name="") == ""
    assert app.ccb("hook", "--newer-flag", stdin="{").code == 1
    (tmp_path / "ccb").write_text("#!/bin/sh\nexit 2\n")
    (tmp_path / "ccb").chmod(0o755)
    commands = {hook["command"] for groups in HOOKS.values() for group in groups for hook in group["hooks"]}
    assert {subprocess.run(each, shell=True, env={"PATH": str(tmp_path)}).returncode for each in commands} == {1}


def test_by_default_the_hook_imports_next_to_nothing(app):
    argv = [sys.executable, "-X", "importtime", *CCB[1:], "hook"]
    imports = subprocess.run(argv, input=json.dumps(PROMPT), cwd=app.root, capture_output=True, text=True).stderr
    assert set(re.findall(r"ccbridge\.\S+|platformdirs|pydantic", imports)) == {
        "ccbridge.plan_gate",
        "ccbridge.plan_gate.hook",
        "ccbridge.plan_gate.tool_names",
    }
    user_settings_path().parent.mkdir(parents=True)
    user_settings_path().write_text('review_changes = "on_stop"')
    assert settings_mention("on_stop", str(app.root))


def test_init_upgrades_the_releases_hooks_and_gives_codex_none_unasked(app):
    hook, file = {"type": "command", "command": join_command([*CCB, "hook"])}, str(app.root / SETTINGS)
    matcher = "^(ExitPlanMode|Skill|mcp__(plugin_ccb_)?ccb(-.+)?__(ask|review|plan|relay|codify|debate))$"
    released = {
        "UserPromptSubmit": {"hooks": [hook]},
        "PreToolUse": {"matcher": matcher, "hooks": [hook | {"timeout": 3600}]},
        "PostToolUse": {"matcher": "ExitPlanMode", "hooks": [hook]},
    }
    before = app.write({"ccb.toml": ""}).fingerprint()
    old = [
        SetupItem(what="", file=file, keys=["hooks", key], value=each, member=True) for key, each in released.items()
    ]
    install(app.root, {"slot:default": old})
    register(app.root, "default")
    groups = [group for each in json.loads(app.read(SETTINGS))["hooks"].values() for group in each]
    assert sorted(groups, key=str) == sorted((item.value for item in hook_items(app.root)), key=str)
    assert not (app.root / ".codex/hooks.json").exists()
    register(app.write({"ccb.toml": 'review_changes = "on_stop"'}).root, "default")
    register(app.write({"ccb.toml": "a typo"}).root, "default")
    assert list(json.loads(app.read(".codex/hooks.json"))["hooks"]) == ["UserPromptSubmit", "Stop"]
    unregister(app.write({"ccb.toml": ""}).root, None)
    assert app.fingerprint() == before
