"""The common shape of what ccb validates and stores."""

from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict

AgentName = Literal["claude", "codex"]
AGENTS: tuple[AgentName, ...] = ("claude", "codex")
CALLER = "caller"  # the conversation that started the run


def other(agent: str) -> AgentName:
    return "codex" if agent == "claude" else "claude"


def agent_name(name: str) -> AgentName:
    return AGENTS[AGENTS.index(name)]


class Record(BaseModel):
    # Validators are built on first use: most commands need few of them.
    model_config = ConfigDict(defer_build=True)


RecordT = TypeVar("RecordT", bound=Record)


class Usage(Record):
    """What turns consumed. `input_tokens` includes the cached ones; Codex reports no cost."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def tokens_since(self, earlier: "Usage") -> "Usage":
        counts = ("input_tokens", "cached_tokens", "output_tokens")
        return Usage(**{name: max(getattr(self, name) - getattr(earlier, name), 0) for name in counts})

    def __add__(self, more: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, more.cost_usd) if cost is not None]
        return Usage(
            input_tokens=self.input_tokens + more.input_tokens,
            cached_tokens=self.cached_tokens + more.cached_tokens,
            output_tokens=self.output_tokens + more.output_tokens,
            cost_usd=sum(costs) if costs else None,
        )
