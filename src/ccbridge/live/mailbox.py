"""Messages between the two sides. One is on disk before it is called sent, and unread until marked read.

The tables and every query on them are here, but for the status line's count, which cannot wait for this to load.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS, other
from ccbridge.live.slots import DEFAULT_SLOT, check_slot
from ccbridge.live.store import ReadingLock, Store
from ccbridge.places import mailbox_path, make_project_home
from ccbridge.system import bell
from ccbridge.system.platform import write_durably

INLINE_CHARACTERS = 10_000
MAX_CHARACTERS = 10_000_000
# Each host cuts or diverts a tool result of about 48,000.
RESULT_BYTES = 42_000
MODERATOR = "ccb"

_ENCODER = json.JSONEncoder(ensure_ascii=False)  # `dumps` would build one for every message
_PREVIEW_CHARACTERS = 500
_UNREAD = "read_at IS NULL AND archived = 0"
_FORMAT_1 = f"""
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
CREATE INDEX unread ON messages (recipient, slot, id) WHERE {_UNREAD};
CREATE INDEX history ON messages (slot, session, id);
CREATE TABLE peers (
    bell TEXT PRIMARY KEY, slot TEXT NOT NULL, side TEXT NOT NULL, pid INTEGER NOT NULL,
    wake TEXT NOT NULL, wake_error TEXT, samples INTEGER NOT NULL DEFAULT 0
);
"""
# An earlier message's mode is known only if its slot has never had another.
_FORMAT_2 = """
ALTER TABLE messages ADD COLUMN mode TEXT;
UPDATE messages SET mode = 'freeform' WHERE slot IN (SELECT slot FROM slots WHERE mode_version = 0);
"""


@dataclass(frozen=True)
class Sent:
    id: int
    turn: int
    recipient: str
    readers: list[sqlite3.Row]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def encoded_size(value: Any) -> int:
    return len(_ENCODER.encode(value).encode())


class Mailbox:
    """One slot of a checkout's mailbox."""

    def __init__(self, root: Path, slot: str = DEFAULT_SLOT) -> None:
        self.root, self.slot = root, check_slot(slot)
        self.folder = make_project_home(root)
        self.attachments = self.folder / "attachments"
        self.store = Store(mailbox_path(root), [_FORMAT_1, _FORMAT_2])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.store.close()

    def send(self, sender: str, recipient: str, text: str, *, automatic: bool = False) -> Sent:
        if not text.strip():
            raise UsageError("The message is empty. Write something.")
        if len(text) > MAX_CHARACTERS:
            raise UsageError(f"The message is over the limit of {MAX_CHARACTERS:,} characters. Send a path instead.")
        content, attachment = self._shorten(text)
        # While ccb moderates a debate, it decides what each side sees of the other.
        if sender in AGENTS and self.store.rows(
            "SELECT 1 FROM peers WHERE slot = ? AND side = ?", self.slot, MODERATOR
        ):
            self.forget_dead()
            recipient = f"{MODERATOR}/{sender}" if self.peers(MODERATOR) else recipient
        with self.store.transaction():
            [(session, turn, mode)] = self.store.rows(
                "INSERT INTO slots (slot, turn) VALUES (?, 1) ON CONFLICT DO UPDATE SET turn = turn + 1"
                " RETURNING session, turn, mode",
                self.slot,
            )
            [(number,)] = self.store.rows(
                "INSERT INTO messages (slot, session, turn, sender, recipient, content, timestamp, attachment,"
                " characters, automatic, mode) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                *(self.slot, session, turn, sender, recipient, content, now(), attachment, len(text), automatic),
                mode,
            )
            if automatic:
                self.set_side(sender, automatic_turns=self.side(sender)["automatic_turns"] + 1, last_reply_at=now())
            else:
                self.store.rows(
                    "UPDATE sides SET automatic_turns = 0 WHERE slot = ? AND ? IN (side, 'user') AND automatic_turns",
                    *(self.slot, sender),
                )
        # Looked up again after the commit, so that a server which has just joined is not missed.
        return Sent(number, turn, recipient, self.ring(recipient.partition("/")[0]))

    def unread(self, recipient: str, limit: int) -> list[sqlite3.Row]:
        query = f"SELECT * FROM messages WHERE recipient = ? AND slot = ? AND {_UNREAD} ORDER BY id LIMIT ?"
        return self.store.rows(query, recipient, self.slot, limit)

    def unread_summary(self, recipient: str) -> sqlite3.Row:
        return self.store.rows(
            "SELECT count(*) AS count, max(id) AS newest, group_concat(DISTINCT sender) AS senders FROM messages"
            f" WHERE recipient = ? AND slot = ? AND {_UNREAD}",
            *(recipient, self.slot),
        )[0]

    def mark(self, recipient: str, ids: Sequence[int], *, read: bool = True, mode_seen: int | None = None) -> None:
        with self.store.transaction(synced=False):
            self.store.rows(
                "UPDATE messages SET read_at = ? WHERE id IN (SELECT value FROM json_each(?))",
                *(now() if read else None, json.dumps(ids)),
            )
            if mode_seen is not None:
                self.set_side(recipient, mode_seen=mode_seen)

    def reading_lock(self, recipient: str) -> ReadingLock:
        """Held from taking messages until they are marked, so that two readers never get the same one."""
        return ReadingLock(self.folder / f"reading-{self.slot}-{recipient.replace('/', '-')}.lock")

    def history(self, limit: int, *, archived: bool = False, mode: str | None = None) -> list[sqlite3.Row]:
        """Newest first. With `mode`, only those that were sent in it."""
        return self.store.rows(
            "SELECT * FROM messages WHERE slot = ? AND session >= ? AND mode IS coalesce(?, mode)"
            " ORDER BY session DESC, id DESC LIMIT ?",
            *(self.slot, 0 if archived else self.state()["session"], mode, limit),
        )

    def count_in_mode(self, mode: str) -> int:
        query = "SELECT count(*) FROM messages WHERE slot = ? AND session = ? AND mode = ?"
        return int(self.store.rows(query, self.slot, self.state()["session"], mode)[0][0])

    def id_before_latest(self, number: int) -> int:
        """Where `after` must start to give at most that many of this session's messages."""
        [(newest,)] = self.store.rows("SELECT coalesce(max(id), 0) FROM messages")
        return int(min([newest, *(message["id"] - 1 for message in self.history(number))]))

    def after(self, last: int) -> list[sqlite3.Row]:
        """Oldest first. The `+` has SQLite start at the id, and not go through the slot's whole index."""
        return self.store.rows("SELECT * FROM messages WHERE id > ? AND +slot = ? ORDER BY id", last, self.slot)

    def conversation(self, side: str, last: int, limit: int) -> list[sqlite3.Row]:
        """What `side` may see of this session, up to the message `last`. Newest first."""
        return self.store.rows(
            "SELECT * FROM messages WHERE slot = ? AND session = ? AND id <= ? AND recipient IN (?, ?, ?)"
            " AND NOT (sender = ? AND recipient != ?) ORDER BY id DESC LIMIT ?",
            *(self.slot, self.state()["session"], last, *AGENTS, f"{MODERATOR}/{side}", MODERATOR, side, limit),
        )

    def archived_sessions(self) -> list[sqlite3.Row]:
        query = "SELECT session, count(*) AS messages FROM messages WHERE slot = ? AND archived GROUP BY session"
        return self.store.rows(query, self.slot)

    def all_slots(self) -> Iterator["Mailbox"]:
        for (name,) in self.store.rows("SELECT slot FROM slots ORDER BY slot"):
            with Mailbox(self.root, name) as each:
                yield each

    def whole_text(self, message: sqlite3.Row) -> str:
        name = message["attachment"]
        return (self.attachments / name).read_bytes().decode() if name else str(message["content"])

    def as_json(self, message: sqlite3.Row) -> dict[str, Any]:
        shown = {name: message[name] for name in ("id", "sender", "content", "turn", "timestamp")}
        attached = message["attachment"] and self.attachments / message["attachment"]
        shown["attachments"] = [{"path": str(attached), "characters": message["characters"]}] if attached else []
        return shown | {"automatic": True} if message["automatic"] else shown

    def state(self, side: str = "") -> dict[str, Any]:
        """The slot's session and mode, and which version of the mode `side` has been told."""
        rows = self.store.rows(
            "SELECT slots.*, coalesce(mode_seen, 0) AS mode_seen FROM slots"
            " LEFT JOIN sides ON sides.slot = slots.slot AND side = ? WHERE slots.slot = ?",
            *(side, self.slot),
        )
        unused = {"session": 1, "turn": 0, "mode": "freeform", "meta": "null", "mode_version": 0, "mode_seen": 0}
        return dict(rows[0]) if rows else unused

    def set_mode(self, mode: str, meta: Any, by: str) -> None:
        with self.store.transaction():
            self._create_slot()
            [(version,)] = self.store.rows(
                "UPDATE slots SET mode = ?, meta = ?, mode_version = mode_version + 1 WHERE slot = ?"
                " RETURNING mode_version",
                *(mode, json.dumps(meta), self.slot),
            )
            self.set_side(by, mode_seen=version)
        self.ring()

    def reset(self) -> int:
        """Archive the conversation and start another. Returns how many messages were archived."""
        with self.store.transaction():
            self._create_slot()
            state = self.state()
            self.store.rows(
                "UPDATE messages SET archived = 1 WHERE slot = ? AND session = ?", self.slot, state["session"]
            )
            self.store.rows(
                "UPDATE slots SET session = session + 1, turn = 0, mode_version = mode_version + (mode != 'freeform'),"
                " mode = 'freeform', meta = 'null' WHERE slot = ?",
                self.slot,
            )
            self.store.rows("UPDATE sides SET automatic_turns = 0 WHERE slot = ?", self.slot)
        self.ring()
        return int(state["turn"])

    def side(self, side: str) -> dict[str, Any]:
        rows = self.store.rows("SELECT * FROM sides WHERE slot = ? AND side = ?", self.slot, side)
        return dict(rows[0]) if rows else {"automatic_turns": 0, "last_reply_at": None, "last_error": None}

    def set_side(self, side: str, **columns: Any) -> None:
        self.store.rows("INSERT OR IGNORE INTO sides (slot, side) VALUES (?, ?)", self.slot, side)
        changes = ", ".join(f"{name} = ?" for name in columns)
        self.store.rows(f"UPDATE sides SET {changes} WHERE slot = ? AND side = ?", *columns.values(), self.slot, side)

    def option(self, name: str) -> bool:
        return bool(self.store.rows("SELECT 1 FROM options WHERE name = ? AND value = 'true'", name))

    def set_option(self, name: str, value: bool) -> None:
        """Options hold for all of the checkout's slots."""
        self.store.rows("INSERT OR REPLACE INTO options VALUES (?, ?)", name, json.dumps(value))

    def join(self, side: str, own: bell.Bell, wake: str, wake_error: str | None = None, samples: bool = False) -> None:
        with self.store.transaction(synced=False):
            self._create_slot()
            values = (own.name, self.slot, side, os.getpid(), wake, wake_error, samples)
            self.store.rows("INSERT OR REPLACE INTO peers VALUES (?, ?, ?, ?, ?, ?, ?)", *values)

    def leave(self, name: str) -> None:
        self.store.rows("DELETE FROM peers WHERE bell = ?", name)

    def forget_dead(self) -> None:
        dead = self.peers(alive=False)
        for peer in dead:
            self.leave(peer["bell"])
        if any(peer["side"] == MODERATOR for peer in dead) and not self.peers(MODERATOR):
            self.forward_diverted()
            self.set_mode("freeform", None, MODERATOR)

    def forward_diverted(self) -> None:
        """What a side said out of turn during a debate goes to whom it was meant for."""
        for side in AGENTS:
            query = f"UPDATE messages SET recipient = ? WHERE recipient = ? AND slot = ? AND {_UNREAD}"
            self.store.rows(query, other(side), f"{MODERATOR}/{side}", self.slot)
        self.ring()

    def peers(self, side: str | None = None, *, alive: bool = True) -> list[sqlite3.Row]:
        rows = self.store.rows("SELECT * FROM peers WHERE slot = ? AND side = coalesce(?, side)", self.slot, side)
        return [peer for peer in rows if bell.is_listening(peer["bell"], peer["pid"]) == alive]

    def ring(self, side: str | None = None) -> list[sqlite3.Row]:
        peers = self.peers(side)
        for peer in peers:
            bell.ring(peer["bell"])
        return peers

    def attach(self, content: str | bytes) -> str:
        name = f"{os.urandom(8).hex()}.md"
        self.attachments.mkdir(exist_ok=True)
        write_durably(self.attachments / name, content)
        return name

    def _create_slot(self) -> None:
        self.store.rows("INSERT OR IGNORE INTO slots (slot) VALUES (?)", self.slot)

    def _shorten(self, text: str) -> tuple[str, str | None]:
        """What goes inline, and the name of the file that holds all of a long text."""
        whole = text.encode(errors="replace")
        if len(text) <= INLINE_CHARACTERS and encoded_size(whole.decode()) < RESULT_BYTES - 1000:
            return whole.decode(), None
        name = self.attach(whole)
        preview = text[:_PREVIEW_CHARACTERS].encode(errors="replace").decode()
        note = f"[This is only a preview of {len(text):,} characters. Read all of it with read_attachment first.]"
        return f"{preview}…\n\n{note}", name
