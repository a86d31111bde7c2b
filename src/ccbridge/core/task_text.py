"""Read a task's title, criteria and exclusions.

A list is taken only under a heading that says just that. In doubt it is left: the lead reads the whole text.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from ccbridge.core.headings import HeadingKind, heading_kind, is_generic, is_not_asked, is_other_part, words_of
from ccbridge.core.sections import (
    MAX_LABEL,
    TextBlock,
    joined,
    plain_lines,
    read_blocks,
    split_field,
    split_front_matter,
)
from ccbridge.core.task_title import document_title, json_title, says_nothing, title_heading
from ccbridge.core.text import one_line

_TITLE_WIDTH = 100
_LISTED = ("item", "row")
_SCENARIO = re.compile(r" *(?:Scenario(?: Outline| Template)?|Example):")
_ONE_OF_A_SERIES = re.compile(r"[*_]*(?:Scenario\b|Given\b|[A-Z]{1,4}-?\d+\b)")
_EXCLUDES = re.compile(r"\b(?:not|never|out.of.scope|non.?goals|exclud\w+|deferred)\b|n['’]t\b", re.IGNORECASE)
_STRUCK_OUT = re.compile(r"~~[^~]+~~")


@dataclass(frozen=True)
class TaskText:
    title: str
    criteria: list[str] = field(default_factory=list)
    out_of_scope: list[str] = field(default_factory=list)


@dataclass
class _Section:
    """A heading or a label, and what is below it."""

    head: TextBlock
    body: list[TextBlock] = field(default_factory=list)
    children: list["_Section"] = field(default_factory=list)


def read_task_text(text: str) -> TaskText:
    if (title := json_title(text.lstrip("\ufeff"))) is not None:
        return TaskText(one_line(title, _TITLE_WIDTH))
    fields, body = split_front_matter("\n".join(plain_lines(text)))
    blocks = read_blocks(body.split("\n"))
    declared = [
        _Section(TextBlock("heading", [key]), read_blocks(lines)) for key, lines in fields.items() if heading_kind(key)
    ]
    heading = title_heading(blocks)
    taken = [pair for part in (*declared, _outline(blocks)) for pair in _find(part, heading, is_whole_task=True)]
    title = one_line(document_title(fields, blocks), _TITLE_WIDTH)
    return TaskText(title, _entries_of("criteria", taken), _entries_of("out_of_scope", taken))


def _entries_of(wanted: HeadingKind, taken: list[tuple[HeadingKind, str]]) -> list[str]:
    return list(dict.fromkeys(entry for kind, entry in taken if kind == wanted and _is_meant(entry)))


def _is_meant(entry: str) -> bool:
    return not says_nothing(entry) and not _STRUCK_OUT.fullmatch(entry)


def _outline(blocks: list[TextBlock]) -> _Section:
    """Headings nest by level. Labels nest only below a label of criteria or exclusions."""
    path = [_Section(TextBlock("heading", level=0))]
    for block in blocks:
        if block.kind not in ("heading", "label"):
            path[-1].body.append(block)
            continue
        while path[-1].head.level >= block.level and not _is_sub_label(path[-1], block):
            path.pop()
        path[-1].children.append(_Section(block))
        path.append(path[-1].children[-1])
    return path[0]


def _is_sub_label(section: _Section, block: TextBlock) -> bool:
    """A label has no marked end, so the next one is its peer unless it is indented or follows at once."""
    if block.kind != "label" or not heading_kind(section.head.text):
        return False
    if heading_kind(block.text) or is_other_part(block.text):
        return False
    return block.indent > section.head.indent or not section.body


def _find(section: _Section, title: TextBlock | None, is_whole_task: bool) -> Iterator[tuple[HeadingKind, str]]:
    """What a step or an option excludes may be the work of the next one, so only the whole task's exclusions count."""
    own = heading_kind(section.head.text)
    found = [(own, entry) for entry in (_criteria if own == "criteria" else _exclusions)(section)] if own else []
    found += [pair for block in section.body for pair in _named_in_place(block)]
    yield from (pair for pair in found if is_whole_task or pair[0] == "criteria")
    for child in section.children:
        name = child.head.text
        if child.head is title and not heading_kind(name):
            yield from _find(child, title, is_whole_task)
        elif heading_kind(name) or (own != "out_of_scope" and not is_not_asked(name)) or is_generic(name):
            yield from _find(child, title, is_whole_task and is_generic(name))


