"""The hooks that `ccb init` installs."""

import json
from collections.abc import Iterator
from pathlib import Path

from ccbridge.agents.claude.settings import LOCAL_SETTINGS
from ccbridge.config import load_settings
from ccbridge.core.errors import UsageError
from ccbridge.install.location import CCB, PLUGIN
from ccbridge.install.receipt import SetupItem, load_receipt
from ccbridge.system.spelling import host_command

_CODEX_HOOKS = ".codex/hooks.json"
_CODEX_EVENTS = ("UserPromptSubmit", "Stop")


def hook_items(root: Path) -> list[SetupItem]:
    items = list(_items(root / LOCAL_SETTINGS))
    if _codex_needs_hooks(root):
        items += [item for item in _items(root / _CODEX_HOOKS, "codex") if item.keys[-1] in _CODEX_EVENTS]
    return items


def _codex_needs_hooks(root: Path) -> bool:
    """Codex asks the user to trust each hook, so it gets none that would do nothing."""
    try:
        return load_settings(root).review_changes == "on_stop"
    except UsageError:  # `init` reports it; until it is corrected, what is there stays
        return any(entry.item.file == str(root / _CODEX_HOOKS) for entry in load_receipt(root).entries)


def _items(file: Path, *arguments: str) -> Iterator[SetupItem]:
    for event, groups in json.loads((PLUGIN / "claude/hooks.json").read_bytes())["hooks"].items():
        for group in groups:
            [hook] = group["hooks"]
            # The `|| exit 1` after it stays: a Python or a `ccb` that refuses its arguments exits with 2, which blocks.
            hook["command"] = hook["command"].replace(
                "ccb hook", host_command([Path(CCB[0]), *CCB[1:], "hook", *arguments])
            )
            yield SetupItem(what="the review hooks", file=str(file), keys=["hooks", event], value=group, member=True)
