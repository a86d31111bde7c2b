"""Finding the transcript of the conversation that called a tool. If several could be it, none is taken."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ccbridge.agents import ADAPTERS
from ccbridge.transcripts.rows import at, parse

_ID = re.compile(r"[\w-]{8,100}", re.ASCII)
_TAIL = 1 << 20
_FLUSH_SECONDS = 1  # Claude writes its rows in batches, a moment after it acts on them
_RECENT_SECONDS = 24 * 3600  # a call can wait long for approval


def find_transcript(side: str, root: Path, meta: dict[str, Any]) -> Path | None:
    """For the host's MCP server, with the call's `_meta`. It goes by ids, since a host can start outside `root`."""
    if side == "codex":
        return _named(ADAPTERS[side].home(), "sessions/*/*/*/rollout-*-{}.jsonl", meta.get("threadId"))
    home = ADAPTERS["claude"].home()
    call = meta.get("claudecode/toolUseId")
    if not _is_id(call):
        return _registered(home)
    deadline = time.monotonic() + _FLUSH_SECONDS
    while time.monotonic() < deadline:
        registered = _registered(home)
        candidates = [registered] if registered else list(home.glob("projects/*/*.jsonl"))
        if found := _only([each for each in candidates if _made_call(each, str(call))]):
            return found
        time.sleep(0.03)
    return _registered(home)  # A subagent's calls are not in its conversation's transcript.


def _registered(home: Path) -> Path | None:
    """Claude keeps each process's current conversation on file. Its inbox, unlike its id, outlasts /clear."""
    inbox = os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET")
    sessions = []
    for file in home.glob("sessions/*.json"):
        with suppress(OSError):  # It has just ended.
            session = parse(file.read_bytes())
            if inbox and at(session, "messagingSocketPath") == inbox:
                sessions.append(at(session, "sessionId"))
    return _named(home, "projects/*/{}.jsonl", sessions[0]) if len(sessions) == 1 else None


def _made_call(transcript: Path, call: str) -> bool:
    with suppress(OSError):
        status = transcript.stat()
        if status.st_mtime > time.time() - _RECENT_SECONDS:
            with transcript.open("rb") as file:
                file.seek(max(0, status.st_size - _TAIL))
                return f'"id":"{call}"'.encode() in file.read()
    return False


def _named(home: Path, pattern: str, name: object) -> Path | None:
    return _only(list(home.glob(pattern.format(name)))) if _is_id(name) else None


def _is_id(value: object) -> bool:
    return isinstance(value, str) and bool(_ID.fullmatch(value))


def _only(paths: list[Path]) -> Path | None:
    return paths[0] if len(paths) == 1 else None
