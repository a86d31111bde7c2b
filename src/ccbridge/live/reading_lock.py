"""The lock that a reader takes for every delivery. `FileLock` takes over ten times as long to take and release."""

from pathlib import Path
from typing import BinaryIO

from filelock import lock_descriptor, unlock_descriptor


class ReadingLock:
    """The system releases it if its holder dies."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.held: BinaryIO | None = None

    def try_acquire(self) -> bool:
        """False while anyone holds it, this process included."""
        file = self._path.open("ab", buffering=0)
        if not lock_descriptor(file.fileno(), blocking=False):
            file.close()
            return False
        self.held = file
        return True

    def release(self) -> None:
        if file := self.held:
            self.held = None
            with file:
                unlock_descriptor(file.fileno())
