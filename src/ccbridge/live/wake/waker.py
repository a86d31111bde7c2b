"""What every way of waking an agent has in common."""

from typing import Any

from ccbridge.core.errors import CcbError

PATIENCE_SECONDS = 10


class WakeFailed(CcbError):
    """The notice did not get through. The messages are still stored."""


class Waker:
    """Wakes the agent that started this process. As it stands, it is the method `none`."""

    @property
    def method(self) -> str:
        return "none"

    def observe(self, meta: dict[str, Any]) -> None:
        """Learn from the `_meta` of a tool call."""

    def wake(self, notice: str) -> bool:
        """Blocks until the notice is handed over. False means not now: try again a little later."""
        return False
