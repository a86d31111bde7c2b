"""A result as plain blocks, which each format renders."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "good", "bad", "warning", "quiet"]


@dataclass(frozen=True)
class Block:
    """`detail` and `code` belong to the `item` before them. The text is plain: each format escapes it."""

    kind: Literal["title", "heading", "text", "item", "detail", "code"]
    text: str
    tone: Tone = "plain"


Section = tuple[str, Iterable[Block]]  # a heading, or "" to follow the reason; an empty one is left out


def items(texts: Iterable[str], tone: Tone = "plain") -> list[Block]:
    return [Block("item", text, tone) for text in texts]
