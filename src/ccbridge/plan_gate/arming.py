"""Which of Claude's conversations have their plans reviewed: those with a folder here that is in recent use."""

import hashlib
import shutil
import time
from pathlib import Path

from ccbridge.places import state_home

_IDLE_SECONDS = 8 * 3600
_SINCE = "since"


def gates_folder() -> Path:
    return state_home() / "gates"


def is_armed(session: str) -> bool:
    return _is_recent(_folder(gates_folder(), session))


def arm(session: str) -> Path:
    """Also puts off the expiry. /clear needs no handling: it starts a session with a new id."""
    folder = use_folder(gates_folder(), session)
    if not (folder / _SINCE).exists():
        (folder / _SINCE).touch()
    return folder


def use_folder(parent: Path, session: str) -> Path:
    """The conversation's folder in `parent`. Those that have expired go."""
    state_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    for other in parent.glob("*/"):
        if not _is_recent(other):
            shutil.rmtree(other, ignore_errors=True)
    folder = _folder(parent, session)
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()
    return folder


def armed_since(folder: Path) -> float:
    return (folder / _SINCE).stat().st_mtime


def disarm(session: str) -> None:
    if (folder := _folder(gates_folder(), session)).exists():
        shutil.rmtree(folder)


def _folder(parent: Path, session: str) -> Path:
    return parent / hashlib.sha256(session.encode()).hexdigest()[:20]


def _is_recent(folder: Path) -> bool:
    try:
        return time.time() - folder.stat().st_mtime < _IDLE_SECONDS
    except FileNotFoundError:
        return False
