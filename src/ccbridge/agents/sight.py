"""What a turn that must see everything is held to. Both CLIs answer, and exit 0, having lost or been refused it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ccbridge.agents.contract import Turn
from ccbridge.agents.stream import one_line
from ccbridge.core.errors import TurnFailure
from ccbridge.core.records import AgentName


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
                f"{one_line(said).rstrip('.')}. {remedy}",
            )


def is_offered(turn: Turn, name: str) -> bool:
    """Whether the turn was meant to read this path: it is in its folder, and ccb neither removed nor hides it."""
    path = Path(os.path.realpath(turn.worktree / os.path.expanduser(name)))
    is_hidden = any(path.is_relative_to(each.resolve()) for each in turn.access.unreadable)
    return path.is_relative_to(turn.worktree.resolve()) and os.path.exists(path) and not is_hidden


def overflow(agent: AgentName) -> TurnFailure:
    return TurnFailure(
        "overflow",
        f"{agent.title()} ran out of context, so it could not keep the whole request in sight. "
        "Give it a smaller change or fewer references, or choose a model with a larger window.",
    )
