"""Whether a turn could read its folder. A CLI still answers, and exits 0, after every read was refused."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ccbridge.agents.contract import Turn
from ccbridge.agents.failures import QUOTE_WIDTH
from ccbridge.core.errors import TurnFailure
from ccbridge.core.records import AgentName
from ccbridge.core.text import one_line


@dataclass
class Attempts:
    """A turn's attempts to read or run something. One that says nothing about its access is in neither field."""

    allowed: int = 0  # even if it then failed
    refusals: list[tuple[str, str]] = field(default_factory=list)  # the CLI's words, and the remedy

    def require_access(self, agent: AgentName) -> None:
        if self.refusals and not self.allowed:
            said, remedy = self.refusals[0]
            raise TurnFailure(
                "refused",
                f"{agent.title()} was refused everything that it tried to read or run, so its answer does not count: "
                f"{one_line(said, QUOTE_WIDTH).rstrip('.')}. {remedy}",
            )


def is_offered(turn: Turn, name: str) -> bool:
    """Whether the turn was meant to read this path: it is in its folder, and ccb neither removed nor hides it."""
    path = Path(os.path.realpath(turn.worktree / os.path.expanduser(name)))
    is_hidden = any(path.is_relative_to(each.resolve()) for each in turn.access.unreadable)
    return path.is_relative_to(turn.worktree.resolve()) and os.path.exists(path) and not is_hidden
