"""The store's own hold on the objects of a run's trees, which the user's `git gc` may take from the repository.

git writes no object that it can borrow, so even a tree that ccb made may lie in the repository alone.
Each object is taken once: a loose one as a hard link, the others in one pack of what is new.
"""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from ccbridge.repo.git import Repo
from ccbridge.system.platform import remove_tree, write_durably

_PACK = "kept"
_REMEMBERED = 16  # trees; what an older one shares with a new one is nearly always in these too


def keep(repo: Repo, trees: Iterable[str]) -> None:
    lenders = repo.borrowed_objects()
    with _lock(repo):
        whole = _whole_trees(repo)
        if lenders and (new := [tree for tree in dict.fromkeys(trees) if tree not in whole]):
            objects = _objects(repo, new, whole)
            _pack(repo, [each for each in objects if not _hold_loose(repo, each, lenders)])
            whole += [tree for tree in new if tree in objects]
            write_durably(_record(repo), "\n".join(whole[-_REMEMBERED:]))


def keep_only(repo: Repo, trees: Iterable[str], spared_seconds: float) -> None:
    """Free all else, except loose objects so new that a run which is starting may not have recorded them yet."""
    lenders = repo.borrowed_objects()
    with _lock(repo):
        needed = _objects(repo, sorted(repo.present(trees)), [])
        _record(repo).unlink(missing_ok=True)
        pack = _pack(repo, [each for each in needed if not _hold_loose(repo, each, lenders)])
        # The index goes first, since git takes it for a promise of the pack.
        for file in sorted((repo.store / "objects/pack").glob(f"{_PACK}-*")):
            if file.stem != pack:
                remove_tree(file)
        names, limit = set(needed), time.time() - spared_seconds
        for file in (repo.store / "objects").glob("??/*"):
            if file.parent.name + file.name not in names and file.stat().st_mtime <= limit:
                remove_tree(file)


def _objects(repo: Repo, trees: Sequence[str], apart_from: Sequence[str]) -> list[str]:
    """What a partial clone lacks is left to its remote."""
    asked = "".join(f"{line}\n" for line in [*trees, *(f"^{tree}" for tree in apart_from)]).encode()
    flags = ["--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing"]
    return repo.git("rev-list", *flags, "--stdin", stdin=asked).decode().split() if trees else []


def _hold_loose(repo: Repo, name: str, lenders: Sequence[Path]) -> bool:
    return link_loose(f"{repo.store}/objects", name, lenders)


def link_loose(objects: str, name: str, lenders: Sequence[Path]) -> bool:
    """Whether the folder now has the object as a file of its own."""
    # Plain strings: the first run in a repository comes here once for each file.
    folder = f"{objects}/{name[:2]}"
    if os.path.exists(f"{folder}/{name[2:]}"):
        return True
    for lender in lenders:
        if os.path.exists(source := f"{lender}/{name[:2]}/{name[2:]}"):
            with suppress(OSError):  # another disk, or another user's file
                os.makedirs(folder, exist_ok=True)
                os.link(source, f"{folder}/{name[2:]}")
                return True
    return False


def _pack(repo: Repo, objects: Collection[str]) -> str | None:
    if not objects:
        return None
    asked = "".join(f"{each}\n" for each in objects).encode()
    # With no search for deltas, packed objects are copied as they are.
    flags = ["-q", "--window=0", "--compression=1", "--delta-base-offset"]
    prefix = repo.store / "objects/pack" / _PACK
    prefix.parent.mkdir(exist_ok=True)
    written = repo.git("-c", "pack.packSizeLimit=0", "pack-objects", *flags, str(prefix), stdin=asked)
    return f"{_PACK}-{written.decode().strip()}"


def _whole_trees(repo: Repo) -> list[str]:
    return _record(repo).read_text(encoding="utf-8").split() if _record(repo).exists() else []


def _record(repo: Repo) -> Path:
    return repo.store / "kept-trees"


def _lock(repo: Repo) -> FileLock:
    return FileLock(repo.store / "kept.lock")
