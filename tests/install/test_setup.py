"""init, uninstall and health, over settings that the user already has."""

import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from portable import needs_links
from project import Project
from steps import McpCall

from ccbridge.core.errors import UsageError
from ccbridge.demo.script import Say
from ccbridge.install import registration
from ccbridge.install.edits import install
from ccbridge.install.receipt import SetupItem, registered_slots
from ccbridge.install.registration import register, slot_items, unregister
from ccbridge.places import project_home
from ccbridge.plan_gate.tool_names import APPROVED_TOOLS

CLAUDE, CODEX = ".claude/settings.local.json", ".codex/config.toml"
SETTINGS = (
    '{"hooks": {"Stop": [{"hooks": []}]},\n\t"permissions": {"allow": ["Bash(ls)", "mcp__ccb__reply"]}, "é": 1.0}'
)
TOML = '# mine\nmodel = "x"  # why\n\n[mcp_servers.other]\ncommand = "other"\n\n# last\n[tui]\nanimations = false'


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample()


def everything(app):
    paths = [*app.root.rglob("*"), *Path.home().glob(".claude*")]
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


def trust(project):
    project.stage.configure_codex(tables=f"[projects.'{project.root}']\ntrust_level = 'trusted'")


def test_init_is_safe_to_repeat_and_uninstall_leaves_no_trace(app):
    before = everything(app)
    first = app.ccb("init", "--backend", "broker", cwd="tests")
    assert first.code == 0 and CODEX in first.out and "does not trust" in first.out
    assert app.git("--no-optional-locks", "status", "--short") == ""
    allowed = json.loads(app.read(CLAUDE))["permissions"]["allow"]
    tools = [f"mcp__ccb__{tool}" for tool in APPROVED_TOOLS]
    assert [rule for rule in allowed if not rule.startswith("Skill(")] == tools
    assert register(app.root, "default") == []
    assert app.ccb("uninstall").code == 0
    assert everything(app) == before


@needs_links
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize("toml", [TOML, TOML + "\n", 'mcp_servers = { other = { command = "x" } }\n'])
def test_slots_come_and_go_without_touching_the_rest(app, tmp_path, mark, newline, toml):
    app.write({CLAUDE: mark + SETTINGS.replace("\n", newline), "../linked": mark + toml.replace("\n", newline)})
    (app.root / ".codex").mkdir()
    (app.root / CODEX).symlink_to(tmp_path / "linked")
    (app.root / CLAUDE).chmod(0o640)
    before = everything(app)
    for slot in ("default", "docs", "default"):
        register(app.root, slot)
    assert registered_slots(app.root) == ["default", "docs"]
    unregister(app.root, "docs" if "{" in toml else "default")
    assert len(tomllib.loads(app.read(CODEX).removeprefix(mark))["mcp_servers"]) == 2
    unregister(app.root, None)
    assert everything(app) == before


def test_what_the_user_adds_later_survives(app):
    register(app.root, "default")
    settings = json.loads(app.read(CLAUDE))
    settings["permissions"]["allow"].append("Bash(ls)")
    app.write({CLAUDE: json.dumps(settings), CODEX: app.read(CODEX) + "# mine\n[tui]\nanimations = false\n"})
    unregister(app.root, None)
    assert json.loads(app.read(CLAUDE)) == {"permissions": {"allow": ["Bash(ls)"]}}
    assert app.read(CODEX) == "# mine\n[tui]\nanimations = false\n"


def test_another_server_of_the_same_name_needs_force_and_comes_back(app):
    app.write({CODEX: TOML.replace('other]\ncommand = "other"', 'ccb]\ncommand = "other"  # old')})
    before = everything(app)
    with pytest.raises(UsageError, match="--force"):
        register(app.root, "default")
    assert everything(app) == before
    register(app.root, "default", force=True)
    assert "ccbridge" in tomllib.loads(app.read(CODEX))["mcp_servers"]["ccb"]["args"]
    assert register(app.root, "default") == []
    unregister(app.root, None)
    assert everything(app) == before


def test_a_replaced_server_comes_back_with_its_comments_after_an_upgrade(app):
    before = everything(app.write({CODEX: '[mcp_servers.ccb]\ncommand = "other"  # old\n'}))
    for python in ("/old/python", "/new/python"):
        value = {"command": python, "args": ["-m", "ccbridge"]}
        item = SetupItem(what="a server", file=str(app.root / CODEX), keys=["mcp_servers", "ccb"], value=value)
        install(app.root, {"one": [item]}, force=True)
    install(app.root, {"one": []})
    assert everything(app) == before


