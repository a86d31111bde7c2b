"""The workflows by name. Each is imported when it is needed, so that no command waits for the others."""

import time
from importlib import import_module
from types import ModuleType
from typing import Any

from ccbridge.core.errors import UsageError
from ccbridge.repo.git import Repo
from ccbridge.runs.lifecycle import RUNNING
from ccbridge.runs.state import Spec, State
from ccbridge.runs.store import RunFolder, find_run
from ccbridge.workflows.shared.contract import Workflow

_FOLDERS = {
    "relay": "relay",
    "codify": "relay",
    "steps": "relay.steps",
    "review": "review",
    "rebut": "review",
    "fix": "fix",
    "ask": "ask",
    "reply": "ask",
    "plan": "plan",
    "debate": "debate",
}


def workflow_named(name: str) -> Workflow[Any, Any, Any]:
    workflow: Workflow[Any, Any, Any] = _module(name, "run").WORKFLOW
    return workflow


def state_of(folder: RunFolder) -> State:
    """As its workflow's own type."""
    return folder.state_as(shape_of(folder.state()))


def spec_of(folder: RunFolder) -> Spec:
    spec: Spec = folder.spec_as(workflow_named(folder.state().workflow).spec)
    return spec


def look_at(folder: RunFolder) -> tuple[State, str]:
    state, status = folder.look()
    state = shape_of(state).model_validate(dict(state))
    state.as_of_now(max(time.time() - (folder.path / "state.json").stat().st_mtime, 0) if status == RUNNING else None)
    return state, status


def shape_of(state: State) -> type[State]:
    shape: type[State] = _module(state.workflow, "records").STATE
    return shape


def _module(name: str, part: str) -> ModuleType:
    if name not in _FOLDERS:
        raise UsageError(f"This is a {name} run, which this version of ccb does not know. Upgrade ccb.")
    return import_module(f"ccbridge.workflows.{_FOLDERS[name]}.{part}")


def find_code_run(repo: Repo, run: str | None) -> RunFolder:
    return find_run(repo, run, lambda state: shape_of(state).writes_code)
