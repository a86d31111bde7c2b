"""The store's own hold on the objects of a run's trees, which the user's `git gc` may take from the repository.

git writes no object that it can borrow, so even a tree that ccb made may lie in the repository alone.
Each object is taken once: a loose one as a hard link, the others in one pack of what is new.
"""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from ccbridge.repo.git import Repo, join_lines
from ccbridge.system.platform import remove_tree, write_durably

_PACK = "kept"
_LOCK = "kept.lock"
_RECORD = "kept-trees"  # those whose every object the store has
_REMEMBERED = 16  # trees; what an older one shares with a new one is nearly always in these too


def keep(repo: Repo, trees: Iterable[str]) -> None:
    lenders, record = repo.borrowed_objects(), repo.store / _RECORD
    with FileLock(repo.store / _LOCK):
        whole = record.read_text(encoding="utf-8").split() if record.exists() else []
        if lenders and (new := [tree for tree in dict.fromkeys(trees) if tree not in whole]):
            objects = _objects(repo, new, whole)
            take_objects(repo, objects, repo.store / "objects", lenders)
            whole += [tree for tree in new if tree in objects]
            write_durably(record, "\n".join(whole[-_REMEMBERED:]))


def keep_only(repo: Repo, trees: Iterable[str], spared_seconds: float) -> None:
    """Free all else, except loose objects so new that a run which is starting may not have recorded them yet."""
    lenders = repo.borrowed_objects()
    with FileLock(repo.store / _LOCK):
        needed = _objects(repo, sorted(repo.present(trees)), [])
        (repo.store / _RECORD).unlink(missing_ok=True)
        # Under a new name: on Windows, git cannot replace a pack with the same one while it reads that.
        pack = take_objects(repo, needed, repo.store / "objects", lenders, f"{_PACK}-{os.urandom(4).hex()}")
        # The index goes first, since git takes it for a promise of the pack.
        for file in sorted((repo.store / "objects/pack").glob(f"{_PACK}-*")):
            if file.stem != pack:
                remove_tree(file)
        names, limit = set(needed), time.time() - spared_seconds
        for file in (repo.store / "objects").glob("??/*"):
            if file.parent.name + file.name not in names and file.stat().st_mtime <= limit:
                remove_tree(file)


def drop_fetched(repo: Repo, spared_seconds: float) -> None:
    """Free the history of pull requests, after `keep_only`. All of it or none, since one pack builds on another."""
    with FileLock(repo.store / _LOCK):
        files = sorted((repo.store / "objects/pack").glob("pack-*"))
        if all(file.stat().st_mtime <= time.time() - spared_seconds for file in files):
            for file in files:
                remove_tree(file)


def take_objects(
    repo: Repo, names: Iterable[str], objects: Path, lenders: Sequence[Path], pack: str = _PACK
) -> str | None:
    """Put them in the folder `objects`. Returns the name of the pack, if some could not be linked."""
    if not (packed := [name for name in names if not _link_loose(str(objects), name, lenders)]):
        return None
    (objects / "pack").mkdir(exist_ok=True)
    # With no search for deltas, packed objects are copied as they are.
    flags = ["-q", "--window=0", "--compression=1", "--delta-base-offset", str(objects / "pack" / pack)]
    written = repo.git("-c", "pack.packSizeLimit=0", "pack-objects", *flags, stdin=join_lines(packed))
    return f"{pack}-{written.decode().strip()}"


def _objects(repo: Repo, trees: Sequence[str], apart_from: Sequence[str]) -> list[str]:
    """What a partial clone lacks is left to its remote."""
    asked = join_lines([*trees, *(f"^{tree}" for tree in apart_from)])
    flags = ["--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing"]
    return repo.git("rev-list", *flags, "--stdin", stdin=asked).decode().split() if trees else []


def _link_loose(objects: str, name: str, lenders: Sequence[Path]) -> bool:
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
