"""Reading a transcript in either direction, in constant memory. The formats are internal, so nothing is assumed."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

# "machine" opens a turn that no person asked for, unless the user's words come next.
Kind = Literal["user", "reply", "summary", "machine"]
NOTICE = "[ccb notice"
HEAD = 400  # a row names its type before its text, so the rest of most rows is never searched

_BLOCK = 1 << 18
_LONGEST_ROW = 16 << 20  # leaves room for a message with pasted images


class Utterance(NamedTuple):
    kind: Kind
    text: str = ""


def newest_first(transcript: Path) -> Iterator[bytes]:
    with transcript.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        pieces: list[bytes] = []
        while end:
            start = file.seek(max(0, end - _BLOCK))
            lines = file.read(end - start).split(b"\n")
            end = start
            if len(pieces) * _BLOCK < _LONGEST_ROW:  # Beyond that, the row counts as torn.
                pieces.append(lines[-1])
            if len(lines) > 1:
                yield _whole(pieces)
                yield from reversed(lines[1:-1])
                pieces = [lines[0]]
        yield _whole(pieces)


def oldest_first(transcript: Path) -> Iterator[bytes]:
    with transcript.open("rb") as file:
        yield from iter(lambda: file.readline(_LONGEST_ROW), b"")


def parse(line: bytes) -> Any:
    try:
        return json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_blocks(content: Any) -> list[str]:
    texts = [at(block, "text") for block in content] if isinstance(content, list) else [content]
    return [text for text in texts if isinstance(text, str)]


def _whole(pieces: list[bytes]) -> bytes:
    return b"".join(reversed(pieces)) if len(pieces) * _BLOCK < _LONGEST_ROW else b""
