"""Checks that run side by side may share a port or a database, so they take turns."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ccbridge.system import process

_GLANCE_SECONDS = 0.05


class TurnTaker:
    """One checker's place in a queue. Its turn lasts from the first command that needs one to the last."""

    def __init__(self, queue: "threading.Lock | None") -> None:
        self._queue, self._depth, self._has_turn = queue, 0, False

    @contextmanager
    def sequence(self) -> Iterator[None]:
        """Commands that nobody else's may come between, such as a migration and the tests."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if self._queue and self._has_turn and not self._depth:
                self._has_turn = False
                self._queue.release()

    def wait(self, group: process.Group | None) -> None:
        while self._queue and not self._has_turn:
            process.raise_if_cancelled(group)
            self._has_turn = self._queue.acquire(timeout=_GLANCE_SECONDS)
