"""Split a document into headings, labels, items and paragraphs, in one pass over its lines.

People write tasks loosely, and CommonMark misreads them: an indented list is code, and a label just below a list is
part of its last item. Nothing in a comment or a code fence is ever a heading.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ccbridge.core.headings import heading_kind
from ccbridge.core.text import one_line, printable

LABEL_LEVEL = 7
MAX_LABEL = 160

_BULLET = re.compile(r"[•◦▪●‣·・] *|(?:[-*+–—☐☑☒✓✔]|\[[ xX]?\]|\(\d+\)|\d{1,3}[a-z]?[.)]|[a-z]\))(?: +|$)")
_CHECKBOX = re.compile(r"(?:\[[ xX]?\]|[☐☑☒])(?: +|$)")
_HEADING = re.compile(r"(#{1,6} |#{2,6}(?=[^\W\d]))(.*)|<h([1-6])[^>]*>(.*)</h\3>")
_BOLD = re.compile(r"[^\w*]{0,4}(\*\*|__)[^*_]+\1(?: ?\*?\([^()]*\)\*?)?[:：]?|(?:<details>)?<summary>.*</summary>")
_FIELD = re.compile(r"([^:：`]{1,60})(?::[*_]{0,2}(?:\s+|$)|：[*_]{0,2}\s*)(.*)", re.DOTALL)
_RULE = re.compile(r"([-*_=])(?> *+\1){2,}+|</details>")
_TAG = re.compile(r"</?(?:details|summary|strong|b|p|div|br)(?: [^<>]*)?/?>")
_FENCE = re.compile(r"(?:[-*+] +)?(`{3,}+(?!.*`)|~{3,})")
_COMMENT_OR_CODE = re.compile(r"`[^`]*`|<!--")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: ]+")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_GHERKIN_STEP = re.compile(r"[*_]*(?:Given|When|Then|And|But)\b|\|", re.IGNORECASE)
_WRAP_COLUMN = 60

Kind = Literal["heading", "label", "item", "text", "quote", "code", "row", "rule"]
_FRONT_MATTER = re.compile(
    r"(?>\s*+<!--(?>.*?-->))*+\s*+(?:---|\+\+\+)\n"
    r"((?>#[^\n]*+\n|\n)*+(?:[\w\"'-]+ *[:=]|\[).*?\n)(?:---|\+\+\+|\.\.\.)$",
    re.DOTALL | re.MULTILINE,
)
_KEY = re.compile(r"(\w[\w -]*+)[:=] *(?:[>|][+-]?$)?(.*)")
_QUOTED = re.compile(r""""((?>[^"\\]|\\.)*+)"|'((?>[^']|'')*+)'""")


