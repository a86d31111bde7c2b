"""Where ccb keeps things. The status line and the hooks import this, so it must load quickly."""

import hashlib
import json
import os
import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

_OWNER = "checkout.json"
_GIT_MARKS = [".git/description", ".git/hooks", ".git/config", ".git/HEAD", ".git/refs", ".git"]
_MOST_MARKS = 20
_FIXED_TIMES = 400_000_000_000  # archives and image builders give every file a time before this, in 1982


class _Owner(NamedTuple):
    """What tells a checkout from its clones and copies, with nothing written in it.

    A move keeps the times of its files and, on one disk, its inode. An inode alone would not do: they are reused.
    """

    path: str
    device: int
    inode: int
    marks: dict[str, int]  # when some of its files were written
    earlier: list[str]

    def is_at(self, folder: Path) -> bool:
        try:
            status = folder.stat()
        except OSError:
            return False
        if status.st_dev == self.device and status.st_ino != self.inode:
            return False
        return any(_written(folder / name) == time for name, time in self.marks.items())


def state_home() -> Path:
    if chosen := os.environ.get("CCBRIDGE_HOME"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_state_path("ccbridge").resolve()


def copies_home() -> Path:
    """Where commands run. Not the state folder: on macOS that has a space in it, which breaks many builds."""
    import platformdirs

    cache = platformdirs.user_cache_path("ccbridge", appauthor=False).resolve()
    # CI jobs put the cache in their checkout. A home that is a repository holds the state folder as well.
    checkouts = [folder for folder in cache.parents if (folder / ".git/HEAD").exists()]
    is_in_a_checkout = any(not state_home().is_relative_to(folder) for folder in checkouts)
    return state_home() / "copies" if os.environ.get("CCBRIDGE_HOME") or is_in_a_checkout else cache


def project_copies(root: Path) -> Path:
    """A short name, since some builds and sockets fail on long paths."""
    return copies_home() / project_home(root).name[-8:]


def project_home(root: Path) -> Path:
    """The folder for one checkout's runs and messages. It is named after the first path, and follows a move."""
    usual = _named_home(root, 0)
    owner = _owner(usual)
    if owner is None and usual.exists():  # release 0.1 recorded none
        return record_owner(usual, root)
    if owner and owner.path == str(root) and owner.is_at(root):
        return usual
    owners = {home: each for home in sorted(usual.parent.glob("*")) if (each := _owner(home))}
    for home, each in sorted(owners.items(), key=lambda pair: pair[1].path != str(root)):
        if each.is_at(root) and each.path == str(root):
            return home
        if each.is_at(root) and not each.is_at(Path(each.path)):
            return record_owner(home, root)
    for home, each in owners.items():
        # A project that was deleted and cloned again keeps its records; one that was only set aside takes them along.
        if each.path == str(root) and not any(map(each.is_at, root.parent.glob("*"))):
            return home
    return next(home for number in count() if (home := _named_home(root, number)) not in owners)


def make_project_home(root: Path) -> Path:
    """The same, created private to the user."""
    state_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (home := project_home(root)).exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        record_owner(home, root)
    return home


def homes_holding(name: str, roots: list[Path]) -> list[Path]:
    """The folders of these checkouts that have this file. Quicker than asking for each one's folder."""
    found = []
    for file in sorted(state_home().glob(f"projects/*/{name}")) if roots else []:
        home, owner = file.parent, _owner(file.parent)
        likely = (root for root in roots if (owner.path == str(root) if owner else home == _named_home(root, 0)))
        if any(project_home(root) == home for root in likely):
            found.append(home)
    return found


def record_owner(home: Path, root: Path) -> Path:
    with suppress(OSError):  # it only costs the records their way back after a move
        status, last = root.stat(), _owner(home)
        names = _GIT_MARKS if (root / ".git").exists() else sorted(os.listdir(root))[:_MOST_MARKS]
        marks = {name: time for name in names if (time := _written(root / name))}
        earlier = [path for path in [*last.earlier, last.path] if path != str(root)] if last else []
        if (owner := _Owner(str(root), status.st_dev, status.st_ino, marks, earlier)) != last:
            unfinished = home / f".{_OWNER}.{os.urandom(4).hex()}"
            unfinished.write_text(json.dumps(owner._asdict()), encoding="utf-8")
            unfinished.replace(home / _OWNER)
    return home


def after_moves(home: Path, path: str) -> str:
    """Where a stored path is now, if it lay in the checkout and that has moved."""
    owner = _owner(home)
    if owner is None or Path(path).is_relative_to(owner.path):
        return path
    old = next((each for each in reversed(owner.earlier) if Path(path).is_relative_to(each)), None)
    return str(owner.path / Path(path).relative_to(old)) if old else path


def unfinished_apply(home: Path) -> Path:
    return home / "applying"


def mailbox_path(root: Path) -> Path:
    return project_home(root) / "mailbox.sqlite"


def workspace_root(folder: Path) -> Path:
    """The folder's git root or, outside git, the folder itself. No process is started."""
    real = folder.resolve()
    return next((each for each in (real, *real.parents) if (each / ".git").exists()), real)


def _named_home(root: Path, number: int) -> Path:
    name = re.sub(r"[^\w.-]", "_", root.name, flags=re.ASCII)[:30]
    return state_home() / "projects" / f"{name}-{hashlib.sha256(bytes(root) + bytes(number)).hexdigest()[:10]}"


def _owner(home: Path) -> _Owner | None:
    try:
        stored = json.loads((home / _OWNER).read_bytes())
        return _Owner(*(stored[name] for name in _Owner._fields))
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _written(path: Path) -> int | None:
    """In milliseconds, which survive a move to another kind of disk."""
    try:
        time = path.lstat().st_mtime_ns // 10**6
    except OSError:
        return None
    return time if time > _FIXED_TIMES else None
