"""The copies in which agents write and commands run. They outlast a run, with what was built in them.

A copy never moves, because build products hold its path. One run has it at a time.
"""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import chain, count
from pathlib import Path

from ccbridge.core.patterns import is_within
from ccbridge.core.records import Record
from ccbridge.places import copies_home, project_copies
from ccbridge.repo.git import GitError, Repo, split_paths, write_git_folder
from ccbridge.repo.history import History
from ccbridge.repo.scrubbing import scrub
from ccbridge.repo.snapshots import EXCLUDE_FLAGS, Snapshot
from ccbridge.repo.worktrees import Worktree, lock_if_free
from ccbridge.system.platform import TEMP_FOLDERS, remove_tree, write_durably

_RECORD = "copy.json"
_MOST_NAMED = 100


class CopyRecord(Record):
    run: str = ""  # the folder of the run whose agents had it last
    unsaved: str = ""  # the step and first snapshot of a turn whose work may exist only here
    awaited: bool = False  # a caller that was asked for a review will read it
    touched: bool = False  # by an agent, or by a setup that failed or is outdated: what they left may mislead
    warm: bool = False  # the checks have run in it
    built: list[str] = []  # what setup and the checks make, and git does not ignore
    copied: list[str] = []  # from the checkout
    installed: str = ""  # a digest of what decided the dependencies, when setup last passed
    temp: str = ""
    product_bytes: int = 0

    @property
    def is_held(self) -> bool:
        return bool(self.unsaved or self.awaited) and os.path.exists(self.run)


class Copy(Worktree):
    def __init__(self, repo: Repo, base: Snapshot, history: History, run: Path | None, *, warmest: bool) -> None:
        """Takes the copy in which `run` has written, or else the warmest or the coldest one that is free."""
        folder, self._lock, self.record = _claim(project_copies(repo.root), str(run or ""), warmest)
        super().__init__(repo, folder, base)
        self.history = history
        self._is_used = False
        self.was_anothers = self.record.run != str(run)
        if self.was_anothers:
            self.record.run, self.record.unsaved = str(run or ""), ""
        self.record.awaited = False
        self._remove_private_files()  # left by a killed run

    @property
    def not_work(self) -> list[str]:
        return [*self.record.built, *self.record.copied]

    @property
    def temp(self) -> Path:
        """Not below the copy: a socket's whole path may have only 104 bytes."""
        if not self.record.temp:
            self.record.temp = tempfile.mkdtemp(prefix="ccb-", dir=next(iter(TEMP_FOLDERS), None))
            self.save()
        return Path(self.record.temp).resolve()

    def reset(self, tree: str, *, keep_products: bool = True) -> bool:
        self._is_used = True
        try:
            was_used = super().reset(tree, keep_products=keep_products)
            if was_used and not keep_products:
                scrub(self.path, self.folder.stat().st_mode)
        except (GitError, PermissionError):  # a command left something that is hard to remove: a read-only folder
            self.index.unlink(missing_ok=True)
            was_used = super().reset(tree)
        if not (was_used and keep_products):
            for entry in self.temp.iterdir() if self.record.temp else ():
                remove_tree(entry)
            self.record.touched, self.record.warm, self.record.installed = False, False, ""
            self.save()
        return was_used

    def adopt(self, tree: str, changed: Sequence[str] | None = None) -> None:
        super().adopt(tree, changed)
        self.history.write(self.path / ".git", tree, self.index)

    def keep_built(self) -> None:
        """Take all that is untracked now for the product of setup and the checks."""
        flags = ["--exclude-standard", *EXCLUDE_FLAGS]
        files = split_paths(self.git("ls-files", "-z", "--others", *flags))
        self.record.built = []
        for entry in self._untracked_entries("--no-empty-directory", *flags) if files else ():
            below = [file.rstrip("/") for file in files if is_within(file, entry)]
            # Named one by one where that is practical, so that the writer's own files beside them count as work.
            self.record.built += below if len(below) <= _MOST_NAMED else [posixpath.commonpath(below)]
        self.save()

    def neighbours(self) -> list[Path]:
        return [folder for folder in _folders(self.folder.parent) if folder != self.folder]

    def keep_stash(self, folder: Path) -> bool:
        """Saves what a command stashed as the HEAD of a bare repository, without the settings that it could plant."""
        stash = self.path / ".git/refs/stash"
        if not stash.is_file():
            return False
        write_git_folder(
            folder, self.repo.object_format, [self.repo.store / "objects"], stash.read_text("ascii").strip()
        )
        for objects in (self.path / ".git/objects").glob("??"):
            shutil.copytree(objects, folder / "objects" / objects.name, symlinks=True, dirs_exist_ok=True)
        return True

    def save(self) -> None:
        write_durably(self.folder / _RECORD, self.record.model_dump_json())

    def release(self) -> None:
        try:
            self._remove_private_files()
            if self._is_used:
                self.record.product_bytes = sum(_size(self.path / entry) for entry in self._untracked_entries())
            self.save()
        finally:
            self._lock.close()

    def _untracked_entries(self, *flags: str) -> list[str]:
        return [path.rstrip("/") for path in split_paths(self.git("ls-files", "-z", "--others", "--directory", *flags))]

    def _remove_private_files(self) -> None:
        for path in (self.path / name for name in self.record.copied):
            if path.parent.resolve().is_relative_to(self.path):
                remove_tree(path)
        if self.record.temp:
            remove_tree(Path(self.record.temp))
        self.record.copied, self.record.temp = [], ""