def _named_in_place(block: TextBlock) -> list[tuple[HeadingKind, str]]:
    """`Out of scope: this`, as a paragraph or as an item, which may have items of its own."""
    if not (kind := _kind_in_place(block)) or block.has_checkbox:
        return []
    if block.nested:
        opening = joined(block.lines[: block.nested[0][1]])
        return [(kind, entry) for entry in ["" if heading_kind(opening) else split_field(opening)[1], *block.inner()]]
    return [(kind, split_field(block.text)[1])] if split_field(block.text)[0] else []


def _kind_in_place(block: TextBlock) -> HeadingKind | None:
    if block.kind not in ("text", "item"):
        return None
    return heading_kind(split_field(block.text)[0] or block.lines[0])


def _exclusions(section: _Section) -> Iterable[str]:
    """Only the first list, or else paragraph. What follows may be the work itself, which must never be excluded."""
    below = [
        block for child in section.children[:1] if child.head.kind == "label" for block in (child.head, *child.body)
    ]
    blocks = list(takewhile(_is_own, section.body or below))
    if blocks and blocks[0].kind not in _LISTED:
        opening, *blocks = blocks
        if not (blocks and blocks[0].kind in _LISTED and _EXCLUDES.search(opening.text)):
            return [opening.text] if opening.kind == "text" else []
    return [block.text for block in takewhile(lambda block: block.kind in _LISTED, blocks)]


def _is_own(block: TextBlock) -> bool:
    """False for `In scope: this` and the like, which start another part."""
    return not (_kind_in_place(block) or words_of(split_field(block.text)[0]) in ("goal", "goals", "in scope"))


def _criteria(section: _Section, outer: str = "", label: str = "") -> Iterator[str]:
    """Each starts with the sub-labels above it, since one such as "Must not:" changes its meaning."""
    for number, block in enumerate(takewhile(lambda block: block.kind != "rule", section.body)):
        is_prose = block.kind in ("text", "quote")
        if is_prose and number and _ends_label(section.head, block):
            if heading_kind(section.head.text):
                break  # the document may be going on
            label = ""
        if _is_own(block) and not (is_prose and is_other_part(split_field(block.text)[0])):
            entries = _scenarios(block) if block.kind == "code" else [block.text]
            yield from (outer + label + entry for entry in entries if _is_meant(entry))
    for child in section.children:
        name = " ".join(child.head.text.replace("**", "").split()).rstrip(":：")
        if section.head.level == 1 and section.body and child.head.kind == "heading":
            return  # below a top heading is the rest of the document
        if heading_kind(name) or is_other_part(name) or is_not_asked(name):
            continue
        if len(outer + label + name) > MAX_LABEL or not (child.body or child.children):
            yield from [outer + label + name, *_criteria(child, outer + label)]
        else:
            yield from _criteria(child, outer + label, "" if words_of(name) == "measurable outcomes" else f"{name}: ")


def _ends_label(head: TextBlock, prose: TextBlock) -> bool:
    """A label has no marked end."""
    return head.kind == "label" and prose.indent <= head.indent and not _ONE_OF_A_SERIES.match(prose.text)


def _scenarios(code: TextBlock) -> list[str]:
    """Gherkin gives an entry for each scenario, and other code one in all."""
    starts = [number for number, line in enumerate(code.lines) if _SCENARIO.match(line)][1:]
    if not starts:
        return [code.text]
    return [joined(code.lines[a:b]) for a, b in zip([0, *starts], [*starts, None], strict=True)]
