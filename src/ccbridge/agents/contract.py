"""What both adapters promise: one fresh, confined process per turn, ending in text or a named failure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ccbridge.cancellation import Group
from ccbridge.core.records import Usage


@dataclass(frozen=True)
class Turn:
    prompt: Path  # sent on stdin
    schema: dict[str, Any] | None  # None when the prompt itself carries the schema
    worktree: Path
    folder: Path  # new for each attempt; the raw logs go here
    seconds: float
    writes: bool = False
    protected: Sequence[str] = ()  # gitignore-style patterns that a writer may not edit
    only: str | None = None  # the one file that a writer may edit
    group: Group | None = None
    on_progress: Callable[[str], None] = lambda activity: None


@dataclass
class Trace:
    """What an attempt did and spent. It is filled in as the turn goes, so a failed turn has one too."""

    command: Sequence[str] = ()
    exit_code: int | None = None
    model: str | None = None
    usage: Usage | None = None


class Agent(Protocol):
    """An adapter is made by `agents.connect`, which has already shown that its CLI can do a turn."""

    account: str  # who pays, in a few words; never a secret
    version: str
    warnings: Sequence[str]

    def take(self, turn: Turn, trace: Trace) -> str:
        """The final answer's text, not yet validated. Raises `TurnFailure` or `Cancelled`."""
