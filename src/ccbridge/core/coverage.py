"""Whether everything that changed was reviewed. It is measured on contents, never inferred from names."""

import codecs
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

SAMPLE_BYTES = 64_000
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Coverage:
    """A version is a file's mode and blob id."""

    changed: Mapping[str, str] = field(default_factory=dict)  # each path's present version
    seen: Mapping[str, str] = field(default_factory=dict)  # the versions in requests that got a valid verdict
    excused: Collection[str] = ()  # listed for the user, and not text that a reviewer should have read

    @property
    def unseen(self) -> list[str]:
        return [path for path, now in self.changed.items() if self.seen.get(path) != now and path not in self.excused]


def is_text(start: bytes) -> bool:
    """For the start of a file. Git takes any NUL for binary, but UTF-16 is full of them, and source may hold a few."""
    if b"\0" not in start:
        return _is_legible(start.decode(errors="replace"), 0.7)
    encodings = [name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)][:1]
    for name, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        encodings += [name] if high_bytes.count(0) > len(high_bytes) * 0.6 else []
    if any(_is_legible(start.decode(name, errors="replace"), 0.95) for name in encodings):
        return True
    return b"\n" in start and _is_legible(start.decode(errors="replace"), 0.8)


def _is_legible(text: str, share: float) -> bool:
    return sum((char.isprintable() or char in "\t\n\r") and char != "\ufffd" for char in text) >= len(text) * share
