"""The hooks that `ccb init` installs."""

import json
from pathlib import Path

from ccbridge.agents.claude.settings import LOCAL_SETTINGS
from ccbridge.install.location import CCB, PLUGIN
from ccbridge.install.receipt import SetupItem
from ccbridge.system.platform import join_command


def hook_items(root: Path) -> list[SetupItem]:
    items, file = [], str(root / LOCAL_SETTINGS)
    for event, [group] in json.loads((PLUGIN / "claude/hooks.json").read_bytes())["hooks"].items():
        group["hooks"][0]["command"] = join_command([*CCB, "hook"])
        items.append(SetupItem(what="the plan hook", file=file, keys=["hooks", event], value=group, member=True))
    return items