@pytest.mark.parametrize(
    ("name", "text"), [(CODEX, "[open"), (CODEX, b"\xff"), (CLAUDE, "{,}"), (CLAUDE, '{"permissions": {"allow": 1}}')]
)
def test_a_bad_file_is_named_and_nothing_changes(app, name, text):
    before = everything(app.write({name: text}))
    with pytest.raises(UsageError, match=re.escape(os.path.normpath(name))):
        register(app.root, "default", force=True)
    assert everything(app) == before and registered_slots(app.root) == []


def test_shared_hooks_and_files_go_with_their_last_owner(app):
    before = everything(app.write({CLAUDE: SETTINGS}))
    items = [
        SetupItem(
            what="a hook", file=str(app.root / CLAUDE), keys=["hooks", "Stop"], value={"hooks": [1]}, member=True
        ),
        SetupItem(what="a skill", file=str(app.root / ".agents/skills/x/SKILL.md"), value="Text\n"),
    ]
    install(app.root, {"one": items, "two": items})
    assert install(app.root, {"one": []}) == []
    assert app.read(".agents/skills/x/SKILL.md") == "Text\n"
    assert len(json.loads(app.read(CLAUDE))["hooks"]["Stop"]) == 2
    install(app.root, {"two": []})
    assert everything(app) == before


@pytest.mark.parametrize(("side", "tool"), [("claude", "reply"), ("codex", "send_message")])
def test_the_real_cli_sends_without_a_prompt(project, side, tool):
    trust(project)
    project.git("worktree", "add", "../linked")
    checkout = Project(project.root.with_name("linked"))
    checkout.write({"ccbridge.py": "raise SystemExit('imported from the project')"})
    assert "does not trust" not in checkout.ccb("init").out
    script = getattr(project.stage, side)
    script.play(McpCall("ccb", tool, {"text": "Hello"}), Say("Done"))
    argv = ["claude", "-p", "--permission-mode", "dontAsk"] if side == "claude" else ["codex", "exec"]
    done = subprocess.run(argv, input="Greet", cwd=checkout.root, capture_output=True, encoding="utf-8", timeout=90)
    assert done.returncode == 0, done.stderr
    assert "message_id" in script.requests[-1].tool_results[-1]


def test_health_gives_every_problem_its_remedy(project):
    assert project.ccb("health").code == 0, "the commands need no init"
    trust(project)
    project.ccb("init", "--auto-reply")
    good = project.ccb("health")
    assert good.code == 0 and "auto-reply is on" in good.out, good

    project.write({CODEX: "", "ccb.toml": "round = 1"})
    project.stage.configure_codex()
    (project_home(project.root) / "mailbox.sqlite").write_text("damaged" * 100)
    bad = project.ccb("health", "--json")
    failed = [check for check in bad.json["checks"] if check["status"] == "failed"]
    assert bad.code == 1
    assert [check["name"] for check in failed] == ["settings", "registration", "registration"]
    assert "ccb init" in failed[1]["detail"] and "trust" in failed[2]["detail"]
    store = project.write({"ccb.toml": ""}).ccb("health", "--json").json["checks"][-1]
    assert (store["name"], store["status"]) == ("store", "failed") and "mailbox.sqlite" in store["detail"]
    assert project.stage.claude.requests == project.stage.codex.requests == []


@pytest.mark.parametrize("damage", [{".git/config": "[core]\nrepositoryformatversion=99"}, {".git/index": "junk" * 20}])
def test_health_blames_git_and_no_cli_for_a_checkout_that_git_refuses(project, damage):
    trust(project)
    project.ccb("init")
    project.write(damage)
    checks = project.ccb("health", "--json").json["checks"]
    assert [check["name"] for check in checks if check["status"] == "failed"] == ["git"]


def test_uninstalling_in_a_linked_worktree_leaves_the_main_checkout_set_up(project, stage, tmp_path):
    project.git("worktree", "add", tmp_path / "linked")
    linked = Project(tmp_path / "linked")
    assert [each.ccb("init").code for each in (project, linked)] == [0, 0]
    linked.ccb("uninstall")
    assert "ccbridge" in (stage.home / ".claude.json").read_text() and project.git("status", "--short") == ""


def test_init_upgrades_every_slot_and_no_longer_lets_the_server_stop_codex(project, monkeypatch):
    def as_released(root, slot):
        items = [each for each in slot_items(root, slot) if "show_run" not in str(each.value)]
        for item in (each for each in items if each.keys[:1] == ["mcp_servers"]):
            item.value["required"] = True
        return items

    with monkeypatch.context() as earlier:
        earlier.setattr(registration, "slot_items", as_released)
        register(project.root, "docs")
    assert "required = true" in project.read(CODEX)
    register(project.root, "default")
    assert "required = true" not in project.read(CODEX)
    assert "mcp__ccb-docs__show_run" in project.read(".claude/settings.local.json")
