"""What an administrator's policy keeps ccb from doing. It is named before any spend, and never worked around."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ccbridge.config import read_text
from ccbridge.core.errors import TurnFailure, UsageError
from ccbridge.core.records import AgentName
from ccbridge.core.text import one_line
from ccbridge.system.managed import unreadable

Work = Literal["answer", "write a plan", "write code", "confine checks"]
Tables = dict[Path, dict[str, Any]]  # by the file that each comes from

ALL_WORK: tuple[Work, ...] = ("answer", "write a plan", "write code", "confine checks")
_REMEDY = "Ask your administrator, or give that part to the other agent."


class Obstacle(NamedTuple):
    prevents: tuple[Work, ...]
    file: Path
    reason: str  # names the setting

    def explain(self, agent: AgentName, works: Collection[Work] = ALL_WORK) -> str:
        what = " or ".join(work for work in self.prevents if work in works)
        return f"{agent.title()} cannot {what} for ccb under the policy in {self.file}: {self.reason}."

    def with_remedy(self, agent: AgentName, works: Collection[Work] = ALL_WORK) -> str:
        return f"{self.explain(agent, works)} {_REMEDY}"


def require_allowed(agent: AgentName, obstacles: Iterable[Obstacle], *works: Work) -> None:
    for obstacle in obstacles:
        if set(works).intersection(obstacle.prevents):
            raise UsageError(obstacle.with_remedy(agent, works))


def stopped_by_policy(agent: AgentName, said: str) -> TurnFailure:
    """For a policy that only the CLI can read, such as one that comes with the account."""
    message = f"An administrator's policy stopped {agent.title()}'s turn: {one_line(said, 600).rstrip('.')}."
    return TurnFailure("refused", f"{message} {_REMEDY}")


def read_tables(files: Iterable[Path], parse: Callable[[str], Any]) -> Tables:
    tables = {}
    for file in files:
        try:
            if file.exists():
                tables[file] = parse_table(file, read_text(file), parse)
        except OSError as error:
            raise unreadable(file, error) from error
    return tables


def parse_table(source: Path, text: str, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        return dict(parse(text))
    except (ValueError, TypeError) as error:
        raise unreadable(source, error) from error
