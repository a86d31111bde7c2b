"""What all workflows do in turning a request into a spec."""

from pathlib import Path
from typing import Any

from ccbridge.config import Settings, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.mentions import find_mentions
from ccbridge.core.records import AGENTS
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import CREDENTIAL, Skipped, Snapshot, take_snapshot
from ccbridge.runs.state import Document
from ccbridge.runs.store import SpecT
from ccbridge.workflows.shared.contract import WorkflowRequest
from ccbridge.workflows.shared.inputs import files_named, read_references, text_or_file
from ccbridge.workflows.shared.instructions import with_instructions

MENTIONED_BYTES = 250_000


def read_plan(repo: Repo, path: Path) -> Document:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name the plan's file.")
    [document] = read_references(repo, [path], load_settings(repo.root).credentials())
    return plan_document(document.text, document.path)


def plan_document(text: str, path: str = "(the plan)") -> Document:
    if not text.strip():
        raise UsageError("The plan is empty. Write it first.")
    return Document(path=path, text=text)


def common_fields(
    repo: Repo,
    settings: Settings,
    request: WorkflowRequest,
    task: str,
    typed: str | None = None,
    snapshot: Snapshot | None = None,
) -> dict[str, Any]:
    """`typed` is what the user gave for the task, if that may name a file."""
    credentials = settings.credentials()
    return {
        "workflow": request.workflow,
        "checkout": str(repo.root),
        "settings": settings,
        "task": task,
        "context": request.context and text_or_file(request.context, "context")[0],
        "read_from": files_named(request.context, typed),
        "references": read_references(repo, request.references, credentials),
        "base": snapshot or take_snapshot(repo, credentials),
    }


def typed_in(repo: Repo) -> str:
    return repo.relative(Path.cwd()) or "."


def chosen_reviewers(agent: str | None, settings: Settings) -> list[str]:
    return list(AGENTS) if agent == "both" else [agent or settings.reviewer]


def with_mentions(repo: Repo, spec: SpecT, text: str, folder: str = "", *, instructed: bool = True) -> SpecT:
    """With the files that `text` mentions, and the instructions for them. One that is not sent is listed."""
    kept_back = {each.path: each for each in [*spec.base.withheld, *spec.base.left_out]}
    files = repo.files(spec.base.tree)
    found, unknown = find_mentions(text, [*{*files, *kept_back}], folder)
    if instructed:
        spec = with_instructions(repo, spec, [*found, *unknown, *(each.path for each in spec.references)], files)
    sent = {document.path for document in spec.documents}
    wanted = [path for path in found if path not in sent]
    contents = repo.read_all(spec.base.tree, [path for path in wanted if path not in kept_back])
    mentioned, unsent, room = [], [], MENTIONED_BYTES
    for path in wanted:
        content = contents.get(path, b"\0")
        if path in kept_back or b"\0" in content:
            unsent.append(kept_back.get(path) or Skipped(path=path, reason="binary"))
        elif len(content) > room:
            unsent.append(Skipped(path=path, reason="too long to quote; the agent can open it"))
        else:
            mentioned.append(Document(path=path, text=content.decode(errors="replace")))
            room -= len(content)
    credentials, outside = spec.settings.credentials(), "ignored by git or outside the project; send it with --ref"
    unsent += [Skipped(path=p, reason=CREDENTIAL if p in credentials else outside) for p in unknown if repo.exists(p)]
    return spec.changed(mentioned=mentioned, unsent=unsent, missing=[path for path in unknown if not repo.exists(path)])
