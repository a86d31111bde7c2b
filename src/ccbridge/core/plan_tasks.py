"""The tasks that a plan lists itself. A list that may leave out open work is not taken: a model reads the text."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ccbridge.core.headings import heading_kind, is_not_asked, words_of
from ccbridge.core.sections import LABEL_LEVEL, MAX_LABEL, plain_lines, read_blocks
from ccbridge.core.text import one_line, printable

_HIDING = re.compile(r"^[ \t]*+(?:[-*+] +)?(`{3,}+(?!.*`)|~{3,}+)(.*)|`[^`\n]*+`|<!--", re.MULTILINE)
# Any sign but a tick leaves a box open. "[P]" is no box: spec-kit explains that marker in a list.
_BOX = re.compile(r"[ >]*+(?:(?:[-*+•]|\d+[.)]) *+)?[*_]*+(?:\[( *+[^\]P]? *+)\](?!\()|[☐☑])\\?\*?(.*)")
_SECTION = re.compile(r"\W*+(?:task|iteration|step) #?(\d++(?>\.\d+)*+[a-z]?)(?:\s*+[.:)–—-]|\s|$)", re.IGNORECASE)
_GROUP = re.compile(r"(?:Phase )?(\d++[a-z]?)(?:[.:)]|(?= ))(?!\d)")
_SPEC_KIT = re.compile(r"\[?(T(?:\d{3,}+[\w.-]*+|XXX))[\]:]?(?: |$)")
_KIRO = re.compile(r"(\d++[a-z]?)\\?\. ")
_SUBTASK = re.compile(r"(\d++[a-z]?)\.\d")
_MARKERS = re.compile(r"(?>[\s:–—]|- |\[(?:P\d?|US[\d, US-]*+|[ xX])\])*+")
_LATER = re.compile(r"post completion|future(?: work| enhancements| improvements| tasks)?|deferred|follow up work")
_STEPS = re.compile(r"(?:implementation )?(?:plan|steps|tasks|task list)")
_HEADS = (("heading", False), ("heading", True), ("label", False))  # an indented label is part of an item
_DONE = (True, "done", "complete", "completed", "passed")


@dataclass(frozen=True)
class OwnTask:
    title: str
    text: str
    is_done: bool


@dataclass(frozen=True)
class _Mark:
    line: int
    depth: int  # a heading's level; a box is deeper than any label, by its indent
    title: str
    above: tuple["_Mark", ...]
    is_open: bool = False
    aside: str = ""  # "later", "criteria" or "doubt", from this heading or one above

    @property
    def is_box(self) -> bool:
        return self.depth > LABEL_LEVEL


def own_tasks(text: str) -> list[OwnTask]:
    """Empty unless the list is unmistakable."""
    text = text.lstrip("\ufeff")
    try:
        return _stories(json.loads(text))
    except (ValueError, RecursionError):
        lines = text.splitlines()
    marks = _marks(_visible("\n".join(lines)))
    formats = _formats([mark for mark in marks if mark.aside != "later"])
    starts = {line for found in formats for line in found}
    return next((tasks for found in formats if found and (tasks := _tasks(lines, marks, found, starts))), [])


def has_many_steps(text: str) -> bool:
    if tasks := own_tasks(text):
        return sum(not task.is_done for task in tasks) >= 3
    count, is_under_steps = 0, False
    for block in read_blocks([line for line in plain_lines(text) if not _is_ticked(_BOX.match(line))]):
        if block.kind == "heading" or (block.kind == "label" and (count or not is_under_steps)):
            count, is_under_steps = 0, bool(_STEPS.fullmatch(words_of(block.text)))
        if (count := count + (is_under_steps and block.kind == "item")) >= 5:
            return True
    return False


def _stories(data: Any) -> list[OwnTask]:
    lists = [data[key] for key in ("userStories", "user_stories", "stories", "tasks") if _field(data, key)]
    if len(lists) != 1 or not isinstance(stories := lists[0], list):
        return []
    if all(type(_field(story, "priority")) in (int, float) for story in stories):
        stories = sorted(stories, key=lambda story: story["priority"])
    titles = [_field(story, "title", "name", "description") for story in stories]
    if not all(isinstance(title, str) and title.strip() for title in titles):
        return []
    return [
        OwnTask(one_line(title, MAX_LABEL), printable(json.dumps(story, ensure_ascii=False)), _has_passed(story))
        for title, story in zip(titles, stories, strict=True)
    ]


def _field(value: Any, *names: str) -> Any:
    return next((value[name] for name in names if isinstance(value, dict) and value.get(name) is not None), None)


def _has_passed(story: Any) -> bool:
    """Where two fields disagree, or a subtask is not done, the story is open."""
    said = [each for key in ("passes", "status", "done", "completed") if (each := _field(story, key)) is not None]
    is_done = bool(said) and all((each.lower() if isinstance(each, str) else each) in _DONE for each in said)
    return is_done and (not isinstance(parts := story.get("subtasks"), list) or all(map(_has_passed, parts)))


def _visible(text: str) -> list[str]:
    """The lines, blank where they are in a fence or a comment. Empty if a fence stays open, as it may hide tasks."""
    kept: list[str] = []
    fences: list[str] = []
    at, shown, last_close = 0, 0, text.rfind("-->")
    while match := _HIDING.search(text, at):
        at, was_fenced = match.end(), bool(fences)
        if match[1] and (not fences or match[1].startswith(fences[-1])):
            # People nest fences of one length: an inner one that names a language opens.
            fences[-1:] = [*fences[-1:], match[1]] if not fences or match[2].strip() else []
        elif match[0] == "<!--" and not fences and at <= last_close:
            at = text.index("-->", at) + 3
        else:
            continue
        before = text[shown : match.start()]
        kept += ["\n" * before.count("\n") if was_fenced else before, "\n" * text.count("\n", match.start(), at)]
        shown = at
    return [] if fences else ["".join(plain_lines(line)) for line in "".join([*kept, text[shown:]]).split("\n")]


def _is_ticked(box: re.Match[str] | None) -> bool:
    return box is not None and (box[1] or "").strip() in ("x", "X", "✓", "✔")


def _marks(lines: list[str]) -> list[_Mark]:
    """The headings, labels and boxes. `read_blocks` alone keeps neither line numbers nor ticks."""
    marks: list[_Mark] = []
    path: tuple[_Mark, ...] = ()
    for number, line in enumerate(lines):
        if box := _BOX.match(line):
            depth, aside = LABEL_LEVEL + 1 + len(line) - len(line.lstrip()), path[-1].aside if path else ""
            marks.append(_Mark(number, depth, _plain(box[2]), path, not _is_ticked(box), aside))
        elif (blocks := read_blocks([line])) and (blocks[0].kind, blocks[0].indent > 1) in _HEADS:
            depth, title = blocks[0].level, _plain(blocks[0].text)
            path = tuple(mark for mark in path if mark.depth < depth)
            aside = path[-1].aside if path else ""
            if not aside or (aside == "criteria" and _SECTION.match(title)):  # tasks may follow with no heading between
                aside = _aside(title, depth)
            marks.append(_Mark(number, depth, title, path, aside=aside))
            path += (marks[-1],)
    return marks


def _plain(title: str) -> str:
    return " ".join(re.sub(r"(?<!/)\*\*(?!/)|^\W*?__(?=[A-Z\d])(.*?)__", r"\1", title[: MAX_LABEL * 2]).split())


def _aside(title: str, depth: int) -> str:
    """Only a whole heading sets work aside. A label has no marked end, and a mere word may be a feature's name."""
    if heading_kind(title) == "criteria":
        return "criteria"
    if heading_kind(title) or _LATER.fullmatch(words_of(title.partition("(")[0])):
        return "later" if 1 < depth < LABEL_LEVEL else "doubt"
    words = words_of(title)
    is_work = depth == 1 or _SECTION.match(title) or "user story" in words
    return "doubt" if not is_work and (is_not_asked(title) or "reproduc" in words) else ""


