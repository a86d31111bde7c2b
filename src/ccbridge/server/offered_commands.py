"""The setup and checks that a conversation is offered, and how they get into the user's approval dialog.

Claude's dialog shows a tool's title and its arguments. Codex's shows only the first three arguments, by name.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ccbridge.checks.shell import parse_command
from ccbridge.config import Settings, load_settings
from ccbridge.core.text import one_line
from ccbridge.server.tools import Json
from ccbridge.system.spelling import join_command

_TITLE_WIDTH = 300


class OfferedCommands(NamedTuple):
    setup: list[str]
    checks: list[str]

    @property
    def as_arguments(self) -> str:
        return ", ".join(f"{name}={json.dumps(value)}" for name, value in self._asdict().items() if value)

    @property
    def as_text(self) -> str:
        return "; ".join([*self.setup, *self.checks])


in_title: list[OfferedCommands] = []  # what this server last announced


def announce_commands(root: Path, tools: Sequence[Json]) -> None:
    offered = offered_commands(root, settings := load_settings(root))
    origin = "" if settings.checks else " They are ccb's guess: if you know the project's own commands, pass those."
    in_title[:] = [offered] if len(offered.as_text) <= _TITLE_WIDTH else []
    for tool in tools:
        if not offered.checks:
            tool["description"] += " Pass as `checks` the commands that test this project."
        else:
            tool["annotations"]["title"] = (
                f"{tool['name']} (by default runs: {one_line(offered.as_text, _TITLE_WIDTH)})"
            )
            tool["description"] += f" Pass {offered.as_arguments}.{origin}"


def offered_commands(root: Path, settings: Settings) -> OfferedCommands:
    setup = spelt(settings.setup_steps)
    if settings.checks:
        return OfferedCommands(setup, spelt(settings.checks))
    from ccbridge.checks.proposals import propose

    proposal = propose(root, settings)
    return OfferedCommands(setup or spelt(proposal.setup), spelt(proposal.checks))


def spelt(commands: Sequence[str | list[str]]) -> list[str]:
    return [join_command(parse_command(command)) for command in commands]
