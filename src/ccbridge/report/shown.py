"""A run's patch and plan as ccb shows them. The files themselves stay exact, because they are delivered."""

from ccbridge.core.secret_values import Mask
from ccbridge.core.secrets import mask
from ccbridge.runs.store import DRAFT, PATCH, RunFolder
from ccbridge.system.platform import write_durably


def keep_shown(folder: RunFolder, hide: Mask) -> None:
    """Only a run in progress knows the secret values, so it leaves masked copies for whoever shows it later."""
    for name in (PATCH, DRAFT):
        if (shown := hide(text := _text(folder, name))) != text:
            write_durably(folder.path / f"{name}.masked", shown)


def drop_shown(folder: RunFolder) -> None:
    for name in (PATCH, DRAFT):
        (folder.path / f"{name}.masked").unlink(missing_ok=True)


def shown_text(folder: RunFolder, name: str) -> str:
    return _text(folder, f"{name}.masked") or mask(_text(folder, name))


def _text(folder: RunFolder, name: str) -> str:
    file = folder.path / name
    return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