def _formats(marks: list[_Mark]) -> list[dict[int, re.Match[str]]]:
    """For each format, the lines that would start a task, with its number."""
    heads, boxes = [mark for mark in marks if mark.depth < LABEL_LEVEL], [mark for mark in marks if mark.is_box]
    subtasks = [(box, number[1]) for box in boxes if (number := _SUBTASK.match(box.title))]
    levels = {up.depth for box, n in subtasks for up in box.above if (own := _GROUP.match(up.title)) and own[1] == n}
    # Numbers are common, so they need numbered subtasks or a heading that says what they are.
    levels |= {head.depth for head in heads if _GROUP.match(head.title) and any(map(_names_steps, head.above[-1:]))}
    is_kiro = subtasks or any(map(_names_steps, heads))
    is_spec_kit = any(_SPEC_KIT.match(box.title) for box in boxes)  # its numbered phases are not its tasks
    groups = [head for head in heads if head.depth in levels and not is_spec_kit]
    formats = ((_SECTION, heads), (_GROUP, groups), (_SPEC_KIT, boxes), (_KIRO, boxes if is_kiro else []))
    return [{mark.line: match for mark in among if (match := start.match(mark.title))} for start, among in formats]


def _names_steps(head: _Mark) -> bool:
    return any(_STEPS.fullmatch(words_of(clause)) for clause in re.split(r":| [-–—] ", head.title))


