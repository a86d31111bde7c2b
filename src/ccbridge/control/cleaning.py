"""`ccb clean`: old runs, copies with their build products, and the git objects that no remaining run needs."""

import time
from contextlib import suppress
from dataclasses import dataclass

from ccbridge.control.delivery import holds_only_copy, remove_run
from ccbridge.core.errors import CcbError
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.copies import remove_copies
from ccbridge.repo.git import GitError, Repo
from ccbridge.repo.keeping import drop_fetched, keep_only
from ccbridge.runs.journal import Journal
from ccbridge.runs.known_proofs import known_proofs
from ccbridge.runs.lifecycle import is_finished, is_under_way
from ccbridge.runs.state import State
from ccbridge.runs.store import DRAFT, RunFolder, list_runs, trees_of
from ccbridge.workflows.registry import spec_of, state_of
from ccbridge.workflows.relay.records import RelayState

_DAY = 86_400


@dataclass
class Cleaned:
    removed: list[str]
    kept: dict[str, str]  # old runs, and why they stay


def clean(repo: Repo, days: float, *, force: bool = False) -> Cleaned:
    folders, kept = list_runs(repo), {}
    for folder in folders:
        if not folder.path.exists() or folder.path.stat().st_mtime > time.time() - days * _DAY:
            continue
        if reason := _reason_to_keep(folder, force):
            kept[folder.id] = reason
        else:
            remove_run(folder)
    removed = [folder.id for folder in folders if not folder.path.exists()]  # steps go with their run
    remove_copies(repo)
    if repo.store.exists():
        _prune(repo, min(days, 1) * _DAY)
    return Cleaned(removed, {run: reason for run, reason in kept.items() if run not in removed})


def _reason_to_keep(folder: RunFolder, force: bool) -> str | None:
    if folder.is_running():
        return "it is running"
    if force:
        return None
    try:
        state = state_of(folder)
    except CcbError:
        return "it cannot be read"
    if parent := folder.parent():
        return f"it is a part of run {parent.id}"
    if holds_only_copy(folder):
        return "it holds accepted work that was never applied or copied out"
    return "it can be resumed" if _is_worth_resuming(folder, state) else None


def _is_worth_resuming(folder: RunFolder, state: State) -> bool:
    if is_under_way(state):
        return True
    if not is_finished(state) and (state.steps or folder.unfinished_patches()):  # turns were paid for
        return True
    has_work = (state.has_patch and not state.applied) or (folder.path / DRAFT).exists()
    return has_work and state.outcome is not Outcome.ACCEPTED


def _prune(repo: Repo, spared_seconds: float) -> None:
    folders = list_runs(repo)
    if any(folder.is_running() for folder in folders):
        return  # it may hold a snapshot that it has not recorded yet
    try:
        trees = {tree for folder in folders for tree in _trees(folder)}
        trees |= {each.entry.proof.tree for each in known_proofs(repo) if each.entry.proof}
    except CcbError:
        return  # what a damaged run needs is unknown
    with suppress(GitError):  # part of a base from release 0.1 is gone, which only leaves more behind here
        keep_only(repo, trees, spared_seconds)
        if not any(folder.spec().base.is_fetched for folder in folders):
            drop_fetched(repo, spared_seconds)


def _trees(folder: RunFolder) -> list[str]:
    state = state_of(folder)
    own = trees_of(spec_of(folder), state, Journal(folder.path / "journal.jsonl", state.steps).results.values())
    return [*own, *(state.delivery_trees if isinstance(state, RelayState) else [])]
