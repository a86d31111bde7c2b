"""The ways in which any CLI's turn fails, each with its remedy."""

from typing import NamedTuple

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
