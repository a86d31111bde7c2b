"""Hand a run's work to the user, or throw it away when they say so."""

import os
from pathlib import Path

from ccbridge.checks.protection import DEPENDENCIES
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.patterns import Patterns
from ccbridge.repo.apply import apply_patch
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Spec, State
from ccbridge.runs.store import DEBATE, DRAFT, PATCH, RunFolder, damaged
from ccbridge.system import join_command


def patch_of(folder: RunFolder) -> Path:
    if not folder.state().files:
        raise UsageError(f"Run {folder.id} changed no files. See `ccb show {folder.id}`, or pick one from `ccb runs`.")
    if not (folder.path / PATCH).exists():
        raise damaged(folder.path / PATCH, "it is missing")
    return folder.path / PATCH


def apply_run(repo: Repo, folder: RunFolder, *, force: bool = False) -> State:
    with folder.locked():
        spec, state = folder.spec(), folder.state()
        patch_of(folder)
        if state.outcome is not Outcome.ACCEPTED and not force:
            raise UsageError(
                f"Run {folder.id} was not accepted ({state.outcome or 'interrupted'}). Read `ccb diff {folder.id}`; "
                f"to take it anyway, use `ccb apply {folder.id} --force`."
            )
        if state.applied and not force:
            raise UsageError(f"Run {folder.id} was applied already. To apply it again, add --force.")
        _apply(repo, folder, spec, state)
        folder.save(state)
        return state


def _apply(repo: Repo, folder: RunFolder, spec: Spec, state: State) -> None:
    credentials = spec.settings.credentials()
    if apply_patch(repo, patch_of(folder), spec.base.tree, credentials, folder.path / "before-apply"):
        state.warnings.append("The checkout had changed since the run began. Run your checks on the merged result.")
    dependencies = Patterns(DEPENDENCIES)
    if spec.setup and any(file.path in dependencies for file in state.files):
        state.warnings.append(f"Dependency files changed. Run `{'` and `'.join(map(join_command, spec.setup))}`.")
    state.applied, state.undelivered = True, ""


def discard_run(folder: RunFolder, *, force: bool = False) -> None:
    with folder.locked():
        if not force and holds_only_copy(folder):
            raise UsageError(
                f"Run {folder.id} holds accepted work that exists nowhere else. See `ccb show {folder.id}`, "
                f"or use `ccb discard {folder.id} --force` to lose it."
            )
    folder.remove()


def holds_unapplied_work(state: State) -> bool:
    return state.outcome is Outcome.ACCEPTED and bool(state.files) and not state.applied


def holds_only_copy(folder: RunFolder) -> bool:
    state = folder.state()
    is_plan = state.outcome is Outcome.ACCEPTED and (folder.path / DRAFT).exists()
    return holds_unapplied_work(state) or (is_plan and not (folder.path / "delivered" / DRAFT).exists())


def require_free(out: Path) -> None:
    taken = [out] if out.is_file() else [path for path in (out / DRAFT, out / DEBATE) if os.path.lexists(path)]
    if taken:
        raise UsageError(f"{taken[0]} exists, and ccb does not overwrite it. Give --out a new folder.")


def deliver(repo: Repo, folder: RunFolder, spec: Spec, state: State) -> None:
    """What the user asked to have done at the end: --apply, or --out."""
    if spec.apply and holds_unapplied_work(state):
        _apply(repo, folder, spec, state)
    for name in (DRAFT, DEBATE) if spec.out else ():
        source, target = folder.path / name, Path(spec.out or "", name)
        delivered = folder.path / "delivered" / name
        if not source.exists():
            continue
        # After a resume the earlier copy is replaced, unless the user has edited it.
        if target.exists() and not (delivered.exists() and delivered.read_bytes() == target.read_bytes()):
            target = target.with_stem(f"{target.stem}-{folder.id}-round-{state.rounds}")
        state.copied_to = list(dict.fromkeys([*state.copied_to, str(target)]))
        for copy in (target, delivered):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())
