"""Replace files in the checkout: all of them or none, even across a power cut.

The old files are copied to the state folder, and the new ones written beside their places, before a journal says that
writing has begun. From then on each step is one rename, so a file is always wholly old or wholly new. A file that is
neither has been edited by the user since, and is never touched.
"""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ccbridge.core.errors import CcbError
from ccbridge.core.patterns import fold
from ccbridge.core.records import Record
from ccbridge.system.platform import EXECUTABLE_BIT, WINDOWS, despite_read_only, remove_tree, write_durably

_JOURNAL = "journal.json"
Phase = Literal["untouched", "writing", "undoing"]


class FileStep(Record):
    path: str
    before: str  # a digest, or empty for no file
    after: str
    waiting: str  # the new file, until it is renamed into place


class LandingJournal(Record):
    label: str = ""
    phase: Phase = "untouched"
    steps: list[FileStep] = []


def digest(root: Path, path: str) -> str:
    """Empty unless a file or a link is there, and not behind a link."""
    file = root / path
    if os.path.realpath(file.parent) != str(file.parent):
        return ""
    if file.is_symlink():
        return f"link {os.readlink(file)}"
    if not file.is_file():
        return ""
    with file.open("rb") as opened:
        return f"{hashlib.file_digest(opened, 'sha256').hexdigest()} {file.stat().st_mode & EXECUTABLE_BIT}"


def first_non_folder(root: Path, path: str) -> Path:
    """The first part of the path that is missing, a file or a link; or else the path itself."""
    entry = root
    for name in path.split("/"):
        entry /= name
        if entry.is_symlink() or not entry.is_dir():
            break
    return entry


class Landing:
    def __init__(self, root: Path, folder: Path) -> None:
        """The caller holds the lock on `folder`, which has the journal and the old files."""
        self._root, self._folder = root, folder
        try:
            self.journal = LandingJournal.model_validate(json.loads((folder / _JOURNAL).read_bytes()))
        except FileNotFoundError:
            self.journal = LandingJournal()
        except ValueError as error:
            raise CcbError(
                f"{folder / _JOURNAL} is damaged, so an interrupted apply cannot be finished. Look at `git status`; "
                f"your files as they were lie in {folder / 'before'}. Then delete {folder}."
            ) from error
        self._names = Counter(fold(step.path) for step in self.journal.steps)

    def prepare(self, label: str, files: Mapping[str, Path | None], before: Mapping[str, str]) -> None:
        """`files` has each path's new file, or None to delete it. `before` has the digests that they replace."""
        token, steps = os.urandom(4).hex(), []
        for number, path in enumerate(files):
            beside = first_non_folder(self._root, path).relative_to(self._root)
            waiting = beside.with_name(f".ccb-{token}-{number}").as_posix()
            steps.append(FileStep(path=path, before=before.get(path, ""), after="", waiting=waiting))
        self.journal, self._names = LandingJournal(label=label, steps=steps), Counter(map(fold, files))
        self._folder.mkdir(exist_ok=True)
        self._enter("untouched")
        for step in steps:
            if step.before:
                _copy(self._root / step.path, self._backup(step))
            if source := files[step.path]:
                _copy(source, self._root / step.waiting)
                _inherit(self._root / step.path if step.before else None, self._root / step.waiting)
                step.after = digest(self._root, step.waiting)
        _sync_folders({self._folder.parent, *(self._backup(step).parent for step in steps)})
        _sync_folders({(self._root / step.waiting).parent for step in steps})
        self._enter("writing")

    def edited(self) -> list[str]:
        """The files whose present state rules out finishing."""
        return [step.path for step in self.journal.steps if not self._can_finish(step)]

    def finish(self) -> None:
        for step in self.journal.steps:
            if not step.after and self._look(step) == step.before:
                self._remove(step)
        for step in self.journal.steps:
            if step.after and self._is_waiting(step):
                _move(self._root / step.waiting, self._root / step.path)
        self._sync()

    def undo(self) -> None:
        if self.journal.phase != "untouched":
            self._enter("undoing")
            done = [s for s in self.journal.steps if not self._is_waiting(s) and self._look(s) == s.after]
            for step in done:
                if step.after and not step.before:
                    self._remove(step)
            for step in done:
                if step.before and not self._is_blocked(step):
                    _copy(self._backup(step), old := self._root / f"{step.waiting}-old")
                    _move(old, self._root / step.path)
            self._sync()
            self._enter("untouched")

    def close(self) -> None:
        for step in self.journal.steps:
            for name in (step.waiting, f"{step.waiting}-old"):
                remove_tree(self._root / name)
        (self._folder / _JOURNAL).unlink(missing_ok=True)
        remove_tree(self._folder)

    def _can_finish(self, step: FileStep) -> bool:
        now = self._look(step)
        if step.after and not self._is_waiting(step):  # the user may build on a new file, but not have put it back
            return now == step.after or now not in (step.before, "")
        return now in (step.before, step.after)

    def _is_waiting(self, step: FileStep) -> bool:
        return os.path.lexists(self._root / step.waiting)

    def _is_blocked(self, step: FileStep) -> bool:
        """By what the user has put where the file, or one of its folders, was."""
        file, below = self._root / step.path, first_non_folder(self._root, step.path)
        return os.path.lexists(below) if below != file else not file.is_symlink() and any(file.glob("*"))

    def _look(self, step: FileStep) -> str:
        found = digest(self._root, step.path)
        # Where case or the form of accents is ignored, the old and the new name of one file both lead to it.
        if found and self._names[fold(step.path)] > 1:
            named = [self._root / part for part in [Path(step.path), *Path(step.path).parents[:-1]]]
            return found if all(each.name in os.listdir(each.parent) for each in named) else ""
        return found

    def _remove(self, step: FileStep) -> None:
        file = self._root / step.path
        if self._look(step):
            despite_read_only(file, file.unlink)
        with suppress(OSError):  # as git does, up to the first folder that holds something
            for folder in [file, *file.parents][0 if file.is_dir() else 1 :]:
                if folder in (self._root, Path.cwd()):
                    break
                folder.rmdir()

    def _backup(self, step: FileStep) -> Path:
        return self._folder / "before" / step.path

    def _enter(self, phase: Phase) -> None:
        self.journal.phase = phase
        write_durably(self._folder / _JOURNAL, json.dumps(self.journal.model_dump()))
        _sync_folders({self._folder})

    def _sync(self) -> None:
        _sync_folders({self._root / folder for step in self.journal.steps for folder in Path(step.path).parents})


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_tree(target)
    if source.is_symlink():
        target.symlink_to(os.readlink(source))
        return
    # Private until it has its own permissions.
    with source.open("rb") as old, open(target, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as new:
        shutil.copyfileobj(old, new)
        new.flush()
        shutil.copymode(source, target)
        os.fsync(new.fileno())


def _inherit(old: Path | None, new: Path) -> None:
    """The owner and the extended attributes, which hold access lists, as far as this user may set them."""
    if WINDOWS or old is None or old.is_symlink() or new.is_symlink():
        return
    mode, status = new.stat().st_mode, old.stat()
    with suppress(OSError):
        shutil.chown(new, status.st_uid, status.st_gid)
    with suppress(OSError):
        shutil.copystat(old, new)
        os.utime(new)
        new.chmod(mode)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    despite_read_only(target, lambda: source.replace(target))


def _sync_folders(folders: set[Path]) -> None:
    for folder in folders:
        with suppress(OSError):  # it is gone, or the system cannot open a folder
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
