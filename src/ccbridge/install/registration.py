"""What `ccb init` and `ccb statusline` put in each CLI's settings, for one project."""

import json
import os
from pathlib import Path

from ccbridge.agents.claude.settings import LOCAL_SETTINGS, state_file
from ccbridge.agents.codex.settings import load_config, provider_variables
from ccbridge.core.records import AgentName
from ccbridge.install.documents import open_document
from ccbridge.install.edits import install
from ccbridge.install.hooks import hook_items
from ccbridge.install.location import CCB, PLUGIN
from ccbridge.install.receipt import SLOT_OWNER, SetupItem, owners_in, registered_slots
from ccbridge.live.slots import check_slot, messaging_tool_names, server_name
from ccbridge.plan_gate.hook import SKILLS
from ccbridge.plan_gate.tool_names import APPROVED_TOOLS
from ccbridge.repo.git import Repo

_SKILL_FOLDERS = {"claude": ".claude/skills", "codex": ".agents/skills"}
_GRACE = "mcp_optional_startup_grace_ms"
_GRACE_MS = 10_000


def register(root: Path, slot: str, force: bool = False) -> list[str]:
    """Returns what changed. The other slots are brought up to date too, since they share the hooks."""
    slots = dict.fromkeys([*registered_slots(root), check_slot(slot)])
    return install(root, {SLOT_OWNER + each: slot_items(root, each) for each in slots}, force)


def unregister(root: Path, slot: str | None) -> list[str]:
    """Without a slot, everything that ccb put in goes."""
    owners = owners_in(root) if slot is None else [SLOT_OWNER + check_slot(slot)]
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
        "required": False,  # or any fault in ccb would keep Codex from starting
        "env_vars": list(dict.fromkeys([*forwarded, *provider_variables(load_config())])),
        "tools": {tool: {"approval_mode": "approve"} for tool in messaging_tool_names("codex")},
    }
    # Both CLIs file a linked worktree under the checkout that it came from.
    claude_keys = ["projects", Repo(root).main_checkout.as_posix(), "mcpServers", name]
    return [
        SetupItem(what=server, file=str(state_file(os.environ)), keys=claude_keys, value=claude_server),
        *(_approval(root, f"`{name}`'s harmless tools", f"mcp__{name}__{tool}") for tool in APPROVED_TOOLS),
        SetupItem(what=server, file=str(root / ".codex/config.toml"), keys=["mcp_servers", name], value=codex_server),
        *_grace_items(root),
        *hook_items(root),
        *_skill_items(root),
    ]


def _grace_items(root: Path) -> list[SetupItem]:
    """Codex waits a second for a server, and then goes without its tools. A `required` one that fails stops Codex."""
    file = root / ".codex/config.toml"
    has_own = _GRACE in load_config() or open_document(file).get([_GRACE]) not in (None, _GRACE_MS)
    return (
        []
        if has_own
        else [SetupItem(what="time for ccb's server to start", file=str(file), keys=[_GRACE], value=_GRACE_MS)]
    )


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


def codex_distrust(root: Path) -> str | None:
    """What to tell the user while Codex ignores the project's settings."""
    projects = {os.path.normcase(path): table for path, table in load_config().get("projects", {}).items()}
    folders = map(os.path.normcase, (root, Repo(root).main_checkout))
    levels = (projects.get(folder, {}).get("trust_level") for folder in folders)
    if next(filter(None, levels), None) == "trusted":
        return None
    return "Codex does not trust this project yet, so it ignores the server. Run `codex` here and choose to trust it."


def _arguments(side: AgentName, slot: str) -> list[str]:
    return [*CCB[1:], "mcp", "--as", side, "--slot", slot]
