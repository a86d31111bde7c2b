"""The files that `copy` brings from the checkout for commands."""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import Patterns, is_within
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import MAX_NEW_BYTES, MAX_NEW_FILES, Snapshot, ignored_paths
from ccbridge.system.platform import remove_tree


def find_copied(repo: Repo, base: Snapshot, patterns: Sequence[str]) -> list[str]:
    """The files and folders that the patterns name, and that a copy would otherwise lack."""
    if not patterns:
        return []
    for pattern in patterns:
        if pattern.startswith("~") or not {"..", ".git"}.isdisjoint(Path(pattern).parts):
            raise UsageError(f"`copy` names {pattern}, which is not one of the project's files. Name one such as .env.")
    named = Patterns(pattern.removeprefix("./") for pattern in patterns)
    absent = [*ignored_paths(repo), *(each.path for each in [*base.withheld, *base.left_out])]
    found = {path for path in absent if path in named or (f"{path}/" in named and (repo.root / path).is_dir())}
    for pattern in patterns:  # git lists nothing inside an ignored folder
        matches = glob.glob(pattern.strip("/"), root_dir=repo.root, recursive=True, include_hidden=True)
        found |= {path for each in matches if is_within(path := Path(each).as_posix(), *absent)}
    entries = sorted(path for path in found if found.isdisjoint(each.as_posix() for each in Path(path).parents))
    size = 0
    for number, file in enumerate(files_below(repo.root, entries)):
        size += file.stat().st_size
        if size > MAX_NEW_BYTES or number > MAX_NEW_FILES:
            raise UsageError(
                f"The files under `copy` are over the limit of {MAX_NEW_BYTES // 10**6} MB or {MAX_NEW_FILES:,} "
                "files. Name fewer, and let `setup` build the rest."
            )
    return [entry for entry in entries if (repo.root / entry).exists()]


def bring(checkout: Path, copy: Path, entries: Sequence[str]) -> None:
    """As real files, so that no command writes through to the checkout."""
    for file in files_below(checkout, entries):
        target = copy / file.relative_to(checkout)
        if target.parent.resolve().is_relative_to(copy) and _stamp(target) != _stamp(file):
            remove_tree(target)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, target)


def files_below(root: Path, entries: Iterable[str]) -> Iterator[Path]:
    for entry in entries:
        below = (Path(folder, name) for folder, _, names in os.walk(root / entry) for name in names)
        yield from filter(Path.is_file, below if (root / entry).is_dir() else [root / entry])


def _stamp(file: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        found = file.lstat()
        return found.st_size, found.st_mtime_ns, found.st_mode
    return None
