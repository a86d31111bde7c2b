"""Every way in which a run can end, and its exit code."""

from enum import StrEnum

USAGE_EXIT_CODE = 2


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    AGREED = "agreed"
    ANSWERED = "answered"
    REVISE = "revise"
    STALLED = "stalled"
    EXHAUSTED = "exhausted"
    BLOCKED = "blocked"
    FAILED = "failed"
    PAUSED = "paused"
    EMPTY = "empty"
    CANCELLED = "cancelled"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self]


# The endings of a review whose findings can be taken as complete.
JUDGED = (Outcome.ACCEPTED, Outcome.REVISE, Outcome.EMPTY)

_EXIT_CODES = {
    Outcome.ACCEPTED: 0,
    Outcome.AGREED: 0,
    Outcome.ANSWERED: 0,
    Outcome.REVISE: 1,
    Outcome.STALLED: 1,
    Outcome.EXHAUSTED: 1,
    Outcome.BLOCKED: 3,
    Outcome.FAILED: 4,
    Outcome.PAUSED: 5,
    Outcome.EMPTY: 6,
    Outcome.CANCELLED: 130,
}
