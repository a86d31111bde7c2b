"""A run's statuses, and every move between them.

    new, stopped --begin--> running --end--> stopped or finished
    running --its worker dies--> interrupted, which is stopped
    running, interrupted, paused --cancel--> cancelled, which is stopped
    accepted --a follow-up--> interrupted, until its worker begins

No other finished run runs again. A run is running while its worker holds its lock, so that status is never stored.
"""

from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.runs.state import State

RUNNING, INTERRUPTED = "running", "interrupted"
ASKING = (Outcome.BLOCKED, Outcome.STALLED)  # stopped for the user's word
_FINISHED = (Outcome.ACCEPTED, Outcome.AGREED, Outcome.ANSWERED, Outcome.REVISE, Outcome.EMPTY)


def begin(state: State, pid: int) -> None:
    state.pid, state.starts = pid, state.starts + 1
    state.outcome = state.resets_at = state.pending = None
    state.reason = state.limit_flag = state.undelivered = ""
    state.answers = []


def end(state: State, outcome: Outcome | None, reason: str) -> None:
    state.outcome, state.reason, state.pid = outcome, reason, None


def cancel(state: State) -> None:
    end(state, Outcome.CANCELLED, "Stopped by the user.")
    state.pending = None


def is_under_way(state: State) -> bool:
    """Whether it has not come to an end of its own."""
    return state.outcome in (None, Outcome.PAUSED)


def is_finished(state: State) -> bool:
    return (state.outcome in _FINISHED and not state.is_preview) or state.applied


def is_open_to_follow_up(state: State) -> bool:
    return state.outcome is Outcome.ACCEPTED and state.takes_follow_ups


def require_resumable(state: State) -> None:
    if is_finished(state):
        ending = "applied" if state.applied else state.outcome
        more = 'Ask for more with --note "...", start' if is_open_to_follow_up(state) else "Start"
        raise UsageError(f"Run {state.run} is finished ({ending}). {more} a new one, or pick one from `ccb runs`.")