def trim_copies(most_bytes: float) -> None:
    """Remove copies, of any project and the longest unused first, until their build products fit."""
    records = sorted(copies_home().glob(f"*/*/{_RECORD}"), key=_last_used, reverse=True)
    kept = 0
    for folder in (record.parent for record in records):
        size = _read(folder).product_bytes
        if not (size and kept + size > most_bytes and _remove(folder)):
            kept += size


def remove_copies(repo: Repo) -> None:
    """The reading rooms too."""
    rooms = [lock.with_suffix("") for lock in repo.home.glob("worktrees/reading-*.lock")]
    for folder in [*rooms, *_folders(project_copies(repo.root))]:
        _remove(folder)
    for spare in repo.home.glob("worktrees/spare-*"):  # left by release 0.1
        remove_tree(spare)


def _claim(pool: Path, run: str, warmest: bool) -> tuple[Path, ExitStack, CopyRecord]:
    def preference(folder: Path) -> tuple[bool, int]:
        record = _read(folder)
        warmth = record.warm + (record.warm and not record.touched)
        return bool(run) and record.run == run, warmth if warmest else -warmth

    copies_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    pool.mkdir(exist_ok=True)
    for folder in chain(sorted(_folders(pool), key=preference, reverse=True), (pool / str(n) for n in count(1))):
        with ExitStack() as lock:
            if lock_if_free(folder, lock) and ((record := _read(folder)).run == run or not record.is_held):
                folder.mkdir(exist_ok=True)
                return folder, lock.pop_all(), record
    raise AssertionError("unreachable")


def _folders(pool: Path) -> list[Path]:
    return sorted(path for path in pool.glob("*") if path.name.isdigit())


def _read(folder: Path) -> CopyRecord:
    try:
        return CopyRecord.model_validate_json((folder / _RECORD).read_bytes())
    except (OSError, ValueError):
        return CopyRecord()


def _remove(folder: Path) -> bool:
    with ExitStack() as lock:
        if lock_if_free(folder, lock) and not (record := _read(folder)).is_held:
            # These go first, so that what a kill leaves is never taken for a whole copy.
            for path in [*folder.glob("ccb.*"), *([Path(record.temp)] if record.temp else []), folder]:
                remove_tree(path)
            return True
    return False


def _last_used(record: Path) -> float:
    try:
        return record.stat().st_mtime
    except OSError:  # another run has just removed it
        return 0


def _size(entry: Path | os.DirEntry[str]) -> int:
    if entry.is_symlink() or not entry.is_dir():
        return os.lstat(entry).st_size
    with suppress(OSError), os.scandir(entry) as entries:
        return sum(map(_size, entries))
    return 0
