"""The skills and the plugin, as the real CLIs load them."""

import subprocess
from pathlib import Path

import pytest
from lines import review
from portable import needs_sh
from steps import McpCall, NativeCall

from ccbridge.demo.script import Say
from ccbridge.install.location import PLUGIN
from ccbridge.plan_gate.hook import SKILLS

MARKETPLACE = Path(__file__).parents[2]
CLAUDE = ("claude", "-p", "--permission-mode", "dontAsk")


def run(project, *argv, prompt=""):
    done = subprocess.run(argv, input=prompt, cwd=project.root, capture_output=True, encoding="utf-8", timeout=90)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("folder", [PLUGIN, MARKETPLACE], ids=["plugin", "marketplace"])
def test_claude_validates_strictly(project, folder):
    run(project, "claude", "plugin", "validate", "--strict", folder)


@pytest.mark.parametrize("by_plugin", [False, pytest.param(True, marks=needs_sh)])  # a hook approves the plugin's tools
def test_claudes_skill_approves_a_review_but_not_writing_code(project, stage, by_plugin):
    server = "plugin_ccb_ccb" if by_plugin else "ccb"
    if by_plugin:
        run(project, "claude", "plugin", "marketplace", "add", MARKETPLACE)
        run(project, "claude", "plugin", "install", "ccb@ccbridge")
    else:
        project.ccb("init")
        stage.claude.play(NativeCall("Skill", {"skill": "codex-bridge"}))
    stage.codex.play(review())
    stage.claude.play(
        McpCall(server, "review", {"plan": "Queue"}), McpCall(server, "codify", {"task": "x"}), Say("Done")
    )

    run(project, *CLAUDE, prompt="/ccb:codex-bridge go" if by_plugin else "Frag Codex")

    last = stage.claude.requests[-1]
    assert all(name in str(last.body) for name in SKILLS) and "The user has the last word" in last.text
    assert len(stage.codex.requests) == 1 and "denied" in last.tool_results[-1]


@pytest.mark.parametrize("by_plugin", [False, True])
def test_codex_gets_its_own_skills_and_its_own_side(project, stage, connect, by_plugin):
    # A plugin cannot set this, and on a busy machine no Python starts within Codex's one second.
    patience = "mcp_optional_startup_grace_ms = 60000" * by_plugin
    stage.configure_codex(patience, tables=f"[projects.'{project.root}']\ntrust_level = 'trusted'")
    if by_plugin:
        run(project, "codex", "plugin", "marketplace", "add", MARKETPLACE)
        run(project, "codex", "plugin", "add", "ccb@ccbridge")
    else:
        project.ccb("init")
        assert all(f"XDG_{kind}_HOME" in project.read(".codex/config.toml") for kind in ("STATE", "CONFIG", "CACHE"))
    stage.codex.play(McpCall("ccb", "send_message", {"text": "Hello from Codex"}), Say("Done"))

    run(project, "codex", "exec", prompt="Hello")

    last = stage.codex.requests[-1]
    assert all(name in last.text for name in ("ask-claude-to-review-advise-or-code", *SKILLS[1:]))
    assert "codex-bridge" not in last.text and "message_id" in last.tool_results[-1]
    assert connect((project, "claude"))[0].texts() == ["Hello from Codex"]
