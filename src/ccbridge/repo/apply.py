"""Bring a run's work into the user's checkout: all of it or none, and never through their index."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from ccbridge.core.errors import CcbError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.secrets import Credentials
from ccbridge.core.text import some
from ccbridge.repo.changes import list_changes, make_patch
from ccbridge.repo.git import GitError, Repo, join_paths
from ccbridge.repo.snapshots import take_snapshot
from ccbridge.system import remove_tree


class DoesNotApply(CcbError):
    exit_code = Outcome.BLOCKED.exit_code


def apply_patch(repo: Repo, patch: Path, base: str, credentials: Credentials, backup: Path) -> bool:
    """Returns whether the checkout had moved on, so that the result is not the tree that was checked."""
    now = take_snapshot(repo, credentials).tree
    try:
        # Merging in the store lets `--3way` work although the user has unstaged edits.
        with repo.scratch_index() as index:
            repo.git("read-tree", now, index=index)
            repo.git("apply", "--cached", "--3way", "--whitespace=nowarn", str(patch), index=index)
            merged = repo.line("write-tree", index=index)
        if merged != now:
            _write(repo, now, merged, backup)
    except GitError as error:
        if _is_there_already(repo, patch, now):
            return True
        raise DoesNotApply(
            f"Nothing was applied, because the work does not fit the checkout as it is now ({error}). "
            f"Set your own edits to those files aside and apply again, or merge {patch} by hand."
        ) from error
    return now != base


def _is_there_already(repo: Repo, patch: Path, now: str) -> bool:
    """As after an apply whose ccb was killed before it could record that."""
    with suppress(GitError), repo.scratch_index() as index:
        repo.git("read-tree", now, index=index)
        repo.git("apply", "--cached", "--reverse", "--whitespace=nowarn", str(patch), index=index)
        # Reversing must give the very files that the patch started from, not merely find similar lines.
        undone = repo.line("write-tree", index=index)
        return make_patch(repo, undone, now) == patch.read_bytes()
    return False


def _write(repo: Repo, now: str, merged: str, backup: Path) -> None:
    changes = list_changes(repo, now, merged, renames=False)
    absent = [change for change in changes if change.status != "added" and not repo.exists(change.path)]
    if deleted := [change.path for change in absent if change.status == "deleted"]:
        raise DoesNotApply(
            f"Nothing was applied: it deletes {some(deleted)}, which your sparse checkout leaves out. "
            "Widen it with `git sparse-checkout add`, then apply again."
        )
    # What a sparse checkout leaves out is written whole, and git then shows it as edited.
    with repo.scratch_index() as index:
        repo.git("read-tree", now, index=index)
        removed = join_paths(change.path for change in absent)
        repo.git("update-index", "--force-remove", "-z", "--stdin", index=index, stdin=removed)
        on_disk = repo.line("write-tree", index=index)
    with tempfile.TemporaryDirectory(dir=repo.store) as folder:
        # As a file, so that git, which outlives a killed ccb, has all of it and finishes.
        patch = Path(folder, "patch")
        patch.write_bytes(make_patch(repo, on_disk, merged))
        repo.git("apply", "--check", "--whitespace=nowarn", str(patch))
        _apply_or_undo(repo, patch, [change.path for change in changes], backup)


def _apply_or_undo(repo: Repo, patch: Path, paths: list[str], backup: Path) -> None:
    existing = [path for path in paths if (repo.root / path).is_symlink() or (repo.root / path).is_file()]
    # A folder of its own: after a crash, an earlier attempt's may hold the only copy of the user's edits.
    backup.mkdir(parents=True, exist_ok=True)
    backup = Path(tempfile.mkdtemp(dir=backup))
    for path in existing:
        _copy(repo.root / path, backup / path)
    try:
        repo.git("apply", "--whitespace=nowarn", str(patch))
    except GitError as error:
        # git removes old files before it writes new ones, and does not go back when a write fails.
        try:
            _restore(repo.root, paths, existing, backup)
        except OSError as problem:
            raise CcbError(
                f"Applying failed part-way ({error}), and so did undoing it ({problem}). "
                f"Copy your files back from {backup}."
            ) from problem
        remove_tree(backup)
        raise DoesNotApply(
            f"Nothing was applied, because the checkout cannot be written ({error}). Fix that, then apply again."
        ) from error
    remove_tree(backup)


def _restore(root: Path, paths: list[str], existing: list[str], backup: Path) -> None:
    """Everything is removed before anything is copied back, because on a full disk that makes the room."""
    for path in paths:
        target = root / path
        if os.path.lexists(target) and os.access(target.parent, os.W_OK) and (path in existing or not target.is_dir()):
            remove_tree(target)
    for path in existing:
        if not os.path.lexists(root / path):
            _copy(backup / path, root / path)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)
