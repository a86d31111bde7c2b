"""The ways in which any CLI's turn fails, each with its remedy."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ccbridge.agents.contract import Turn
from ccbridge.core.errors import FailureKind, TurnFailure
from ccbridge.core.records import AgentName
from ccbridge.core.text import one_line

QUOTE_WIDTH = 400


class Cause(NamedTuple):
    kind: FailureKind
    remedy: str
    retry: bool = False

    def failure(self, agent: AgentName, said: str, resets_at: float | None = None) -> TurnFailure:
        message = f"{agent.title()} failed: {one_line(said, QUOTE_WIDTH).rstrip('.')}. {self.remedy}"
        return TurnFailure(self.kind, message, retry=self.retry, resets_at=resets_at)


NO_CREDIT = Cause("quota", "Add credit to the account.")
LIMIT_REACHED = Cause("quota", "Wait for the limit to reset.")
THROTTLED = Cause("transient", "Wait a minute, then try again.", retry=True)
UNREACHABLE = Cause("transient", "Check the network, any proxy and the service's status.", retry=True)
DECLINED = Cause("refused", "The provider declines this request: reword it, or give it to the other agent.")
TOO_LONG = Cause("invalid", "Give it a smaller task or fewer references.")
BAD_GATEWAY_REMEDY = (
    "Some proxies answer 502 to a native output schema: if this repeats, set `native_schema = false` in ccb.toml."
)


def cut_short(agent: AgentName, exit_code: int | None, stderr: str) -> TurnFailure:
    """The process ended without saying how its turn went."""
    said = f": {one_line(stderr, QUOTE_WIDTH)}" if stderr.strip() else ""
    return TurnFailure(
        "transient",
        f"{agent.title()} ended before its turn did (exit code {exit_code}){said}. "
        f"If this repeats, check that `{agent}` works by itself.",
        retry=True,
    )


def overflow(agent: AgentName) -> TurnFailure:
    return TurnFailure(
        "overflow",
        f"{agent.title()} ran out of context, so it could not keep the whole request in sight. "
        "Give it a smaller change or fewer references, or choose a model with a larger window.",
    )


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
