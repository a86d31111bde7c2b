"""The mailbox's files: one SQLite database per checkout, in WAL mode, shared by every server; and readers' locks."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, lock_descriptor, unlock_descriptor

from ccbridge.core.errors import CcbError, UsageError

_BUSY_SECONDS = 30


class Store:
    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        """Each migration leads to the next format. A new file takes them all."""
        version = len(migrations)
        self.path = path
        self._is_synced: bool | None = None
        try:
            # Switching to WAL does not wait for a busy file, so first openings take turns.
            with FileLock(f"{path}.lock"), ExitStack() as on_failure:
                self._database = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
                on_failure.callback(self.close)
                self._database.row_factory = sqlite3.Row
                [(found,)] = self.rows("PRAGMA user_version")
                if found > version:
                    raise UsageError(f"{path} was written by a newer ccb (format {found}). Upgrade ccb.")
                if found == 0:
                    self.rows("PRAGMA journal_mode = WAL")
                if found < version:
                    steps = "".join(migrations[found:])
                    self._database.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {version}; COMMIT;")
                on_failure.pop_all()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def close(self) -> None:
        self._database.close()

    def rows(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def transaction(self, *, synced: bool = True) -> Iterator[None]:
        """Without `synced`, a power cut may undo it. That suits only what is safe to do again."""
        if synced != self._is_synced:
            self.rows(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            self._is_synced = synced
        self.rows("BEGIN IMMEDIATE")
        try:
            yield
            self.rows("COMMIT")
        finally:
            if self._database.in_transaction:
                self._database.rollback()

    def _failure(self, error: sqlite3.Error) -> CcbError:
        return CcbError(
            f"The mailbox {self.path} cannot be used: {error}. Free some disk or, if damaged, move it away."
        )


class ReadingLock:
    """Taken for every delivery, and released by the system if its holder dies.

    `FileLock` takes over ten times as long to take and release.
    """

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
