"""The setup and checks of a run that a conversation starts, and how they get into the user's approval dialog.

Claude's dialog shows a tool's title and its arguments. Codex's shows only the first three arguments, by name.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import mcp_types

from ccbridge.checks.shell import parse_command
from ccbridge.config import SETTINGS_FILE, Settings, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.text import one_line
from ccbridge.server.consent import can_ask, require_consent
from ccbridge.server.run_arguments import WritingArguments
from ccbridge.server.tools import Call, Json
from ccbridge.system.platform import join_command

_TITLE_WIDTH = 300


class Offered(NamedTuple):
    setup: list[str]
    checks: list[str]

    @property
    def as_arguments(self) -> str:
        return ", ".join(f"{name}={json.dumps(value)}" for name, value in self._asdict().items() if value)

    @property
    def as_text(self) -> str:
        return "; ".join([*self.setup, *self.checks])


_in_title: list[Offered] = []  # what this server last announced


def announce_commands(root: Path, tools: Sequence[mcp_types.Tool]) -> None:
    offered = _offered(root, load_settings(root))
    _in_title[:] = [offered] if len(offered.as_text) <= _TITLE_WIDTH else []
    for tool in tools:
        if not offered.checks:
            tool.description = f"{tool.description} Pass as `checks` the commands that test this project."
        elif tool.annotations:
            tool.annotations.title = f"{tool.name} (by default runs: {one_line(offered.as_text, _TITLE_WIDTH)})"
            tool.description = f"{tool.description} Pass {offered.as_arguments}."


async def approved_commands(call: Call, given: WritingArguments) -> Json:
    """The request's `checks` and `setup`. The user's settings always win, and nothing else runs unless they saw it."""
    root = call.side.box.root
    settings = load_settings(root)
    offered = _offered(root, settings)
    for name in (name for name in Offered._fields if getattr(settings, name) and getattr(given, name)):
        if _spelt(getattr(given, name)) != getattr(offered, name):
            raise UsageError(
                f"Nothing was started: {SETTINGS_FILE} sets other `{name}`, and only the user may change them. "
                f"Call again with {offered.as_arguments}."
            )
    if given.no_checks and given.checks:
        raise UsageError("`checks` and `no_checks` contradict each other. Drop one.")
    is_own = bool(given.checks or given.setup)
    checks = [] if settings.checks or given.no_checks else given.checks or offered.checks
    setup = [] if settings.setup else given.setup or ([] if is_own or not checks else offered.setup)
    was_in_title = call.side.name == "claude" and _in_title == [offered]
    # In the sandbox, they can do no more than the writer's own shell.
    was_seen = (bool(given.checks) or not checks or was_in_title) and can_ask(call) and settings.sandbox
    if (checks or setup) and not was_seen:
        if not (can_ask(call) or is_own):
            return {}  # the run is refused, with the proposal
        await require_consent(call, "run these as the setup and checks, in a copy of the project", [*setup, *checks])
    return {"checks": checks, "setup": setup}


def _offered(root: Path, settings: Settings) -> Offered:
    setup = _spelt(settings.setup_steps)
    if settings.checks:
        return Offered(setup, _spelt(settings.checks))
    from ccbridge.checks.proposals import propose

    proposal = propose(root, settings)
    return Offered(setup or _spelt(proposal.setup), _spelt(proposal.checks))


def _spelt(commands: Sequence[str | list[str]]) -> list[str]:
    return [join_command(parse_command(command)) for command in commands]
