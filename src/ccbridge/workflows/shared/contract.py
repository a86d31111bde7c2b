"""What a workflow is. Its folder has `records.py`, with its request, spec and state, and `run.py`, with `WORKFLOW`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from ccbridge.core.decide import Decision
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AgentName
from ccbridge.repo.git import Repo
from ccbridge.runs.store import RunFolder, SpecT, StateT

if TYPE_CHECKING:  # showing a run needs its records, and none of what runs it
    from ccbridge.runs.run import Run
    from ccbridge.workflows.shared.bundle import Bundle


@dataclass(frozen=True, kw_only=True)
class WorkflowRequest:
    """What the user asks for. The command line and the MCP server fill the same one."""

    workflow: str
    context: str = ""
    references: Sequence[Path] = ()


@dataclass(frozen=True)
class Replacements:
    """What a resume is to use in place of a run's own."""

    checks: Sequence[str] = ()
    setup: Sequence[str] = ()
    writer: AgentName | None = None
    has_note: bool = False


RequestT = TypeVar("RequestT", bound=WorkflowRequest)


def keep_course(repo: Repo, spec: SpecT, state: object, given: Replacements) -> SpecT:
    if given.checks or given.setup or given.writer:
        raise UsageError(f"--check, --setup and --writer change a relay, and this is a {spec.workflow} run. Drop them.")
    return spec


@dataclass(frozen=True)
class Workflow(Generic[RequestT, SpecT, StateT]):
    spec: type[SpecT]
    state: type[StateT]
    prepare: Callable[[Repo, RequestT], SpecT]  # calls no model, and raises UsageError
    run: Callable[["Run[SpecT, StateT]"], Decision]
    change_course: Callable[[Repo, SpecT, StateT, Replacements], SpecT] = keep_course
    preview: Callable[[Repo, SpecT], "Bundle"] | None = None
    # What the user asked to have done at the end. The last argument stores the result as it stands.
    deliver: Callable[[Repo, RunFolder, SpecT, StateT, Callable[[], None]], None] = lambda *given: None
