"""Changing one value in a JSON text, while every other character stays where it is."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Keys = Sequence[str | int]

_SEPARATORS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    start: int
    value_start: int
    end: int


def with_value(text: str, keys: Keys, value: Any) -> str:
    """The parent must exist. An index past a list's end appends."""
    opening, members, closing = _container(text, keys[:-1])
    indent = found[0] if (found := re.search(r"(?m)^[ \t]+", text)) else "  "
    margin = "\n" + indent * len(keys)
    written = json.dumps(value, indent=indent).replace("\n", margin)
    if member := members.get(keys[-1]):
        return text[: member.value_start] + written + text[member.end :]
    written = margin + (f"{json.dumps(keys[-1])}: " if isinstance(keys[-1], str) else "") + written
    if not members:
        return text[:opening] + written + margin.removesuffix(indent) + text[closing:]
    end = max(members.values()).end
    return f"{text[:end]},{written}{text[end:]}"


def without_value(text: str, keys: Keys) -> str:
    opening, members, closing = _container(text, keys[:-1])
    gone = members.pop(keys[-1])
    if earlier := [member for member in members.values() if member < gone]:
        return text[: max(earlier).end] + text[gone.end :]
    if members:
        return text[: gone.start] + text[min(members.values()).start :]
    return text[:opening] + text[closing:]


def _container(text: str, keys: Keys) -> tuple[int, dict[str | int, _Member], int]:
    """Where the inside of an object or list starts, its members, and where it ends."""
    opening = (_container(text, keys[:-1])[1][keys[-1]].value_start if keys else _skip(text, 0)) + 1
    members: dict[str | int, _Member] = {}
    position = opening
    while text[start := _skip(text, position)] not in "}]":
        key, position = _DECODER.raw_decode(text, start) if text[opening - 1] == "{" else (len(members), start)
        value_start = _skip(text, position)
        position = _DECODER.raw_decode(text, value_start)[1]
        members[key] = _Member(start, value_start, position)
    return opening, members, start


def _skip(text: str, position: int) -> int:
    found = _SEPARATORS.match(text, position)
    assert found
    return found.end()
