"""What `ccb statusline` puts in Claude's settings."""

from pathlib import Path
from typing import Any

from ccbridge.agents.claude.settings import LOCAL_SETTINGS, settings_files
from ccbridge.install.documents import open_document
from ccbridge.install.edits import install, is_ours
from ccbridge.install.location import CCB
from ccbridge.install.receipt import SetupItem, load_receipt
from ccbridge.places import project_home
from ccbridge.system.spelling import host_command

_HUD_OWNER = "statusline"
_HUD_KEYS = ["statusLine"]
_REFRESH_SECONDS = 3  # without it, Claude draws the line only when its conversation changes


def install_hud(root: Path) -> list[str]:
    own = _own_status_line(root)
    argv = [Path(CCB[0]), *CCB[1:], "hud", "--state", project_home(root), *(["--below", own["command"]] if own else [])]
    value = {"refreshInterval": _REFRESH_SECONDS} | own | {"type": "command", "command": host_command(argv)}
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
