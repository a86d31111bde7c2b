"""Errors written for users: each message says what happened and what to do next."""

from typing import Literal

from ccbridge.core.outcomes import USAGE_EXIT_CODE, Outcome

FailureKind = Literal["transient", "quota", "auth", "timeout", "invalid", "overflow", "refused"]


class CcbError(Exception):
    """An agent or the machine failed; nothing was judged."""

    exit_code = Outcome.FAILED.exit_code


class UsageError(CcbError):
    """Wrong usage, settings or input, found before any model was called."""

    exit_code = USAGE_EXIT_CODE


class Cancelled(CcbError):
    exit_code = Outcome.CANCELLED.exit_code

    def __init__(self) -> None:
        super().__init__("Stopped by the user.")


class TurnFailure(CcbError):
    """A turn that brought no valid reply. `retry` says whether asking once more can help."""

    def __init__(self, kind: FailureKind, message: str, *, retry: bool = False, resets_at: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry = retry
        self.resets_at = resets_at
