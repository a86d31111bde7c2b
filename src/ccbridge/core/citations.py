"""Look a finding's citation up in the text that it cites. An unverified finding still counts."""

import hashlib
from collections.abc import Callable

from ccbridge.core.ledger import Cited
from ccbridge.core.replies import Finding
from ccbridge.core.secrets import mask


def cite(finding: Finding, read: Callable[[str], str | None]) -> Cited:
    """`read` gives a path's text in the snapshot, or None when there is no such file."""
    cited = Cited.model_validate(dict(finding) | {"verified": None, "citation_note": "", "file_digest": ""})
    if not cited.file:
        return cited
    cited.file = cited.file.replace("\\", "/").removeprefix("./")
    text = read(cited.file)
    if text is None:
        return _marked(cited, False, "no such file in the snapshot")
    cited.file_digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
    lines = text.removesuffix("\n").split("\n")
    if not (cited.quote or "").strip():
        if cited.line is not None and not 1 <= cited.line <= len(lines):
            return _marked(cited, False, f"the file has {len(lines)} lines")
        return cited if cited.line is None else _marked(cited, False, "no quote to check")
    quote = cited.quote or ""
    near = cited.line or 0
    start = _start(quote, lines, near) or _start(quote, mask(text).split("\n"), near)
    if not start:
        return _marked(cited, False, "the quote is not in the file")
    claimed, cited.line = cited.line, start
    return _marked(cited, True, f"moved from line {claimed}" if claimed not in (None, cited.line) else "")


def _start(quote: str, lines: list[str], near: int) -> int | None:
    """The nearest start of the quote, whatever its indentation and blank lines, and with or without diff marks."""
    numbered = [(number, " ".join(line.split())) for number, line in enumerate(lines, 1) if line.strip()]
    quoted = quote.split("\n")
    for form in (quoted, [line.removeprefix("+") for line in quoted]):
        wanted = [" ".join(line.split()) for line in form if line.strip()]
        parts = list(enumerate(wanted))
        starts = range(len(numbered) - len(wanted) + 1 if wanted else 0)
        for start in sorted(starts, key=lambda start: abs(numbered[start][0] - near)):
            miss = next((each for each in parts if each[1] not in numbered[start + each[0]][1]), None)
            if miss is None:
                return numbered[start][0]
            # In a repetitive file the same line fails again and again, so it is tried first.
            if miss is not parts[0]:
                parts.insert(0, parts.pop(parts.index(miss)))
    return None


def _marked(cited: Cited, verified: bool, note: str) -> Cited:
    cited.verified, cited.citation_note = verified, note
    return cited
