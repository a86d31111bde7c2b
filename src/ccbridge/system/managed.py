"""Where each system keeps an administrator's settings for the two CLIs."""

import os
import sys
from pathlib import Path
from typing import Any

from ccbridge.core.errors import UsageError

ROOT = Path("/")


def claude_folder(platform: str = sys.platform) -> Path:
    if platform == "win32":
        return Path("C:/Program Files/ClaudeCode")
    return ROOT / ("Library/Application Support/ClaudeCode" if platform == "darwin" else "etc/claude-code")


def codex_folder(platform: str = sys.platform) -> Path:
    if platform == "win32":
        return Path(os.environ.get("PROGRAMDATA") or "C:/ProgramData", "OpenAI/Codex")
    return ROOT / "etc/codex"


def preferences(domain: str, platform: str = sys.platform) -> dict[Path, dict[str, Any]]:
    """What a Mac's device management has installed for the machine and for this user, by file."""
    if platform != "darwin":
        return {}
    folder, found = ROOT / "Library/Managed Preferences", {}
    for file in (each / f"{domain}.plist" for each in (folder, folder / Path.home().name)):
        if os.path.exists(file):
            import plistlib
            from xml.parsers.expat import ExpatError

            try:
                found[file] = dict(plistlib.loads(file.read_bytes()))
            except (OSError, ValueError, TypeError, ExpatError) as error:
                raise unreadable(file, error) from error
    return found


def unreadable(file: Path, error: Exception) -> UsageError:
    return UsageError(
        f"ccb cannot tell what the policy in {file} allows: {error}. Ask your administrator to correct it."
    )