def _tasks(lines: list[str], marks: list[_Mark], found: dict[int, re.Match[str]], starts: set[int]) -> list[OwnTask]:
    parts: list[list[_Mark]] = []
    ends: dict[int, int] = {}
    for mark in marks:
        if parts and (head := parts[-1][0]).line not in ends:
            number = _SUBTASK.match(mark.title)  # Kiro does not always indent these
            if mark.depth > head.depth or (mark.is_box and number and number[1] == found[head.line][1]):
                parts[-1].append(mark)
                continue
            ends[head.line] = mark.line
        if mark.line in found:
            parts.append([mark])
        elif mark.line in starts or _may_be_work(mark, parts[-1][0] if parts else None, next(reversed(found))):
            return []
    numbers = [found[part[0].line][1] for part in parts]
    has_boxes = [any(mark.is_box for mark in part[1:]) for part in parts]
    start = next(iter(found.values())).re
    is_series = start is _SPEC_KIT or all(a == numbers[0] or b != numbers[0] for a, b in pairwise(numbers))
    parents = [up for up in parts[0][0].above if up.depth > 1]
    is_guide = start is _SECTION and parents and not any(map(_names_steps, parents))  # such as how to install
    if not is_series or ((start is _GROUP or len(parts) == 1 or is_guide) and not all(has_boxes)):
        return []
    tasks = [_task(lines, part, found[part[0].line], ends.get(part[0].line)) for part in parts]
    return [] if any(part[0].aside and not task.is_done for part, task in zip(parts, tasks, strict=True)) else tasks


def _may_be_work(mark: _Mark, previous: _Mark | None, last_start: int) -> bool:
    """An open box outside every task, or a heading beside the tasks that may be one without a number."""
    if mark.aside in ("later", "criteria") or mark.is_box:
        return mark.is_open and mark.aside not in ("later", "criteria")
    is_peer = previous is not None and mark.depth == previous.depth
    return is_peer and (mark.line < last_start or bool(re.search(r"(?i)\b(?:task|step|iteration)\b", mark.title)))


def _task(lines: list[str], part: list[_Mark], number: re.Match[str], end: int | None) -> OwnTask:
    head = part[0]
    title = _MARKERS.sub("", head.title[number.end() :], count=1) or head.title
    phase = [f"{'#' * up.depth} {up.title}" for up in head.above if head.is_box and 1 < up.depth < LABEL_LEVEL]
    text = "\n".join([*phase, *lines[head.line : end]]).rstrip().removesuffix("\n---").rstrip()
    is_done = any(mark.is_box for mark in part) and not any(mark.is_open for mark in part)
    return OwnTask(one_line(title, MAX_LABEL), text, is_done)
