"""Bring a run's work into the user's checkout: all of it or none, and never through their index."""

import stat
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ccbridge.core.errors import CcbError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.secrets import Credentials
from ccbridge.core.text import some
from ccbridge.places import make_project_home, unfinished_apply
from ccbridge.repo.git import GITLINK, Repo, Version, join_paths
from ccbridge.repo.landing import Landing, digest
from ccbridge.repo.line_ends import CRLF, MAX_TEXT_BYTES, as_lf, with_ends_of
from ccbridge.repo.merging import Edit, merge, read_patch
from ccbridge.repo.obstacles import explain, obstacles, unwritable
from ccbridge.repo.snapshots import take_snapshot


class DoesNotApply(CcbError):
    exit_code = Outcome.BLOCKED.exit_code


class Recovered(NamedTuple):
    label: str
    is_applied: bool
    edited: list[str]  # by the user since, which is why it was undone


def apply_patch(
    repo: Repo,
    patch: Path,
    base: str,
    credentials: Credentials,
    label: str = "",
    *,
    renamed: Mapping[str, str] | None = None,
    on_written: Callable[[bool], None] = lambda has_moved_on: None,
) -> bool:
    """Returns whether the checkout had moved on, so that the result is not the tree that was checked.

    `renamed` maps new paths to old ones. `on_written` is told the same while the journal still exists.
    """
    with _lock(repo):
        _recover(repo, lambda label: None)
        work = read_patch(patch.read_bytes())
        try:
            # Taken first, so that an edit made at any moment from here on is noticed.
            before = {edit.path: digest(repo.root, edit.path) for edit in work if edit.old}
        except OSError as error:
            raise DoesNotApply(f"Nothing was applied ({error}). Fix that, then apply again.") from error
        now = take_snapshot(repo, credentials).tree
        edits, conflicts = merge(repo, work, repo.versions(now, {edit.path for edit in work}))
        if conflicts:
            raise DoesNotApply(
                f"Nothing was applied. {explain(conflicts)} "
                f"Set your own edits to those files aside and apply again, or merge {patch} by hand."
            )
        if problems := unwritable(repo, [edit.path for edit in edits]) | obstacles(repo, edits):
            raise DoesNotApply(f"Nothing was applied. {explain(problems)} Then apply again, or use {patch} by hand.")
        landing = Landing(repo.root, unfinished_apply(repo.home))
        with tempfile.TemporaryDirectory(dir=repo.store) as folder:
            _land(landing, label, _new_files(repo, now, edits, renamed or {}, Path(folder)), before)
        on_written(now != base)
        landing.close()
    return now != base


def recover(repo: Repo, on_written: Callable[[str], None]) -> Recovered | None:
    """Finish an apply that was cut off or, if the user has since edited a file that it had yet to write, undo it."""
    if not unfinished_apply(repo.home).exists():
        return None
    with _lock(repo):
        return _recover(repo, on_written)


def _recover(repo: Repo, on_written: Callable[[str], None]) -> Recovered | None:
    landing = Landing(repo.root, unfinished_apply(repo.home))
    journal = landing.journal
    edited = landing.edited() if journal.phase == "writing" else []
    is_applied = journal.phase == "writing" and not edited
    if is_applied:
        try:
            landing.finish()
        except OSError:
            is_applied = False
    if is_applied:
        on_written(journal.label)
    else:
        landing.undo()
    landing.close()
    return Recovered(journal.label, is_applied, edited) if journal.steps else None


def _land(landing: Landing, label: str, files: Mapping[str, Path | None], before: Mapping[str, str]) -> None:
    try:
        landing.prepare(label, files, before)
        if edited := landing.edited():
            raise DoesNotApply(f"Nothing was applied, because {some(edited)} changed just now. Apply again.")
        landing.finish()
    except (OSError, DoesNotApply, KeyboardInterrupt) as error:
        try:
            landing.undo()
            landing.close()
        except OSError as problem:
            raise CcbError(
                f"Applying failed part-way ({error}), and so did undoing it ({problem}). "
                "Fix that; the next ccb command then puts your files right."
            ) from problem
        if not isinstance(error, OSError):
            raise
        raise DoesNotApply(
            f"Nothing was applied, because the checkout cannot be written ({error}). Fix that, then apply again."
        ) from error


def _new_files(
    repo: Repo, now: str, edits: Sequence[Edit], renamed: Mapping[str, str], folder: Path
) -> dict[str, Path | None]:
    """Each file as it is to lie in the checkout. What a sparse checkout leaves out is written whole."""
    new = {edit.path: edit.new for edit in edits if edit.new and edit.new.mode != GITLINK}
    old = {edit.path: edit.old for edit in edits if edit.old and edit.old.is_file and repo.exists(edit.path)}
    with repo.scratch_index(now) as index:  # from the tree, for its attributes
        repo.set_versions(index, new)
        repo.git(
            "checkout-index", f"--prefix={folder.as_posix()}/", "-z", "--stdin", index=index, stdin=join_paths(new)
        )
    earlier = {path: name for path in new if new[path].is_file and (name := renamed.get(path, path)) in old}
    stored = repo.blobs({each.blob for path, name in earlier.items() for each in (new[path], old[name])})
    for path, name in earlier.items():
        _keep_line_ends(repo.root / name, folder / path, stored[old[name].blob], stored[new[path].blob])
        (folder / path).chmod(_kept_permissions(repo.root / name, old[name], new[path]))
    return {edit.path: folder / edit.path if edit.path in new else None for edit in edits}


def _keep_line_ends(present: Path, checked_out: Path, old: bytes, new: bytes) -> None:
    """git gives a file the line ends that its settings ask for, which need not be those that it has."""
    if b"\0" in old or b"\0" in new or max(present.stat().st_size, checked_out.stat().st_size) > MAX_TEXT_BYTES:
        return
    on_disk, converted = present.read_bytes(), checked_out.read_bytes()
    if b"\n" not in on_disk or as_lf(on_disk) != as_lf(old) or as_lf(converted) != as_lf(new):
        return  # it has none yet, or git converts more than line ends
    is_verbatim = on_disk == old and (CRLF in new or converted == new)
    checked_out.write_bytes(new if is_verbatim else with_ends_of(on_disk, new))


def _kept_permissions(present: Path, old: Version, new: Version) -> int:
    mode = stat.S_IMODE(present.stat().st_mode)
    if old.mode == new.mode:
        return mode
    return mode | (mode & 0o444) >> 2 if new.mode.endswith("755") else mode & ~0o111


def _lock(repo: Repo) -> FileLock:
    return FileLock(make_project_home(repo.root) / "apply.lock")
