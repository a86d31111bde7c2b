"""What `ccb init` and `ccb statusline` put in each CLI's settings, for one project."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from ccbridge.agents.claude.settings import LOCAL_SETTINGS, settings_files, state_file
from ccbridge.agents.codex.settings import load_config, provider_variables
from ccbridge.core.records import AgentName
from ccbridge.install.documents import open_document
from ccbridge.install.edits import install, is_ours
from ccbridge.install.receipt import SetupItem, load_receipt
from ccbridge.live.slots import check_slot, messaging_tool_names, server_name
from ccbridge.places import project_home
from ccbridge.plan_gate.hook import SKILLS
from ccbridge.repo.git import Repo
from ccbridge.system.platform import join_command

# Works whatever PATH is, and never imports from the project.
CCB = (sys.executable, "-P", "-m", "ccbridge")
PLUGIN = Path(__file__).parents[1] / "plugin"  # the one source of the skills and hooks
_SKILL_FOLDERS = {"claude": ".claude/skills", "codex": ".agents/skills"}
_SLOT_OWNER = "slot:"
_HUD_OWNER = "statusline"
_HUD_KEYS = ["statusLine"]


def registered_slots(root: Path) -> list[str]:
    return sorted(owner.removeprefix(_SLOT_OWNER) for owner in _owners(root) if owner.startswith(_SLOT_OWNER))


def register(root: Path, slot: str, force: bool = False) -> list[str]:
    """Returns what changed."""
    slot = check_slot(slot)
    return install(root, {_SLOT_OWNER + slot: slot_items(root, slot)}, force)


def unregister(root: Path, slot: str | None) -> list[str]:
    """Without a slot, everything that ccb put in goes."""
    owners = _owners(root) if slot is None else [_SLOT_OWNER + check_slot(slot)]
    return install(root, dict.fromkeys(reversed(owners), ()))


def slot_items(root: Path, slot: str) -> list[SetupItem]:
    name = server_name(slot)
    server = f"the server `{name}`"
    claude_server = {"type": "stdio", "command": CCB[0], "args": _arguments("claude", slot)}
    # Codex passes a server only the variables that are named: ccb's own, and those that headless turns need.
    forwarded = json.loads((PLUGIN / "codex/mcp.json").read_bytes())["mcpServers"]["ccb"]["env_vars"]
    codex_server = {
        "command": CCB[0],
        "args": _arguments("codex", slot),
        "required": True,  # or the first turn goes without the tools
        "env_vars": list(dict.fromkeys([*forwarded, *provider_variables(load_config())])),
        "tools": {tool: {"approval_mode": "approve"} for tool in messaging_tool_names("codex")},
    }
    # Both CLIs file a linked worktree under the checkout that it came from.
    claude_keys = ["projects", Repo(root).main_checkout.as_posix(), "mcpServers", name]
    return [
        SetupItem(what=server, file=str(state_file(os.environ)), keys=claude_keys, value=claude_server),
        *(_approval(root, f"`{name}`'s messaging tools", f"mcp__{name}__{t}") for t in messaging_tool_names("claude")),
        SetupItem(what=server, file=str(root / ".codex/config.toml"), keys=["mcp_servers", name], value=codex_server),
        _approval(root, f"`{name}`'s stop_plan_reviews", f"mcp__{name}__stop_plan_reviews"),
        *_hook_items(root),
        *_skill_items(root),
    ]


def _approval(root: Path, subject: str, rule: str) -> SetupItem:
    file, keys = str(root / LOCAL_SETTINGS), ["permissions", "allow"]
    return SetupItem(what=f"the approval of {subject}", file=file, keys=keys, value=rule, member=True)


def _skill_items(root: Path) -> list[SetupItem]:
    files = [
        SetupItem(
            what=f"the skill `{source.parent.name}`",
            file=str(root / folder / source.parent.name / source.name),
            value=source.read_text(encoding="utf-8"),
        )
        for side, folder in _SKILL_FOLDERS.items()
        for source in sorted([*PLUGIN.glob("skills/*/SKILL.md"), *PLUGIN.glob(f"{side}/*/SKILL.md")])
    ]
    # Without these, Claude has to ask before it picks a skill by itself.
    return files + [_approval(root, "ccb's skills", f"Skill({name})") for name in SKILLS]


def _hook_items(root: Path) -> list[SetupItem]:
    items, file = [], str(root / LOCAL_SETTINGS)
    for event, [group] in json.loads((PLUGIN / "claude/hooks.json").read_bytes())["hooks"].items():
        group["hooks"][0]["command"] = join_command([*CCB, "hook"])
        items.append(SetupItem(what="the plan hook", file=file, keys=["hooks", event], value=group, member=True))
    return items


def codex_distrust(root: Path) -> str | None:
    """What to tell the user while Codex ignores the project's settings."""
    projects = load_config().get("projects", {})
    levels = (projects.get(str(folder), {}).get("trust_level") for folder in (root, Repo(root).main_checkout))
    if next(filter(None, levels), None) == "trusted":
        return None
    return "Codex does not trust this project yet, so it ignores the server. Run `codex` here and choose to trust it."


def _arguments(side: AgentName, slot: str) -> list[str]:
    return [*CCB[1:], "mcp", "--as", side, "--slot", slot]


def _owners(root: Path) -> list[str]:
    return list(dict.fromkeys(owner for entry in load_receipt(root).entries for owner in entry.owners))


def install_hud(root: Path) -> list[str]:
    own = _own_status_line(root)
    argv = [*CCB, "hud", "--state", str(project_home(root)), *(["--below", own["command"]] if own else [])]
    value = own | {"type": "command", "command": join_command(argv)}
    item = SetupItem(what="ccb's status line", file=str(root / LOCAL_SETTINGS), keys=_HUD_KEYS, value=value)
    return install(root, {_HUD_OWNER: [item]}, force=True)


def remove_hud(root: Path) -> list[str]:
    return install(root, {_HUD_OWNER: []})


def _own_status_line(root: Path) -> dict[str, Any]:
    """The one that Claude would show without ccb."""
    local, *wider = (open_document(file).get(_HUD_KEYS) for file in reversed(settings_files(root)))
    displaced = [entry.displaced for entry in load_receipt(root).entries if _HUD_OWNER in entry.owners]
    for line in (local, *displaced, *wider):
        if isinstance(line, dict) and isinstance(line.get("command"), str) and not is_ours(line):
            return line
    return {}
