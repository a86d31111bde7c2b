"""Hand a run's work to the user, or throw it away when they say so."""

import os
from functools import partial
from pathlib import Path

from ccbridge.checks.protection import DEPENDENCIES
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.patterns import Patterns
from ccbridge.core.text import some
from ccbridge.repo.apply import apply_patch, recover
from ccbridge.repo.git import Repo
from ccbridge.repo.merging import read_patch
from ccbridge.report.result import save_result
from ccbridge.runs.state import Spec, State
from ccbridge.runs.store import DEBATE, DRAFT, PATCH, RunFolder, damaged, list_runs
from ccbridge.system.platform import join_command
from ccbridge.workflows.plan.records import PlanSpec, PlanState
from ccbridge.workflows.relay.records import RelaySpec, RelayState


def patch_of(folder: RunFolder) -> Path:
    if not folder.state_as(RelayState).files:
        raise UsageError(f"Run {folder.id} changed no files. See `ccb show {folder.id}`, or pick one from `ccb runs`.")
    if not (folder.path / PATCH).exists():
        raise damaged(folder.path / PATCH, "it is missing")
    return folder.path / PATCH


def apply_run(repo: Repo, folder: RunFolder, *, force: bool = False) -> RelayState:
    was_applied = folder.state_as(RelayState).applied
    finish_interrupted_apply(repo)
    with folder.locked():
        spec, state = folder.spec_as(RelaySpec), folder.state_as(RelayState)
        if state.applied and not was_applied:
            return state
        patch_of(folder)
        if state.outcome is not Outcome.ACCEPTED and not force:
            raise UsageError(
                f"Run {folder.id} was not accepted ({state.outcome or 'interrupted'}). Read `ccb diff {folder.id}`; "
                f"to take it anyway, use `ccb apply {folder.id} --force`."
            )
        if state.applied and not force:
            raise UsageError(f"Run {folder.id} was applied already. To do it again: `ccb apply {folder.id} --force`.")
        _apply(repo, folder, spec, state)
        return state


def finish_interrupted_apply(repo: Repo) -> str | None:
    """What to tell the user, if an apply had been cut off."""

    def record(run: str) -> None:
        for folder in (each for each in list_runs(repo) if each.id == run):
            with folder.locked():
                # With no outcome, the worker died as it delivered. `resume` ends the run, and finds the work there.
                if (state := folder.state_as(RelayState)).outcome:
                    _record_applied(folder, folder.spec_as(RelaySpec), state, has_moved_on=True)

    if (recovered := recover(repo, record)) is None:
        return None
    news = f"Applying run {recovered.label} had been cut off"
    if recovered.is_applied:
        return f"{news}, and is now finished."
    kept = f", except in {some(recovered.edited)}, which you have changed since" if recovered.edited else ""
    return f"{news}, and is now undone{kept}. Start again with `ccb apply {recovered.label}`."


def _apply(repo: Repo, folder: RunFolder, spec: RelaySpec, state: RelayState) -> None:
    patch = patch_of(folder)
    if lacking := {file.path for file in state.files} - {edit.path for edit in read_patch(patch.read_bytes())}:
        raise damaged(patch, f"it lacks {some(sorted(lacking))}")
    renamed = {file.path: file.renamed_from for file in state.files if file.renamed_from}
    record = partial(_record_applied, folder, spec, state)
    apply_patch(repo, patch, spec.base.tree, spec.settings.credentials(), folder.id, renamed=renamed, on_written=record)


def _record_applied(folder: RunFolder, spec: RelaySpec, state: RelayState, has_moved_on: bool) -> None:
    warnings = []
    if has_moved_on:
        warnings.append("The checkout had changed since the run began. Run your checks on the merged result.")
    dependencies = Patterns(DEPENDENCIES)
    if spec.setup and any(file.path in dependencies for file in state.files):
        warnings.append(f"Dependency files changed. Run `{'` and `'.join(map(join_command, spec.setup))}`.")
    state.warnings += warnings
    state.applied, state.undelivered = True, ""
    save_result(state, folder)


def discard_run(folder: RunFolder, *, force: bool = False) -> None:
    with folder.locked():
        if not force and holds_only_copy(folder):
            raise UsageError(
                f"Run {folder.id} holds accepted work that exists nowhere else. See `ccb show {folder.id}`, "
                f"or use `ccb discard {folder.id} --force` to lose it."
            )
    folder.remove()


def has_unapplied_work(folder: RunFolder) -> bool:
    state = folder.state_as(RelayState)
    return bool(state.files) and not state.applied


def holds_only_copy(folder: RunFolder) -> bool:
    is_uncopied_plan = (folder.path / DRAFT).exists() and not (folder.path / "delivered" / DRAFT).exists()
    return folder.state().outcome is Outcome.ACCEPTED and (has_unapplied_work(folder) or is_uncopied_plan)


def require_deliverable(repo: Repo, spec: Spec) -> None:
    if isinstance(spec, RelaySpec) and spec.apply and not os.access(repo.root, os.W_OK):
        raise UsageError(f"--apply cannot write to {repo.root}. Make it writable, or start a run without --apply.")


def deliver(repo: Repo, folder: RunFolder, spec: Spec, state: State) -> None:
    """What the user asked to have done at the end: --apply, or --out."""
    match spec, state:
        case RelaySpec(apply=True) as relay, RelayState(outcome=Outcome.ACCEPTED, applied=False) as done if done.files:
            _apply(repo, folder, relay, done)
        case PlanSpec(out=str(out)), PlanState() as planned:
            _copy_out(folder, Path(folder.after_moves(out)), planned)


def _copy_out(folder: RunFolder, out: Path, state: PlanState) -> None:
    for name in (DRAFT, DEBATE):
        source, target, delivered = folder.path / name, out / name, folder.path / "delivered" / name
        if not source.exists():
            continue
        # After a resume the earlier copy is replaced, unless the user has edited it.
        if target.exists() and not (delivered.exists() and delivered.read_bytes() == target.read_bytes()):
            target = target.with_stem(f"{target.stem}-{folder.id}-round-{state.rounds}")
        state.copied_to = list(dict.fromkeys([*state.copied_to, str(target)]))
        for copy in (target, delivered):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())
