"""Find the lists under a Markdown document's headings, however people write either."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

from ccbridge.core.text import printable

CRITERIA = re.compile(
    r"acceptance|\bcriteria\b|definition of done|done when|critères|criterios|critérios|kriterien"
    r"|критерии|验收|驗收|受け入れ|完了条件|수용 기준|완료 조건",
    re.IGNORECASE,
)
OUT_OF_SCOPE = re.compile(
    r"out[ -]of[ -]scope|non[ -]?goals|not in scope|hors (?:du )?périmètre|fuera de(?:l)? alcance|nicht im umfang"
    r"|вне рамок|范围之?外|不在范围|対象外|範囲外|범위 (?:외|밖)",
    re.IGNORECASE,
)
# Bullets that word processors and people use and Markdown does not know.
_OTHER_BULLET = re.compile(
    r"^([ \t]*)(?:[•◦▪●‣·・][ \t]*|(?:[–—☐☑☒✓✔]|\[[ xX]?\]|\(\d+\)|[a-z]\))[ \t]+)", re.MULTILINE
)
_CHECKBOX = re.compile(r"^(?:\[[ xX]?\]|[☐☑☒])\s+")
_LABEL = re.compile(r"(\*\*|__)[^*_]{1,60}\1[:：]?|#{1,6}\S.{0,60}|[^.!?:]{1,60}[:：]")
_LABEL_LEVEL = 7


@dataclass
class Section:
    title: str
    level: int
    items: list[str] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)


def sections(text: str) -> list[Section]:
    plain = printable("\n".join(text.splitlines())).replace("\u00a0", " ")
    # Only blocks matter here, and parsing what is inside them is the slow part.
    tokens = MarkdownIt().disable("inline").parse(_OTHER_BULLET.sub(r"\1- ", plain))
    item: list[str] = []
    found, depth = [Section("", 0)], 0
    for previous, token in zip(tokens, tokens[1:], strict=False):  # noqa: RUF007
        if token.type.startswith("list_item"):
            depth += token.nesting
            if token.nesting == depth == 1:
                item = []
            elif not depth:
                found[-1].items.append("\n".join(filter(None, item)).strip())
        elif previous.type == "heading_open" and not depth:
            found.append(Section(token.content, int(previous.tag[1])))
        elif token.type in ("inline", "fence") and depth:
            item.append(_CHECKBOX.sub("", token.content).rstrip())
        elif token.type == "inline":
            above, _, last_line = token.content.rpartition("\n")
            last_line = last_line.strip()
            if (
                _LABEL.fullmatch(last_line)
                or CRITERIA.fullmatch(last_line.lower().removesuffix(" criteria"))
                or OUT_OF_SCOPE.fullmatch(last_line)
            ):
                found[-1].paragraphs += [above] if above else []
                found.append(Section(last_line, _LABEL_LEVEL))
            else:
                found[-1].paragraphs.append(token.content)
    return found


def listed_under(title: re.Pattern[str], text: str) -> list[str]:
    """The items of every section with such a title, its subsections included; failing those, its paragraphs."""
    found = list(_under(title, text))
    items = [item for section in found for item in section.items if item]
    return items or [paragraph for section in found for paragraph in section.paragraphs]


def text_under(title: re.Pattern[str], text: str) -> str:
    parts = [part for section in _under(title, text) for part in (*section.paragraphs, *section.items)]
    return "\n".join(parts).strip()


def _under(title: re.Pattern[str], text: str) -> Iterator[Section]:
    within = None
    for section in sections(text):
        is_known = CRITERIA.search(section.title) or OUT_OF_SCOPE.search(section.title)
        if within is not None and (section.level <= within or is_known):
            within = None
        if within is None and title.search(section.title):
            # A document's own title may mention criteria without everything below it being one.
            within = section.level if section.level > 1 else _LABEL_LEVEL - 1
        elif within is not None and not section.items:
            section.paragraphs.insert(0, section.title)  # the heading may be all that is said
        if within is not None:
            yield section
