"""Making `ccb hud` this project's status line in Claude Code."""

from pathlib import Path
from typing import Any

from ccbridge.agents.claude.settings import LOCAL_SETTINGS, settings_files
from ccbridge.install.documents import open_document
from ccbridge.install.edits import install, is_ours
from ccbridge.install.receipt import SetupItem, load_receipt
from ccbridge.install.registration import CCB
from ccbridge.places import project_home
from ccbridge.system.platform import join_command

_OWNER = "statusline"
_KEYS = ["statusLine"]


def install_hud(root: Path) -> list[str]:
    own = _own_status_line(root)
    argv = [*CCB, "hud", "--state", str(project_home(root)), *(["--below", own["command"]] if own else [])]
    value = own | {"type": "command", "command": join_command(argv)}
    item = SetupItem(what="ccb's status line", file=str(root / LOCAL_SETTINGS), keys=_KEYS, value=value)
    return install(root, {_OWNER: [item]}, force=True)


def remove_hud(root: Path) -> list[str]:
    return install(root, {_OWNER: []})


def _own_status_line(root: Path) -> dict[str, Any]:
    """The one that Claude would show without ccb."""
    local, *wider = (open_document(file).get(_KEYS) for file in reversed(settings_files(root)))
    displaced = [entry.displaced for entry in load_receipt(root).entries if _OWNER in entry.owners]
    for line in (local, *displaced, *wider):
        if isinstance(line, dict) and isinstance(line.get("command"), str) and not is_ours(line):
            return line
    return {}
