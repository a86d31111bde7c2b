"""What only macOS has. Each function takes the platform, so that a test can ask for it anywhere."""

import os
import sys
from contextlib import suppress
from pathlib import Path

# Python has no names for _CS_DARWIN_USER_TEMP_DIR and _CS_DARWIN_USER_CACHE_DIR.
_USER_TEMP, _USER_CACHE = 65537, 65538
_COMPILER_CACHES = ("clang", "org.llvm.clang*", "com.apple.DeveloperTools")


def scratch_folders(platform: str = sys.platform) -> list[Path]:
    """Below /var/folders, where `mktemp`, `xcrun` and the compilers write whatever TMPDIR says."""
    if platform != "darwin":
        return []
    # The rest of that cache is other applications'.
    caches = [found for cache in _user_folder(_USER_CACHE) for name in _COMPILER_CACHES for found in cache.glob(name)]
    return [*_user_folder(_USER_TEMP), *caches]


def credentials(platform: str = sys.platform) -> list[str]:
    """From the home. The sandbox lets a command with a network ask the keychain, so its files are hidden."""
    tools = [f"Library/Application Support/{name}" for name in ("sops", "glab-cli")]
    return ["Library/Keychains", *tools] if platform == "darwin" else []


def sandbox_remedy(platform: str = sys.platform) -> str | None:
    if platform != "darwin":
        return None
    return (
        "On macOS a sandbox cannot start inside another, such as an agent's: start ccb in a terminal or through "
        "its MCP tools. Try it with `codex sandbox -- true`."
    )


def _user_folder(number: int) -> list[Path]:
    with suppress(OSError, ValueError):
        if sys.platform != "win32" and (name := os.confstr(number)):
            return [Path(name)]
    return []
