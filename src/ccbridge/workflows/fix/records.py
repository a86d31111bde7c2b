"""The request, the spec and the state of `fix`."""

from collections.abc import Sequence
from dataclasses import dataclass

from ccbridge.core.outcomes import Outcome
from ccbridge.workflows.relay.records import RelayRequest, RelaySpec, RelayState


@dataclass(frozen=True, kw_only=True)
class FixRequest(RelayRequest):
    workflow: str = "fix"
    review: str | None = None  # by default, the latest review of the present work
    only: Sequence[str] = ()


class FixSpec(RelaySpec):
    """The last of its `earlier_runs` is the review. With none, it has yet to review."""

    only: list[str] = []


class FixState(RelayState):
    def next_commands(self) -> list[str] | None:
        if self.outcome is Outcome.EMPTY or (self.outcome is Outcome.ACCEPTED and not self.files):
            return []
        return super().next_commands()


STATE = FixState
