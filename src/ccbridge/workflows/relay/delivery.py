"""Bring a relay's patch into the checkout."""

from collections.abc import Callable
from pathlib import Path

from ccbridge.checks.protection import DEPENDENCIES
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.patterns import Patterns
from ccbridge.core.text import some
from ccbridge.repo.apply import apply_patch
from ccbridge.repo.git import Repo
from ccbridge.repo.merging import read_patch
from ccbridge.runs.store import PATCH, RunFolder, damaged
from ccbridge.system.platform import join_command
from ccbridge.workflows.relay.records import RelaySpec, RelayState


def patch_of(folder: RunFolder) -> Path:
    if not folder.state_as(RelayState).files:
        raise UsageError(f"Run {folder.id} changed no files. See `ccb show {folder.id}`, or pick one from `ccb runs`.")
    if not (folder.path / PATCH).exists():
        raise damaged(folder.path / PATCH, "it is missing")
    return folder.path / PATCH


def deliver(repo: Repo, folder: RunFolder, spec: RelaySpec, state: RelayState, save: Callable[[], None]) -> None:
    if spec.apply and state.outcome is Outcome.ACCEPTED and state.files and not state.applied:
        apply_work(repo, folder, spec, state, save)


def apply_work(repo: Repo, folder: RunFolder, spec: RelaySpec, state: RelayState, save: Callable[[], None]) -> None:
    def record(has_moved_on: bool) -> None:
        mark_applied(spec, state, has_moved_on)
        save()

    patch = patch_of(folder)
    if lacking := {file.path for file in state.files} - {edit.path for edit in read_patch(patch.read_bytes())}:
        raise damaged(patch, f"it lacks {some(sorted(lacking))}")
    renamed = {file.path: file.renamed_from for file in state.files if file.renamed_from}
    apply_patch(repo, patch, spec.base.tree, spec.settings.credentials(), folder.id, renamed=renamed, on_written=record)


def mark_applied(spec: RelaySpec, state: RelayState, has_moved_on: bool) -> None:
    if has_moved_on:
        state.warnings.append("The checkout had changed since the run began. Run your checks on the merged result.")
    dependencies = Patterns(DEPENDENCIES)
    if spec.setup and any(file.path in dependencies for file in state.files):
        state.warnings.append(f"Dependency files changed. Run `{'` and `'.join(map(join_command, spec.setup))}`.")
    state.applied, state.undelivered = True, ""
