"""Telling generated content from hand-written code. In doubt it is code, and is shown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from ccbridge.core.mentions import SOURCE_SUFFIXES
from ccbridge.core.patterns import names_exactly

LEAST_DATA = 4_000  # characters; less than this may have been typed, and is cheap to show
_LEAST_ROWS = 50
_LEAST_DENSE_LINE = 400
_MOST_HAND_EDIT = 2_000
_GLIMPSE = 160
_HEADER_LINES, _HEADER_CHARACTERS = 20, 2_000

_MINIFIED = "minified code"
_ATTRIBUTES = ("linguist-generated", "gitlab-generated")
# Only a comment that starts by saying so: a generator's own source mentions the same words.
_HEADER = re.compile(
    r"^[ \t]*(?://|#|/?\*|--|;|%|<!--|\(\*)[\s/*#!-]*(?:@generated\b|<auto-?generated\b|"
    r"(?:this (?:file|code) (?:is|was|has been) |code )?(?:auto(?:matically)?[- ]?)?(?:@generated\b|"
    r"generated\b.*\n?.*\bdo not (?:edit|modify)\b(?! (?:below|above|between|this (?:section|block)))))",
    re.IGNORECASE | re.MULTILINE,
)
# Nobody ships these minified, so a dense line in one is somebody's code.
_NEVER_MINIFIED = SOURCE_SUFFIXES - {"js", "mjs", "cjs", "css", "html", "json", "xml", "txt", "ipynb"}
_ENCODED = re.compile(r"(?<![\w+/=-])[\w+/=-]{4000,}+|(?>\\x[0-9a-fA-F]{2}){1000,}+", re.ASCII)
_NUMBER = r"(?<![\w.])[-+]?(?:0[xX][0-9a-fA-F]++|\d++\.?+\d*+(?:[eE][-+]?\d++)?)[uUlLfF]{0,3}(?![\w.])"
# Quotes may be misread, so what counts as a string cannot call, assign or expand anything if it is code after all.
_INERT = r"""(?>[^"'\\()`$;=<>|&{}]|\\u[0-9a-fA-F]{4}|\\[nt/])"""
_LITERALS = re.compile(
    rf"""((?>"(?>{_INERT}|(?<=\w)'(?=\w)){{0,200}}+"|'{_INERT}{{0,200}}+'|{_NUMBER}|"""
    r"""\b(?:[Tt]rue|[Ff]alse|null|None)\b|[][{}:, \t])++)"""
    r"""|"(?>[^"\\]|\\.){0,2000}+"|\w++"""
)
_ROW = re.compile(
    rf"""(?>[][{{}}(),; \t]*+{_NUMBER})++[][{{}}(),; \t\r]*+"""
    r"""|[ \t]*+b?["']?(?:[A-Za-z0-9+/=]{56,}+|(?>\\x[0-9a-fA-F]{2}){8,}+)(?:\\n)?["']?[,+\\ \r]*+"""
)
_HUNK = re.compile(r"@@ -\S+ \+(\d+)")


@dataclass(frozen=True)
class Elided:
    text: str
    kind: str  # of what was left out
    has_more: bool  # than that, and glimpses of it


def marking_file(path: str, attributes: Mapping[str, str]) -> str | None:
    """Which of these .gitattributes files marks the path as generated. As in git, the nearest and last line decides."""
    marked: dict[str, str | None] = {}
    for name in attributes_above(path):
        below = path.removeprefix(name.removesuffix(".gitattributes"))
        for pattern, *words in (line.split() for line in attributes.get(name, "").splitlines() if "-generated" in line):
            for word in words if names_exactly(pattern, below) else ():
                if (attribute := word.lstrip("-!").partition("=")[0]) in _ATTRIBUTES:
                    marked[attribute] = name if word in (attribute, f"{attribute}=true") else None
    return next(filter(None, marked.values()), None)


def attributes_above(path: str) -> list[str]:
    folders = path.split("/")[:-1]
    return ["/".join([*folders[:depth], ".gitattributes"]) for depth in range(len(folders) + 1)]


def keeps_header(before: str, removed: Sequence[str], added: Sequence[str]) -> bool:
    """Whether the file said that it was generated, and still does."""
    header = _HEADER.search("\n".join(before[:_HEADER_CHARACTERS].split("\n")[:_HEADER_LINES]))
    if header is None:
        return False
    is_removed = header[0].partition("\n")[0].strip() in "\n".join(removed[:_HEADER_LINES])
    return not is_removed or _HEADER.search("\n".join(added[:_HEADER_LINES])[:_HEADER_CHARACTERS]) is not None


def is_minified(path: str, lines: Sequence[str]) -> bool:
    """Whether nearly all of a file is in dense lines."""
    if path.rpartition(".")[2].lower() in _NEVER_MINIFIED:
        return False
    dense = sum(len(line) for line in lines if _is_dense(line))
    return dense >= LEAST_DATA and dense >= 0.8 * sum(map(len, lines))


def elide(diff: str, *, minified: bool) -> Elided | None:
    """One file's diff without its data. Minified code goes too, but only from a file that is nothing else."""
    rows = diff.split("\n")
    start = next((number for number, row in enumerate(rows) if _HUNK.match(row)), len(rows))
    edits = _hand_edits(rows[start:]) if minified else {}
    shown, line, has_more = rows[:start], 0, bool(edits)
    for (sign, kind), group in groupby(rows[start:], lambda row: (row[:1], _kind(row, minified))):
        run = list(group)
        hunk = _HUNK.match(run[-1])
        line = int(hunk[1]) if hunk else line + len(run) * (sign in ("+", " "))
        if kind == "dense" and edits and sign != " ":
            shown += [edits[row] for row in run]
        elif kind == "dense":
            shown.append(sign + _without_middle(" ".join(row[1:] for row in run), _MINIFIED))
            shown += [f"@@ continued at line {line} @@"] if len(run) > 1 else []
        elif kind == "table" and len(run) >= _LEAST_ROWS and sum(map(len, run)) >= LEAST_DATA:
            shown += [*map(_without_data, run[:2]), f"{sign}[ccb left out {len(run) - 2:,} lines of data]"]
            shown.append(f"@@ continued at line {line} @@")
        else:
            shown += map(_without_data, run)
            has_more = has_more or sign in ("+", "-")
    if shown == rows:
        return None
    return Elided("\n".join(shown), _MINIFIED if minified else "data", has_more or not minified)


def _kind(row: str, minified: bool) -> str:
    if row[:1] not in ("+", "-", " "):
        return ""
    return "dense" if minified and _is_dense(row[1:]) else "table" if _ROW.fullmatch(row, 1) else ""


def _is_dense(line: str) -> bool:
    """Prose has more spaces, or in a script without them, less punctuation."""
    if len(line) < _LEAST_DENSE_LINE:
        return False
    return line.count(" ") < 0.12 * len(line) and sum(map(line.count, ';,:(){}"=')) > 0.04 * len(line)


def _hand_edits(rows: Sequence[str]) -> dict[str, str]:
    """If little is new in the minified lines, each with just that: it may have been typed."""
    old, new = ([row for row in rows if row[:1] == sign and _is_dense(row[1:])] for sign in "-+")
    edits = {row: "-" + _without_middle(row[1:], _MINIFIED) for row in old}
    if 0 < sum(map(len, new)) <= _MOST_HAND_EDIT:
        return edits | {row: row for row in new}
    if len(old) != len(new):
        return {}
    room = _MOST_HAND_EDIT
    for before, row in zip(old, new, strict=True):
        head = 1 + _shared_start(before[1:], row[1:])
        tail = _shared_start(before[head:][::-1], row[head:][::-1])
        if (room := room - (len(row) - head - tail) - _GLIMPSE) < 0:
            return {}
        edits[row] = _only(row, head, tail)
        if len(before) - head - tail <= _MOST_HAND_EDIT:
            edits[before] = _only(before, head, tail)
    return edits


def _shared_start(one: str, other: str) -> int:
    differing = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _only(row: str, head: int, tail: int) -> str:
    start, end = _word_edge(row, head - _GLIMPSE, -1), _word_edge(row, len(row) - tail + _GLIMPSE, 1)
    return row[0] + _gap(start - 1, _MINIFIED) + row[start:end] + _gap(len(row) - end, _MINIFIED)


def _without_middle(text: str, kind: str) -> str:
    start, end = _word_edge(text, _GLIMPSE, -1), _word_edge(text, len(text) - _GLIMPSE, 1)
    return text[:start] + _gap(end - start, kind) + text[end:]


def _word_edge(text: str, place: int, step: int) -> int:
    """Half of a token would not be recognised and masked."""
    place = min(max(place, 1), len(text))
    while 1 < place < len(text) and (text[place].isalnum() or text[place] in "_-.+/"):
        place += step
    return place


def _gap(size: int, kind: str) -> str:
    return f"[ccb left out {size:,} characters of {kind}]" if size > 0 else ""


def _without_data(row: str) -> str:
    if len(row) < LEAST_DATA:
        return row
    return row[0] + "".join(_pieces(_ENCODED.sub(lambda found: _gap(len(found[0]), "encoded data"), row[1:])))


def _pieces(line: str) -> Iterator[str]:
    done = 0
    for found in _LITERALS.finditer(line):
        if found[1] and len(found[1]) >= LEAST_DATA:
            yield line[done : found.start()] + _without_middle(found[1], "data")
            done = found.end()
    yield line[done:]
