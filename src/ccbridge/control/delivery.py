"""Hand a run's work to the user, or throw it away when they say so."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from ccbridge.core.errors import CcbError, UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.text import some
from ccbridge.repo.apply import recover
from ccbridge.repo.branching import is_on_a_ref, tip_of
from ccbridge.repo.git import Repo
from ccbridge.report.result import save_result
from ccbridge.runs.journal import children_of
from ccbridge.runs.state import State
from ccbridge.runs.store import DRAFT, RunFolder, list_runs
from ccbridge.system.spelling import join_command
from ccbridge.workflows.registry import shape_of, state_of
from ccbridge.workflows.relay.branch import branch_work
from ccbridge.workflows.relay.commit import commit_work
from ccbridge.workflows.relay.delivery import apply_work, mark_applied, patch_of
from ccbridge.workflows.relay.records import RelaySpec, RelayState


def apply_run(
    repo: Repo, folder: RunFolder, *, force: bool = False, commit: bool = False, branch: str | None = None
) -> RelayState:
    if commit and branch is not None:
        raise UsageError("--commit and --branch are two ways to deliver the work. Drop one.")
    before = folder.state_as(RelayState)
    if parent := folder.parent():
        raise UsageError(f"Run {folder.id} is a step, and may need others. Take the work with `ccb apply {parent.id}`.")
    finish_interrupted_apply(repo)
    with folder.locked():
        patch_of(folder)
        spec, state = folder.spec_as(RelaySpec), _relay_state(folder)
        is_plain, save = not commit and branch is None, partial(save_result, state, folder)
        if is_plain and state.applied and not before.applied:
            return state
        if not force:
            _require_accepted(state, ["--commit"] if commit else [] if branch is None else ["--branch", branch])
        if not (is_plain or state.commits):
            raise UsageError(f"Run {folder.id} has only a patch, and no commits. Use `ccb apply {folder.id}`.")
        if branch is not None:
            branch_work(repo, folder, spec, state, branch, save)
        elif commit:
            commit_work(repo, folder, spec, state, save)
        elif state.applied and not force:
            raise UsageError(f"Run {folder.id} was applied already. To do it again: `ccb apply {folder.id} --force`.")
        else:
            apply_work(repo, folder, spec, state, save, again=state.applied)
        return state


def _relay_state(folder: RunFolder) -> RelayState:
    state = state_of(folder)
    return state if isinstance(state, RelayState) else folder.state_as(RelayState)


def _require_accepted(state: RelayState, flags: list[str]) -> None:
    forced, status = join_command(["ccb", "apply", state.run, *flags, "--force"]), state.outcome or "interrupted"
    if state.shortfall:
        raise UsageError(
            f"Run {state.run} is not finished ({status}). {state.shortfall} "
            f"`{forced}` takes the accepted steps by themselves, and the run can still be resumed."
        )
    if state.outcome is not Outcome.ACCEPTED:
        raise UsageError(
            f"Run {state.run} was not accepted ({status}). Read `ccb diff {state.run}`; "
            f"to take it anyway, use `{forced}`."
        )


def finish_interrupted_apply(repo: Repo) -> str | None:
    """What to tell the user, if an apply had been cut off."""

    def record(run: str) -> None:
        for folder in (each for each in list_runs(repo) if each.id == run):
            with folder.locked():
                # With no outcome, the worker died as it delivered. `resume` ends the run, and finds the work there.
                if (state := _relay_state(folder)).outcome or state.shortfall:
                    mark_applied(folder.spec_as(RelaySpec), state, has_moved_on=True)
                    save_result(state, folder)

    if (recovered := recover(repo, record)) is None:
        return None
    news = f"Applying run {recovered.label} had been cut off"
    if recovered.is_applied:
        return f"{news}, and is now finished."
    kept = f", except in {some(recovered.edited)}, which you have changed since" if recovered.edited else ""
    return f"{news}, and is now undone{kept}. Start again with `ccb apply {recovered.label}`."


def discard_run(folder: RunFolder, *, force: bool = False) -> None:
    with folder.locked():
        if not force and (parent := folder.parent()):
            raise UsageError(f"Run {folder.id} is a part of run {parent.id}. Discard that one, or add --force.")
        if not force and holds_only_copy(folder):
            raise UsageError(
                f"Run {folder.id} holds accepted work that exists nowhere else. See `ccb show {folder.id}`, "
                f"or use `ccb discard {folder.id} --force` to lose it."
            )
    remove_run(folder)


def remove_run(folder: RunFolder) -> None:
    """With its steps. A review that it began stays, since later reviews go on from that."""
    with suppress(CcbError):  # a damaged run must still go
        for child in children_of(folder):
            if shape_of(child.state()).writes_code:
                child.remove()
    folder.remove()


def holds_only_copy(folder: RunFolder) -> bool:
    state = state_of(folder)
    is_uncopied_plan = (folder.path / DRAFT).exists() and not (folder.path / "delivered" / DRAFT).exists()
    if isinstance(state, RelayState) and state.shortfall and state.has_patch:
        return state.applied_tree != state.patch_tree and not _is_on_a_branch(folder, state)
    if state.outcome is not Outcome.ACCEPTED:
        return False
    return is_uncopied_plan or (state.has_patch and not state.applied and not _is_on_a_branch(folder, state))


def _is_on_a_branch(folder: RunFolder, state: State) -> bool:
    """A branch that was renamed, rebased or merged counts. One that was deleted with its commits does not."""
    if not (isinstance(state, RelayState) and state.branch and state.branched and state.is_on_branch):
        return False
    repo = Repo(Path(folder.spec().checkout))
    return bool(tip_of(repo, state.branch)) or is_on_a_ref(repo, state.branched.commit)