@dataclass
class TextBlock:
    kind: Kind
    lines: list[str] = field(default_factory=list)
    indent: int = 0
    level: int = LABEL_LEVEL
    has_checkbox: bool = False
    nested: list[tuple[int, int]] = field(default_factory=list)  # each inner bullet's indent and index in `lines`

    @property
    def text(self) -> str:
        """An item's text includes the items nested in it, without their bullets."""
        return "\n".join(filter(None, self.lines)).strip() if self.kind == "code" else joined(self.lines)

    def inner(self) -> list[str]:
        """The items one level down."""
        outermost = min((indent for indent, _ in self.nested), default=0)
        starts = [start for indent, start in self.nested if indent == outermost]
        return [joined(self.lines[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=False)]


def joined(lines: list[str]) -> str:
    return "\n".join(filter(None, map(str.strip, lines)))


def plain_lines(text: str) -> list[str]:
    """The same lines however the file was saved."""
    text = printable("\n".join(text.splitlines())).translate({0xFEFF: None, 0x200B: None, 0xA0: " ", 0x3000: " "})
    return [line.replace("\t", "    ").rstrip() for line in text.split("\n")]


def split_field(text: str) -> tuple[str, str]:
    """The name and the value of `Name: value`. Other text has no name."""
    match = _FIELD.fullmatch(text)
    return (match[1], match[2]) if match and "\n" not in match[1] else ("", text)


def read_blocks(lines: list[str]) -> list[TextBlock]:
    found = [TextBlock("rule")]
    header: list[str] = []
    is_joined = False  # no blank line since the last block
    for line, code in _without_comments(lines):
        text, last = line.lstrip(), found[-1]
        indent = len(line) - len(text)
        if not text:
            header = []
        elif last.kind == "item" and indent > last.indent + 1:
            _extend(last, text, indent, code)
        elif code is not None:
            found.append(TextBlock("code", code, indent))
        elif header and "|" in text:
            found.append(TextBlock("row", [_row(header, text)], indent))
        elif is_joined and last.kind == "text" and "|" in last.lines[-1] and _TABLE_RULE.fullmatch(text):
            header = [one_line(cell, 40) for cell in _cells(last.lines.pop())]
        elif is_joined and _is_underlined(last, text):
            last.kind, last.level = "heading", 1 if text[0] == "=" else 2
        elif is_joined and _continues(last, block := _block(text, indent)):
            last.lines += block.lines
        else:
            found.append(_block(text, indent))
        is_joined = bool(text)
    for block in found:
        if block.kind == "text" and (_is_label(block.text) or _is_bare_label(block.text)):
            block.kind = "label"
    return [block for block in found[1:] if block.kind == "rule" or block.text]


def text_under(title: re.Pattern[str], text: str) -> str:
    """All that is said under every heading or label with such a title."""
    parts, within = [], None
    for block in read_blocks(plain_lines(text)):
        is_title = block.kind in ("heading", "label")
        if is_title and within is not None and block.level <= within:
            within = None
        if within is not None:
            parts.append(block.text)
        elif is_title and title.search(block.text):
            # A document's own title may hold the word without everything below it being meant.
            within = block.level if block.level > 1 else LABEL_LEVEL - 1
    return "\n".join(filter(None, parts))


def _without_comments(lines: list[str]) -> Iterator[tuple[str, list[str] | None]]:
    """Each line, or a fence's first line with the lines inside it."""
    last_close = max((number for number, line in enumerate(lines) if "-->" in line), default=-1)
    rest, in_comment = enumerate(lines), False
    for number, line in rest:
        if not in_comment and (fence := _FENCE.match(line.lstrip())):
            code = []
            for _, inner in rest:
                if inner.lstrip().startswith(fence[1]) and not inner.strip(" " + fence[1][0]):
                    break
                code.append(inner)
            yield line, code
        elif number <= last_close and (in_comment or "<!--" in line):
            kept, in_comment = _strip_comments(line, in_comment)
            if kept:
                yield kept, None
        else:
            yield line, None


def _strip_comments(line: str, in_comment: bool) -> tuple[str, bool]:
    kept: list[str] = []
    at = 0
    while True:
        if in_comment:
            if (end := line.find("-->", at)) < 0:
                return "".join(kept).rstrip(), True
            at = end + 3
        if not (match := _COMMENT_OR_CODE.search(line, at)):
            return "".join([*kept, line[at:]]).rstrip(), False
        in_comment = match[0] == "<!--"
        kept.append(line[at : match.start() if in_comment else match.end()])
        at = match.end()


def _block(text: str, indent: int) -> TextBlock:
    if _RULE.fullmatch(text):
        return TextBlock("rule")
    if heading := _HEADING.fullmatch(text):
        words = heading[2] or heading[4] or ""
        unclosed = words.rstrip("#")
        level = int(heading[3]) if heading[3] else heading[1].count("#")
        return TextBlock("heading", [unclosed if unclosed.endswith(" ") else words], indent, level)
    if bullet := _BULLET.match(text):
        has_checkbox = any(_CHECKBOX.match(text, at) for at in (0, bullet.end()))
        return TextBlock("item", [_without_bullet(text)], indent, has_checkbox=has_checkbox)
    if text[0] == ">":
        return TextBlock("quote", [text.lstrip("> ")], indent)
    if text[0] == "<" and _TAG.match(text):
        return TextBlock("label" if _is_label(text) else "text", [_TAG.sub("", text)], indent)
    return TextBlock("text", [text], indent)


def _is_label(text: str) -> bool:
    return len(text) <= MAX_LABEL and (text.rstrip("*_").endswith((":", "：")) or bool(_BOLD.fullmatch(text)))


def _is_bare_label(text: str) -> bool:
    """Text pasted from a web page has lost the marks of its headings."""
    return bool(heading_kind(text)) or text.lower() in ("goals", "in scope")


def _is_underlined(last: TextBlock, text: str) -> bool:
    is_line = len(text) > 2 and not text.strip(text[0]) and text[0] in "=-"
    return is_line and last.kind == "text" and len(last.lines) == 1 and not last.lines[0].endswith(".")


def _continues(last: TextBlock, block: TextBlock) -> bool:
    """Whether a line is the rest of the one above it, which was wrapped."""
    if block.kind == "quote":
        return last.kind == "quote"
    if block.kind != "text" or last.kind not in ("text", "item") or not last.lines:
        return False
    above, line = last.lines[-1], block.text
    if last.kind == "text" and (_is_label(above) or (len(last.lines) == 1 and _is_bare_label(above))):
        return False
    if line[:1].islower() and len(above) >= _WRAP_COLUMN:
        return True
    if _is_label(line) or _is_bare_label(line) or 0 < len(split_field(line)[0].split()) <= 4:
        return False
    is_unfinished = len(above) >= _WRAP_COLUMN and not above.endswith((".", "!", "?"))
    is_step = last.kind == "text" and bool(_GHERKIN_STEP.match(line)) and ("|" in above or line[0] != "|")
    return line[:1].islower() or is_unfinished or is_step


def _extend(item: TextBlock, text: str, indent: int, code: list[str] | None) -> None:
    if code is None and _BULLET.match(text):
        item.nested.append((indent, len(item.lines)))
    item.lines += [_without_bullet(text)] if code is None else code


def _without_bullet(text: str) -> str:
    for marker in (_BULLET, _CHECKBOX):
        if match := marker.match(text):
            text = text[match.end() :]
    return text


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in _CELL_EDGE.split(line.strip().removeprefix("|").removesuffix("|"))]


def _row(header: list[str], line: str) -> str:
    cells = _cells(line)
    names = header[: len(cells)] if len(header) > 1 else []
    names += [""] * (len(cells) - len(names))
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell)


def split_front_matter(text: str) -> tuple[dict[str, list[str]], str]:
    """The lines of each top-level YAML or TOML key, and the rest of the text. Nothing in it is an error."""
    if not (front := _FRONT_MATTER.match(text)):
        return {}, text
    fields: dict[str, list[str]] = {}
    value: list[str] = []
    for line in front[1].split("\n"):
        if line.startswith("["):
            break  # a TOML table's keys are not the document's
        if key := _KEY.fullmatch(line):
            value = fields[key[1].strip().lower()] = [key[2]]
        elif not line.lstrip().startswith("#"):
            value.append(line)
    return fields, text[front.end() :]


def scalar(lines: list[str]) -> str:
    value = " ".join(map(str.strip, lines)).strip()
    if quoted := _QUOTED.match(value):
        return re.sub(r'\\(["\\])', r"\1", quoted[1]) if quoted[1] else (quoted[2] or "").replace("''", "'")
    return value.partition(" #")[0]
