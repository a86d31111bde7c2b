"""Bring a relay's patch into the checkout: all of it, or what has come since the last time."""

from collections.abc import Callable
from pathlib import Path

from ccbridge.checks.protection import DEPENDENCIES
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.patterns import Patterns
from ccbridge.core.text import some
from ccbridge.repo.apply import apply_patch
from ccbridge.repo.bases import current_branch
from ccbridge.repo.branching import is_in_head
from ccbridge.repo.changes import list_changes, make_patch
from ccbridge.repo.commit_trees import changed_between
from ccbridge.repo.git import Repo
from ccbridge.repo.merging import read_patch
from ccbridge.repo.snapshots import take_snapshot
from ccbridge.runs.lifecycle import is_finished
from ccbridge.runs.store import PATCH, RunFolder, damaged
from ccbridge.system.spelling import join_command
from ccbridge.workflows.relay.branch import branch_work
from ccbridge.workflows.relay.records import RelaySpec, RelayState


def patch_of(folder: RunFolder) -> Path:
    if not (state := folder.state_as(RelayState)).files:
        if not is_finished(state):  # after a kill, a turn's work may lie only in its copy
            saved = "".join(
                f" `git apply` takes an unfinished one's from {path}." for path in folder.unfinished_patches()[-1:]
            )
            raise UsageError(
                f"No finished turn of run {folder.id} has changed a file.{saved} See `ccb show {folder.id}`."
            )
        raise UsageError(f"Run {folder.id} changed no files. See `ccb show {folder.id}`, or pick one from `ccb runs`.")
    if not (folder.path / PATCH).exists():
        raise damaged(folder.path / PATCH, "it is missing")
    return folder.path / PATCH


def deliver(repo: Repo, folder: RunFolder, spec: RelaySpec, state: RelayState, save: Callable[[], None]) -> None:
    state.promised_branch = spec.branch
    if state.outcome is not Outcome.ACCEPTED or not state.files:
        return
    if spec.branch:
        branch_work(repo, folder, spec, state, state.branch or spec.branch, save)
    elif spec.apply and not state.applied:
        apply_work(repo, folder, spec, state, save)


def apply_work(
    repo: Repo, folder: RunFolder, spec: RelaySpec, state: RelayState, save: Callable[[], None], *, again: bool = False
) -> None:
    """`again` brings the whole patch, whatever has been applied before."""

    def record(has_moved_on: bool) -> None:
        note_other_branch(repo, spec, state)
        mark_applied(spec, state, has_moved_on)
        save()

    def land(patch: Path, base: str, renamed: dict[str, str]) -> None:
        apply_patch(repo, patch, base, spec.settings.credentials(), folder.id, renamed=renamed, on_written=record)

    patch, work = patch_of(folder), state.patch_tree
    if lacking := {file.path for file in state.files} - {edit.path for edit in read_patch(patch.read_bytes())}:
        raise damaged(patch, f"it lacks {some(sorted(lacking))}")
    if again or not work or not (since := last_applied(repo, spec, state)):
        land(patch, spec.base.tree, {file.path: file.renamed_from for file in state.files if file.renamed_from})
    elif since == work:
        record(False)
    else:
        # In the run's folder, since a refusal sends the user to it.
        (rest := folder.path / "since-applied.patch").write_bytes(make_patch(repo, since, work))
        land(rest, since, {c.path: c.old_path for c in list_changes(repo, since, work) if c.status == "renamed"})


def last_applied(repo: Repo, spec: RelaySpec, state: RelayState) -> str | None:
    """The tree that the checkout last got, by an apply or from the run's branch, unless none of that is there now."""
    applied = state.applied_tree or (state.snapshot if state.applied else None)
    trees = [applied] if applied else []
    if state.branched and is_in_head(repo, state.branched.commit):
        trees.append(state.branched.snapshots[-1])
    if not trees:
        return None
    now = take_snapshot(repo, spec.settings.credentials()).tree
    tree = min(trees, key=lambda each: len(changed_between(repo, each, now)))
    given, present = (changed_between(repo, spec.base.tree, each) for each in (tree, now))
    return None if set(given).isdisjoint(present) else tree


def note_other_branch(repo: Repo, spec: RelaySpec, state: RelayState) -> None:
    if spec.began_on and (now := current_branch(repo)) != spec.began_on:
        began, ended = ("a detached HEAD" if name == "HEAD" else f"the branch {name}" for name in (spec.began_on, now))
        state.warnings.append(f"The run began on {began}, and its work is now applied on {ended}.")


def mark_applied(spec: RelaySpec, state: RelayState, has_moved_on: bool) -> None:
    if has_moved_on:
        state.warnings.append("The checkout had changed since the run began. Run your checks on the merged result.")
    dependencies = Patterns(DEPENDENCIES)
    if spec.setup and any(file.path in dependencies for file in state.files):
        state.warnings.append(f"Dependency files changed. Run `{'` and `'.join(map(join_command, spec.setup))}`.")
    state.partial = bool(state.shortfall)
    state.applied, state.applied_tree, state.undelivered = not state.partial, state.patch_tree, ""
