"""The plugin's files are the one source of the skills and hooks. `ccb init` installs them from there."""

import json
from pathlib import Path

from ccbridge.agents.claude.settings import LOCAL_SETTINGS
from ccbridge.install.receipt import SetupItem
from ccbridge.plan_gate.hook import SKILLS

PLUGIN = Path(__file__).parents[1] / "plugin"
_SKILL_FOLDERS = {"claude": ".claude/skills", "codex": ".agents/skills"}


def approval(root: Path, subject: str, rule: str) -> SetupItem:
    file, keys = str(root / LOCAL_SETTINGS), ["permissions", "allow"]
    return SetupItem(what=f"the approval of {subject}", file=file, keys=keys, value=rule, member=True)


def skill_items(root: Path) -> list[SetupItem]:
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
    return files + [approval(root, "ccb's skills", f"Skill({name})") for name in SKILLS]


def hook_items(root: Path, command: str) -> list[SetupItem]:
    items, file = [], str(root / LOCAL_SETTINGS)
    for event, [group] in json.loads((PLUGIN / "claude/hooks.json").read_bytes())["hooks"].items():
        group["hooks"][0]["command"] = command
        items.append(SetupItem(what="the plan hook", file=file, keys=["hooks", event], value=group, member=True))
    return items


def forwarded_variables() -> list[str]:
    """Codex passes a server only the variables that are named: ccb's own, and those that headless turns need."""
    return list(json.loads((PLUGIN / "codex/mcp.json").read_bytes())["mcpServers"]["ccb"]["env_vars"])
