"""Where ccb keeps things. The status line and the hooks import this, so it must load quickly."""

import hashlib
import os
import re
from pathlib import Path


def state_home() -> Path:
    if chosen := os.environ.get("CCBRIDGE_HOME"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_state_path("ccbridge").resolve()


def copies_home() -> Path:
    """Where commands run. Not the state folder: on macOS that has a space in it, which breaks many builds."""
    import platformdirs

    cache = platformdirs.user_cache_path("ccbridge", appauthor=False).resolve()
    is_in_a_checkout = any((folder / ".git/HEAD").exists() for folder in cache.parents)  # as CI jobs arrange it
    return state_home() / "copies" if os.environ.get("CCBRIDGE_HOME") or is_in_a_checkout else cache


def project_copies(root: Path) -> Path:
    """A short name, since some builds and sockets fail on long paths."""
    return copies_home() / project_home(root).name[-8:]


def project_home(root: Path) -> Path:
    """The folder for one checkout's runs and messages, keyed by its real path."""
    name = re.sub(r"[^\w.-]", "_", root.name, flags=re.ASCII)[:30]
    return state_home() / "projects" / f"{name}-{hashlib.sha256(bytes(root)).hexdigest()[:10]}"


def make_project_home(root: Path) -> Path:
    """The same, created private to the user."""
    state_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    project_home(root).mkdir(mode=0o700, parents=True, exist_ok=True)
    return project_home(root)


def mailbox_path(root: Path) -> Path:
    return project_home(root) / "mailbox.sqlite"


def workspace_root(folder: Path) -> Path:
    """The folder's git root or, outside git, the folder itself. No process is started."""
    real = folder.resolve()
    return next((each for each in (real, *real.parents) if (each / ".git").exists()), real)
