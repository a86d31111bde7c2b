"""What in the checkout, apart from a conflict, keeps an edit from being written."""

import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from ccbridge.core.errors import CcbError
from ccbridge.core.patterns import fold
from ccbridge.core.secrets import Credentials
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import GITLINK, Repo, git_version
from ccbridge.repo.landing import first_non_folder
from ccbridge.repo.line_ends import MAX_TEXT_BYTES, as_lf
from ccbridge.repo.merging import Edit
from ccbridge.repo.snapshots import take_snapshot
from ccbridge.system.spelling import join_command

_MOST_TOLD = 5
_SHOWS_EDITS_OUTSIDE_SPARSE = [2, 36]  # before that, `git status` overlooks a file that is written there


def obstacles(repo: Repo, edits: Sequence[Edit]) -> dict[str, str]:
    """Each edit starts from the file as git sees it now. A reason follows the path in a sentence."""
    deleted = {edit.path for edit in edits if edit.new is None}
    stored = repo.blobs({edit.old.blob for edit in edits if edit.old and edit.old.is_file})
    hides_edits = cache(lambda: git_version() < _SHOWS_EDITS_OUTSIDE_SPARSE)
    found = {}
    for path, old, new, _ in edits:
        if old and old.mode != GITLINK and not repo.exists(path) and (new is None or hides_edits()):
            widen = join_command(["git", "sparse-checkout", "add", posixpath.dirname(path) or f"/{path}"])
            found[path] = f"is left out of your sparse checkout: run `{widen}`"
        elif old and old.is_file and repo.exists(path):
            if problem := _differs_on_disk(repo, path, old.blob, stored.get(old.blob, b"")):
                found[path] = problem
        elif new and not (old and repo.exists(path)) and (other := _in_the_way(repo.root, path, deleted)):
            what = "a file that git ignores or ccb withholds" if other == path else other
            found[path] = f"would overwrite {what}: move that away"
    return found


def unwritable(repo: Repo, paths: Sequence[str]) -> dict[str, str]:
    folders = {path: first_non_folder(repo.root, path).parent for path in paths}
    return {
        path: f"cannot be written: make {folder} writable"
        for path, folder in folders.items()
        if not os.access(folder, os.W_OK | os.X_OK)
    }


def foresee(repo: Repo, base: str, work: str, credentials: Credentials, *, must_write: bool) -> dict[str, str]:
    """The obstacles that an apply would meet now. A file that the user is editing is left to the merge."""
    changes = list_changes(repo, base, work, renames=False)
    paths = [change.path for change in changes]
    found = unwritable(repo, paths) if must_write else {}
    # A snapshot of the checkout is taken only when there is a sign of trouble.
    is_suspect = repo.attribute("filter", paths) or any(
        _in_the_way(repo.root, each.path, set()) if each.status == "added" else not repo.exists(each.path)
        for each in changes
    )
    with suppress(CcbError):  # the checkout may be in any state just now, and `apply` will look again
        if is_suspect:
            now = take_snapshot(repo, credentials).tree
            old, new, ours = (repo.versions(tree, set(paths)) for tree in (base, work, now))
            edits = [Edit(path, old.get(path), new.get(path)) for path in paths if ours.get(path) == old.get(path)]
            found |= obstacles(repo, edits)
    return found


def explain(problems: dict[str, str]) -> str:
    told = [f"{path} {reason}." for path, reason in list(problems.items())[:_MOST_TOLD]]
    return " ".join([*told, *([f"So it is with {rest:,} more."] if (rest := len(problems) - len(told)) else [])])


def _differs_on_disk(repo: Repo, path: str, blob: str, stored: bytes) -> str | None:
    """A merge with the stored form would lose whatever else the file holds."""
    file = repo.root / path
    if not (file.is_file() and os.access(file, os.R_OK)):
        return "cannot be read: make it a readable file"
    if file.stat().st_size <= MAX_TEXT_BYTES and as_lf(file.read_bytes()) == as_lf(stored):
        return None
    if repo.line("hash-object", "--", path) == blob:
        return None
    if name := repo.attribute("filter", [path]).get(path):
        return f"is stored through the filter `{name}`, which ccb does not run: make that change yourself"
    return "is not as git last saw it: save it again"


def _in_the_way(root: Path, path: str, deleted: set[str]) -> str | None:
    """What stays, and lies where a new file or one of its folders must go."""
    first = first_non_folder(root, path)
    if not os.path.lexists(first):
        return None
    is_folder = first.is_dir() and not first.is_symlink()
    for file in (each for each in first.rglob("*") if each.is_symlink() or not each.is_dir()) if is_folder else [first]:
        name = file.relative_to(root).as_posix()
        if name not in deleted and not any(_is_other_case(root, name, each) for each in deleted):
            return name
    return None


def _is_other_case(root: Path, name: str, other: str) -> bool:
    if fold(name) != fold(other) or not os.path.lexists(root / other):
        return False
    return os.path.samestat((root / name).lstat(), (root / other).lstat())
