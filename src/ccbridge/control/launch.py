"""From a spec to an outcome. Commands and tools start every run through here."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ccbridge.control.background import tell_host
from ccbridge.control.worker import preflight, work
from ccbridge.core.errors import UsageError
from ccbridge.core.secrets import mask
from ccbridge.core.task_text import read_task_text
from ccbridge.places import copies_home
from ccbridge.repo.git import Repo
from ccbridge.runs.events import Watcher
from ccbridge.runs.run import mask_of
from ccbridge.runs.state import Spec
from ccbridge.runs.store import RunFolder, create_run
from ccbridge.workflows.shared.denials import honour_denials
from ccbridge.workflows.shared.prompting import Prompts, hashes, packaged_prompts

_MODULES = {"codify": "relay", "reply": "ask"}


def launch(repo: Repo, spec: Spec, watcher: Watcher, *, check_sandbox: bool = True) -> RunFolder:
    refuse_nesting()
    with ThreadPoolExecutor() as pool:
        connecting = pool.submit(preflight, repo, spec, check_sandbox=check_sandbox)
        folder = freeze(repo, spec)
        work(folder, repo, connecting.result, _module(spec).carry_out, watcher)
    return folder


def carry_on(repo: Repo, folder: RunFolder, watcher: Watcher, *, detached: bool = False) -> None:
    refuse_nesting()
    spec = folder.spec()
    on_ended = partial(tell_host, repo, folder) if detached else None
    agents = preflight(repo, spec)
    work(folder, repo, lambda: agents, _module(spec).carry_out, watcher, on_ended)


def freeze(repo: Repo, spec: Spec) -> RunFolder:
    honour_denials(repo, spec)
    prompts = packaged_prompts()
    spec.prompts = hashes(prompts)
    files = {"task.md": spec.task + "\n"} | {f"prompts/{name}": text for name, text in prompts.items()}
    if spec.conversation:
        files["conversation.md"] = spec.conversation
    for document in spec.documents:
        files[f"references/{document.stored_name}"] = document.text
    return create_run(repo, spec, read_task_text(mask(spec.task)).title, files)


def preview(repo: Repo, spec: Spec) -> dict[str, Any]:
    """What a review or a question would send. Nothing is stored, and no CLI is started."""
    honour_denials(repo, spec)
    hide = partial(mask_of(repo, spec), spared=spec.own_words)
    bundle = _module(spec).bundle_of(repo, spec, Prompts(spec))
    texts = [hide(request.prompt) for request in bundle.requests]
    documents = [each.path for each in [*spec.documents, *spec.mentioned] if hide(each.text) != each.text]
    return {
        "dry_run": True,
        "compared": spec.task,
        "to": spec.reviewers,
        "characters": sum(map(len, texts)),
        "requests": [{"files": each.paths, "text": text} for each, text in zip(bundle.requests, texts, strict=True)],
        "skipped": [each.model_dump() for each in bundle.skipped],
        "masked": [*bundle.masked, *documents],
        "missing": spec.missing,
    }


def refuse_nesting() -> None:
    if os.environ.get("CCBRIDGE_TURN") or Path.cwd().is_relative_to(copies_home()):
        raise UsageError("An agent or check that ccb started cannot start another run. Answer without one.")


def _module(spec: Spec) -> Any:
    return import_module(f"ccbridge.workflows.{_MODULES.get(spec.workflow, spec.workflow)}.run")
