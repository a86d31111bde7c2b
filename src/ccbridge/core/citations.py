"""Look a finding's citation up in the text that it cites. An unverified finding still counts."""

from collections.abc import Callable

from ccbridge.core.ledger import Cited
from ccbridge.core.replies import Finding
from ccbridge.core.secrets import mask


def cite(finding: Finding, read: Callable[[str], str | None]) -> Cited:
    """`read` gives a path's text in the snapshot, or None when there is no such file."""
    cited = Cited.model_validate(dict(finding) | {"verified": None, "citation_note": ""})
    if not cited.file:
        return cited
    cited.file = cited.file.replace("\\", "/").removeprefix("./")
    text = read(cited.file)
    if text is None:
        return _marked(cited, False, "no such file in the snapshot")
    lines = text.removesuffix("\n").split("\n")
    if not (cited.quote or "").strip():
        if cited.line is not None and not 1 <= cited.line <= len(lines):
            return _marked(cited, False, f"the file has {len(lines)} lines")
        return cited if cited.line is None else _marked(cited, False, "no quote to check")
    quote = cited.quote or ""
    starts = _starts(quote, lines) or _starts(quote, mask(text).split("\n"))
    if not starts:
        return _marked(cited, False, "the quote is not in the file")
    claimed, cited.line = cited.line, min(starts, key=lambda start: abs(start - (cited.line or 0)))
    return _marked(cited, True, f"moved from line {claimed}" if claimed not in (None, cited.line) else "")


def _starts(quote: str, lines: list[str]) -> list[int]:
    """Where the quote begins, whatever its indentation and blank lines, and with or without diff marks."""
    numbered = [(number, " ".join(line.split())) for number, line in enumerate(lines, 1) if line.strip()]
    quoted = quote.split("\n")
    for form in (quoted, [line.removeprefix("+") for line in quoted]):
        wanted = [" ".join(line.split()) for line in form if line.strip()]
        starts = [
            numbered[start][0]
            for start in range(len(numbered) - len(wanted) + 1 if wanted else 0)
            if all(part in numbered[start + offset][1] for offset, part in enumerate(wanted))
        ]
        if starts:
            return starts
    return []


def _marked(cited: Cited, verified: bool, note: str) -> Cited:
    cited.verified, cited.citation_note = verified, note
    return cited
