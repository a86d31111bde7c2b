"""What every way of waking an agent has in common."""

from typing import Any

TIMEOUT_SECONDS = 10


class Waker:
    """Wakes the agent that started this process. This base class is the method `none`."""

    method = "none"

    def observe(self, meta: dict[str, Any]) -> None:
        """Learn from the `_meta` of a tool call."""

    def wake(self, notice: str) -> bool:
        """Blocks until the notice is handed over, or raises CcbError. False means try again a little later."""
        return False
