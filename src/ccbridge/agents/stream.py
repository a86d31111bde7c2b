"""Running one turn's process and following its JSON events. Unknown lines are skipped."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ccbridge.agents.contract import Trace, Turn
from ccbridge.agents.environment import without_secrets
from ccbridge.core.errors import TurnFailure
from ccbridge.core.records import AgentName
from ccbridge.core.text import one_line
from ccbridge.system.process import supervise
from ccbridge.system.spelling import without_folder

Event = dict[str, Any]

STDERR = "stderr.log"


def follow(
    agent: AgentName,
    argv: Sequence[str],
    env: Mapping[str, str],
    turn: Turn,
    trace: Trace,
    on_event: Callable[[Event], None],
) -> None:
    """Runs the CLI to its end."""

    def on_line(line: bytes) -> None:
        try:
            event = json.loads(without_secrets(line.decode(errors="replace"), env))
        except ValueError:
            return
        if isinstance(event, dict):
            on_event(event)

    trace.command = list(argv)
    finished = supervise(
        argv,
        cwd=turn.worktree,
        env=env,
        seconds=turn.seconds,
        stdin=turn.prompt,
        stdout=turn.folder / "events.jsonl",
        stderr=turn.folder / STDERR,
        on_line=on_line,
        group=turn.group,
    )
    trace.exit_code = finished.exit_code
    if finished.timed_out:
        raise TurnFailure(
            "timeout",
            f"{agent.title()} did not finish within {turn.seconds / 60:.3g} minutes. "
            "Raise `turn_minutes` in ccb.toml, or give it a smaller task.",
        )


def end_of_stderr(turn: Turn, env: Mapping[str, str]) -> str:
    return without_secrets((turn.folder / STDERR).read_text(encoding="utf-8", errors="replace"), env)[-500:]


def report(turn: Turn, activity: str) -> None:
    for root in {turn.worktree, turn.worktree.resolve()}:
        activity = without_folder(root, activity)
    turn.on_progress(one_line(activity, 100))
