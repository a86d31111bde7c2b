"""Where each system keeps an administrator's settings for the two CLIs."""

import os
import sys
from importlib import import_module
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


def registry(hive: str, key: str, name: str, platform: str = sys.platform) -> dict[Path, str]:
    """A value that Windows' group policy or device management has set, by its key."""
    if platform != "win32":
        return {}
    winreg, place = import_module("winreg"), Path(f"{hive}\\{key}")
    try:
        with winreg.OpenKey(getattr(winreg, hive), key) as opened:
            return {place: str(winreg.QueryValueEx(opened, name)[0])}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise unreadable(place, error) from error


def unreadable(file: Path, error: Exception) -> UsageError:
    return UsageError(
        f"ccb cannot tell what the policy in {file} allows: {error}. Ask your administrator to correct it."
    )
