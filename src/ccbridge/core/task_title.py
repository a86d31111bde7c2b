"""A task's title: the one that it declares, or else the first thing that it says."""

import json
import re
from collections import deque
from collections.abc import Iterator

from ccbridge.core.headings import heading_kind, is_generic, words_of
from ccbridge.core.sections import TextBlock, scalar, split_field

UNTITLED = "Untitled task"

_TITLE_KEYS = ("title", "summary", "description", "name", "task", "story", "project")
_NUMBERED = re.compile(r"(?:(?:task|step|phase|part|iteration) )?\d+(?>\.\d+)*+[.):] +|requirement: +", re.IGNORECASE)
_SUBJECT = re.compile(r"\b(?:summary|descri\w+|problem|happened|request|proposal|goal|why)\b")
_SENTENCE_END = re.compile(r"(?<=\w\w[.!?])\s+(?=[A-Z])|(?<=。)")
_NOTHING = re.compile(r"[\W_]*+(?:no response|none|n/a|tbd|todo)?[\W_]*+", re.IGNORECASE)
_FORM_LEVEL = 3


def says_nothing(text: str) -> bool:
    """An empty field of a template or an issue form."""
    return _NOTHING.fullmatch(text) is not None


def json_title(text: str) -> str | None:
    """None unless the text is a JSON object or array."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        queue = deque([json.loads(text)])
    except (ValueError, RecursionError):
        return None
    other = ""
    while queue:
        value = queue.popleft()
        if isinstance(value, dict):
            named = {key.lower(): each for key, each in value.items() if isinstance(each, str) and each.strip()}
            if title := next((named[key] for key in _TITLE_KEYS if key in named), None):
                return title.strip().splitlines()[0]
            queue += value.values()
        elif isinstance(value, list):
            queue += value
        elif isinstance(value, str) and " " not in other:
            other = value.strip() or other
    return other or UNTITLED


def title_heading(blocks: list[TextBlock]) -> TextBlock | None:
    """The first heading, unless it is one of a series of steps or of form fields."""
    if not (headings := [block for block in blocks if block.kind == "heading"]):
        return None
    first, *others = headings
    peers = [each for each in others if each.level <= first.level and not heading_kind(each.text)]
    is_in_series = first.level >= _FORM_LEVEL or _NUMBERED.match(first.text)
    return None if peers and is_in_series else first


def document_title(front: dict[str, list[str]], blocks: list[TextBlock]) -> str:
    said = (each for each in _candidates(front, blocks) if not says_nothing(each))
    title = next(said, UNTITLED)
    return title[2:-2] if title.startswith("**") and title.endswith("**") and title.count("**") == 2 else title


def _candidates(front: dict[str, list[str]], blocks: list[TextBlock]) -> Iterator[str]:
    """Best first."""
    yield scalar(front.get("title", []))
    heading = title_heading(blocks)
    parts = _parts(blocks)
    for block in parts[0][1]:
        name, value = split_field(block.text)
        if words_of(name) == "title":
            yield value.split("\n")[0]
        is_front = block.kind == "quote" or len(name.split()) == 1  # a notice, or "Status: draft"
        if not (is_front and heading and heading.level == 1) and not is_generic(block.lines[0]):
            yield block.lines[0]
    is_question = heading and heading.level > 1 and heading.text.endswith("?")
    if heading and not is_generic(heading.text) and not is_question:
        yield heading.text
    yield from (scalar(front[key]) for key in _TITLE_KEYS if key in front)
    for title, body in sorted(parts[1:], key=lambda part: _rank(part[0])):
        if (number := _NUMBERED.match(title.text)) and not is_generic(title.text[number.end() :]):
            yield title.text[number.end() :]
        for block in body:
            if not is_generic(block.text):
                yield _SENTENCE_END.split(" ".join(block.text.split()), 1)[0].removesuffix(":")
    yield from (block.lines[0] for block in blocks if block.kind in ("text", "item", "code") and len(blocks) == 1)


def _parts(blocks: list[TextBlock]) -> list[tuple[TextBlock, list[TextBlock]]]:
    """Each heading with its prose and items. The first part is what comes before any heading."""
    parts: list[tuple[TextBlock, list[TextBlock]]] = [(TextBlock("heading"), [])]
    for block in blocks:
        if block.kind == "heading" or (block.kind == "label" and (is_generic(block.text) or "?" in block.text)):
            parts.append((block, []))
        elif block.kind not in ("code", "row", "rule") and not block.text.startswith(("![", "[![", "<img")):
            is_consent = block.has_checkbox and parts[-1][0].level == _FORM_LEVEL  # "I have searched the issues"
            if not is_consent or heading_kind(parts[-1][0].text):
                parts[-1][1].append(block)
    return [parts[0], *(part for part in parts[1:] if heading_kind(part[0].text) != "out_of_scope")]


def _rank(heading: TextBlock) -> int:
    """An issue form may ask for a version before it asks what is wanted."""
    words = words_of(heading.text)
    if words == "title":
        return 0
    if heading_kind(heading.text):
        return 3
    return 1 if heading.level < _FORM_LEVEL or _SUBJECT.search(words) else 2
