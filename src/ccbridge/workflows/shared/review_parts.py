"""Divide a change's diffs into requests, each small enough to leave the reviewer room to read."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ccbridge.core.ledger import Ledger
from ccbridge.repo.changes import FileDiff
from ccbridge.workflows.shared.bundle import Request

# About 80,000 tokens of code and 160,000 of the densest text, in a window of 200,000.
REQUEST_BYTES = 240_000
_LEAST_PART_BYTES = 60_000  # however long the references are
_LEAST_PIECE_BYTES = 1_000
_HUNK = re.compile(rb"^@@ (?:-\S+ \+|continued at line )(\d+)", re.MULTILINE)

Piece = tuple[str, bytes]  # a path, and some or all of its diff
Render = Callable[[str, Ledger, bool], str]  # from a diff, the findings to rule on, and whether it is only a part


def requests_for(diffs: Sequence[FileDiff], ledger: Ledger, render: Render) -> list[Request]:
    pieces = [(diff.change.path, diff.text.encode(errors="replace")) for diff in diffs]
    rest = len(render("", ledger, False).encode(errors="replace"))
    parts = _split(pieces, max(REQUEST_BYTES - rest, _LEAST_PART_BYTES)) or [[]]
    return _requests(parts, ledger, render, is_part=len(parts) > 1)


def _requests(parts: Sequence[list[Piece]], ledger: Ledger, render: Render, *, is_part: bool) -> list[Request]:
    """Each open finding goes to one part: the first with its file."""
    homes = {path: part for part in reversed(parts) for path, _ in part}
    requests = []
    for number, part in enumerate(parts, 1):
        own = Ledger(
            (e for e in ledger.entries if e.status != "open" or homes.get(e.file or "", parts[0]) is part),
            (e for e in ledger.dismissed if e not in ledger.entries),
        )
        requests.append(
            Request(
                name=f"part-{number}-of-{len(parts)}" if len(parts) > 1 else "",
                prompt=render(b"".join(text for _, text in part).decode(errors="replace"), own, is_part),
                paths=list(dict.fromkeys(path for path, _ in part)),
                findings=own.ids,
                smaller=partial(_smaller, part, own, render),
            )
        )
    return requests


def _smaller(part: list[Piece], ledger: Ledger, render: Render) -> list[Request]:
    size = max(sum(len(text) for _, text in part) // 2 + 1, _LEAST_PIECE_BYTES)
    parts = _split(part, size)
    if len(parts) < 2:
        parts = [half for half in (part[: len(part) // 2], part[len(part) // 2 :]) if half]
    return _requests(parts, ledger, render, is_part=True) if len(parts) > 1 else []


def _split(pieces: Sequence[Piece], most: int) -> list[list[Piece]]:
    parts: list[list[Piece]] = []
    room = 0
    for path, whole in pieces:
        for text in _cut(whole, most):
            if len(text) > room:
                parts.append([])
                room = most
            parts[-1].append((path, text))
            room -= len(text)
    return parts


def _cut(text: bytes, most: int) -> Iterator[bytes]:
    """One file's diff, cut at line ends only if it is too long for a request of its own."""
    start, header, first = 0, b"", _HUNK.search(text)
    while first and len(text) - start > most + first.end():
        end = text.rfind(b"\n", max(start + most // 2, first.end()), start + most) + 1 or start + most + first.end()
        while text[end] & 0xC0 == 0x80:  # not inside a character
            end -= 1
        yield header + text[start:end]
        *_, hunk = _HUNK.finditer(text, 0, end)
        line = int(hunk[1]) + text.count(b"\n", hunk.end(), end) - text.count(b"\n-", hunk.end(), end) - 1
        start, header = end, b"%s@@ continued at line %d @@\n" % (text[: first.start()], line)
    yield header + text[start:]
