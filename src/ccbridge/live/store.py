"""The mailbox's file: one SQLite database per checkout, in WAL mode, shared by every server."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from ccbridge.core.errors import CcbError, UsageError

FORMAT = 1
_BUSY_SECONDS = 30
_SCHEMA = f"""
BEGIN;
CREATE TABLE options (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE slots (
    slot TEXT PRIMARY KEY, session INTEGER NOT NULL DEFAULT 1, turn INTEGER NOT NULL DEFAULT 0,
    mode TEXT NOT NULL DEFAULT 'freeform', meta TEXT NOT NULL DEFAULT 'null',
    mode_version INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE sides (
    slot TEXT NOT NULL, side TEXT NOT NULL, mode_seen INTEGER NOT NULL DEFAULT 0,
    automatic_turns INTEGER NOT NULL DEFAULT 0, last_reply_at TEXT, last_error TEXT, PRIMARY KEY (slot, side)
);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY, slot TEXT NOT NULL, session INTEGER NOT NULL, turn INTEGER NOT NULL,
    sender TEXT NOT NULL, recipient TEXT NOT NULL, content TEXT NOT NULL, timestamp TEXT NOT NULL,
    attachment TEXT, characters INTEGER NOT NULL, automatic INTEGER NOT NULL,
    read_at TEXT, archived INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX unread ON messages (recipient, slot, id) WHERE read_at IS NULL AND archived = 0;
CREATE INDEX history ON messages (slot, session, id);
CREATE TABLE peers (
    bell TEXT PRIMARY KEY, slot TEXT NOT NULL, side TEXT NOT NULL, pid INTEGER NOT NULL,
    wake TEXT NOT NULL, wake_error TEXT, samples INTEGER NOT NULL DEFAULT 0
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_synced: bool | None = None
        # Switching to WAL does not wait for a busy file, so first openings take turns.
        with self._explained(), FileLock(f"{path}.lock"):
            self._database = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self._database.close()
                raise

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

    def _prepare(self) -> None:
        self._database.row_factory = sqlite3.Row
        [(version,)] = self.rows("PRAGMA user_version")
        if version > FORMAT:
            raise UsageError(f"{self.path} was written by a newer ccb (format {version}). Upgrade ccb.")
        if version == 0:
            self.rows("PRAGMA journal_mode = WAL")
            self._database.executescript(_SCHEMA)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> CcbError:
        return CcbError(
            f"The mailbox {self.path} cannot be used: {error}. Free some disk or, if damaged, move it away."
        )
