"""From a request to an outcome. Commands and tools start every run through here."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ccbridge.control.background import tell_host
from ccbridge.control.run_settings import with_flags
from ccbridge.control.worker import preflight, work
from ccbridge.core.errors import UsageError
from ccbridge.places import copies_home
from ccbridge.repo.git import Repo
from ccbridge.runs.events import Watcher
from ccbridge.runs.run import mask_of
from ccbridge.runs.state import Host, Spec
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.registry import spec_of, workflow_named
from ccbridge.workflows.shared.contract import WorkflowRequest
from ccbridge.workflows.shared.denials import honour_denials
from ccbridge.workflows.shared.freezing import freeze


@dataclass(frozen=True)
class Origin:
    """Where a request comes from, and what comes with it."""

    limits: Mapping[str, Any] = field(default_factory=dict)  # settings, for this run only
    host: Host | None = None
    goal: str = ""
    tried: str = ""
    warnings: Sequence[str] = ()
    bring_along: Callable[[Spec], Spec] = lambda spec: spec  # adds the conversation


def prepare(repo: Repo, request: WorkflowRequest, origin: Origin | None = None) -> Spec:
    origin = origin or Origin()
    spec: Spec = workflow_named(request.workflow).prepare(repo, request)
    # What the author has tried and confirmed is an assurance, which would blunt a verdict on its code.
    told = {"Goal": origin.goal, "Tried, confirmed and ruled out": "" if spec.judges_code else origin.tried}
    spec = spec.changed(
        settings=with_flags(spec.settings, spec.headless_agents, origin.limits),
        context="\n\n".join(filter(None, [spec.context, *(f"{name}: {text}" for name, text in told.items() if text)])),
        host=origin.host,
        warnings=[*spec.warnings, *origin.warnings],
    )
    return honour_denials(repo, origin.bring_along(spec))


def launch(repo: Repo, spec: Spec, watcher: Watcher, *, check_sandbox: bool = True) -> RunFolder:
    refuse_nesting()
    with ThreadPoolExecutor() as pool:
        connecting = pool.submit(preflight, repo, spec, check_sandbox=check_sandbox)
        folder = freeze(repo, spec)
        work(folder, repo, connecting.result, watcher)
    return folder


def resume_work(repo: Repo, folder: RunFolder, watcher: Watcher, *, detached: bool = False) -> None:
    refuse_nesting()
    agents = preflight(repo, spec_of(folder))
    work(folder, repo, lambda: agents, watcher, partial(tell_host, repo, folder) if detached else None)


def preview(repo: Repo, spec: Spec) -> dict[str, Any]:
    """What a review or a question would send. Nothing is stored, and no CLI is started."""
    hide = partial(mask_of(repo, spec), spared=spec.own_words)
    bundle_of = workflow_named(spec.workflow).preview
    assert bundle_of
    bundle = bundle_of(repo, spec)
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
