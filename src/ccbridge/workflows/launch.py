"""From a spec to an outcome. Commands and tools start every run through here."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import PurePath

from ccbridge.core.decide import Decision
from ccbridge.core.errors import UsageError
from ccbridge.core.text import one_line
from ccbridge.repo.git import Repo
from ccbridge.runs.events import Watcher
from ccbridge.runs.run import Run
from ccbridge.runs.state import Spec
from ccbridge.runs.store import RunFolder, create_run
from ccbridge.runs.worker import preflight, work
from ccbridge.workflows.prompting import hashes, packaged_prompts

_MODULES = {"codify": "relay"}


def launch(repo: Repo, spec: Spec, watcher: Watcher, *, check_sandbox: bool = True) -> RunFolder:
    if os.environ.get("CCBRIDGE_TURN"):
        raise UsageError("An agent or check that ccb started cannot start another run. Answer without one.")
    agents = preflight(repo, spec, check_sandbox=check_sandbox)
    folder = freeze(repo, spec)
    work(folder, repo, agents, workflow_of(spec), watcher)
    return folder


def freeze(repo: Repo, spec: Spec) -> RunFolder:
    prompts = packaged_prompts()
    spec.prompts = hashes(prompts)
    files = {"task.md": spec.task + "\n"} | {f"prompts/{name}": text for name, text in prompts.items()}
    for document in [*spec.instructions, *spec.references]:
        files[f"references/{stored_name(document.path)}"] = document.text
    return create_run(repo, spec, one_line(spec.task.lstrip("# ").split("\n")[0], 100), files)


def stored_name(path: str) -> str:
    """Where a copy goes: a file from outside the repository must not land outside the run's folder."""
    pure = PurePath(path)
    return "/".join(["outside", *pure.parts[1:]]) if pure.anchor else path


def workflow_of(spec: Spec) -> Callable[[Run], Decision]:
    module = import_module(f"ccbridge.workflows.{_MODULES.get(spec.workflow, spec.workflow)}")
    return module.carry_out  # type: ignore[no-any-return]
