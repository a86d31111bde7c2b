"""What the specs of all runs that only read have in common, and the plan that one may be about."""

from collections.abc import Sequence
from pathlib import Path

from ccbridge.agents import unquotable
from ccbridge.config import Settings, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import Snapshot, take_snapshot
from ccbridge.runs.state import Document, Spec, Workflow
from ccbridge.workflows.shared.inputs import files_named, read_instructions, read_references, text_or_file


def read_plan(repo: Repo, path: Path) -> Document:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name the plan's file.")
    [document] = read_references(repo, [path], load_settings(repo.root).credentials())
    return plan_document(document.text, document.path)


def plan_document(text: str, path: str = "(the plan)") -> Document:
    if not text.strip():
        raise UsageError("The plan is empty. Write it first.")
    return Document(path=path, text=text)


def reading_spec(
    repo: Repo,
    settings: Settings,
    workflow: Workflow,
    task: str,
    agent: str | None,
    context: str,
    references: Sequence[Path],
    snapshot: Snapshot | None = None,
) -> Spec:
    credentials = settings.credentials()
    spec = Spec(
        workflow=workflow,
        checkout=str(repo.root),
        settings=settings,
        task=task,
        reviewers=list(AGENTS) if agent == "both" else [agent or settings.reviewer],
        context=context and text_or_file(context, "context")[0],
        read_from=files_named(context),
        instructions=read_instructions(repo, credentials),
        references=read_references(repo, references, credentials),
        base=snapshot or take_snapshot(repo, credentials),
    )
    # `honour_denials` has the last word, once all roles are known.
    spec.denied = list(unquotable(spec.reviewers, repo.root).unreadable)
    return spec
