"""Text from models and repositories stays text, wherever ccb puts it."""

import re
from typing import Any

# Control characters, and the direction overrides that make code read differently than it runs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR_CODE = re.compile(r"\x1b(?:\[[0-9;:?]*[A-Za-z]|[()][0-9A-B])")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&]|(?<![^\W_])_|_(?![^\W_])|^(?:[#+=-])|(?<=\d)[.)](?= )", re.MULTILINE)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", _COLOUR_CODE.sub("", text.replace("\r\n", "\n")))


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(printable(text[: width * 20]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def cut(text: str, limit: int) -> str:
    """Keep the start and, more of it, the end, where tools put their verdict."""
    if len(text) <= limit:
        return text
    head, tail = limit // 4, len(text) - (limit - limit // 4)
    head = max(text.rfind("\n", head // 2, head), 0) or head  # at line ends, if they are near
    tail = text.find("\n", tail, tail + limit // 8) + 1 or tail
    return f"{text[:head]}\n[... ccb cut {tail - head:,} characters ...]\n{text[tail:]}"


def fence(text: str, language: str = "") -> str:
    """A Markdown code block that nothing inside it can close."""
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{ticks}{language}\n{text.rstrip(chr(10))}\n{ticks}"


def escape_markdown(text: str) -> str:
    """One paragraph that renders as the characters it holds."""
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
    return re.sub(r"^(\d+)([.)])$", r"\1\\\2", escaped)  # "1." alone is an empty list


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: list[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def reply_as_markdown(reply: dict[str, Any]) -> str:
    return "\n".join(
        f"## {name.replace('_', ' ').capitalize()}\n\n{_as_markdown(value)}\n" for name, value in reply.items() if value
    )


def _as_markdown(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(f"- {_as_markdown(item)}" for item in value)
    if isinstance(value, dict):
        return "  \n  ".join(
            f"**{name}**: {_as_markdown(item)}" for name, item in value.items() if item not in (None, "")
        )
    return escape_markdown(str(value))
