"""The plugin's files are the one source of the skills and hooks. `ccb init` installs them from there."""

import json
from pathlib import Path

from ccbridge.install.receipt import Item
from ccbridge.plan_gate.hook import SKILLS

PLUGIN = Path(__file__).parents[1] / "plugin"
_SKILL_FOLDERS = {"claude": ".claude/skills", "codex": ".agents/skills"}


def skill_items(root: Path, settings: Path) -> list[Item]:
    files = [
        Item(
            what=f"the skill `{source.parent.name}`",
            file=str(root / folder / source.parent.name / source.name),
            value=source.read_text(encoding="utf-8"),
        )
        for side, folder in _SKILL_FOLDERS.items()
        for source in sorted([*PLUGIN.glob("skills/*/SKILL.md"), *PLUGIN.glob(f"{side}/*/SKILL.md")])
    ]
    # Without these, Claude has to ask before it picks a skill by itself.
    what, keys = "the approval of ccb's skills", ["permissions", "allow"]
    return files + [Item(what=what, file=str(settings), keys=keys, value=f"Skill({n})", member=True) for n in SKILLS]


def hook_items(settings: Path, command: str) -> list[Item]:
    items = []
    for event, [group] in json.loads((PLUGIN / "claude/hooks.json").read_bytes())["hooks"].items():
        group["hooks"][0]["command"] = command
        items.append(Item(what="the plan hook", file=str(settings), keys=["hooks", event], value=group, member=True))
    return items


def forwarded_variables() -> list[str]:
    """Codex passes a server only the variables that are named: ccb's own, and those that headless turns need."""
    return list(json.loads((PLUGIN / "codex/mcp.json").read_bytes())["mcpServers"]["ccb"]["env_vars"])
