"""What to type next, for each way that a run can stand."""

from ccbridge.core.outcomes import Outcome
from ccbridge.runs.lifecycle import RUNNING
from ccbridge.runs.state import State


def next_commands(state: State, status: str | None = None) -> list[str]:
    if status == RUNNING:
        return [f"ccb show {state.run} --follow"]
    own = state.next_commands()
    diff = [f"ccb diff {state.run}"] if state.has_patch else []  # `git diff` lacks new files, and fails outside git
    return [*diff, *([_usual(state)] if own is None else own)]


def _usual(state: State) -> str:
    resume = f"ccb resume {state.run}"
    match state.outcome:
        case Outcome.ACCEPTED:
            return f"ccb show {state.run} --html report.html"
        case Outcome.BLOCKED | Outcome.STALLED:
            return f'{resume} --note "YOUR ANSWER"'
        case Outcome.EXHAUSTED:
            return f"{resume} {state.limit_flag or f'--rounds {state.rounds + 1}'}"
        case Outcome.PAUSED if state.resets_at:
            return f"{resume} --wait-for-quota"
    return resume
