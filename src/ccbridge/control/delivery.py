"""Hand a run's work to the user, or throw it away when they say so."""

from contextlib import suppress
from functools import partial

from ccbridge.core.errors import CcbError, UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.text import some
from ccbridge.repo.apply import recover
from ccbridge.repo.git import Repo
from ccbridge.report.result import save_result
from ccbridge.runs.journal import children_of
from ccbridge.runs.store import DRAFT, RunFolder, list_runs
from ccbridge.workflows.registry import shape_of, state_of
from ccbridge.workflows.relay.delivery import apply_work, mark_applied, patch_of
from ccbridge.workflows.relay.records import RelaySpec, RelayState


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
        apply_work(repo, folder, spec, state, partial(save_result, state, folder))
        return state


def finish_interrupted_apply(repo: Repo) -> str | None:
    """What to tell the user, if an apply had been cut off."""

    def record(run: str) -> None:
        for folder in (each for each in list_runs(repo) if each.id == run):
            with folder.locked():
                # With no outcome, the worker died as it delivered. `resume` ends the run, and finds the work there.
                if (state := folder.state_as(RelayState)).outcome:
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
    return state.outcome is Outcome.ACCEPTED and ((state.has_patch and not state.applied) or is_uncopied_plan)
