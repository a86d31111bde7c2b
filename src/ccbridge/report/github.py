"""A review as GitHub Actions annotations. Each is one line, so no text can start a command of its own."""

from collections.abc import Iterator

from ccbridge.core.ledger import worst_first
from ccbridge.core.outcomes import JUDGED
from ccbridge.core.text import printable
from ccbridge.runs.state import State

_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "notice"}


def as_annotations(state: State) -> Iterator[str]:
    is_unjudged = state.outcome not in JUDGED
    yield _command("error" if is_unjudged else "notice", state.reason, title=f"ccb: {state.outcome}")
    for entry in worst_first(state.findings):
        if entry.status == "open":
            line = entry.line if entry.verified else None
            title = f"{entry.id} {entry.severity}: {entry.title}"
            yield _command(_LEVELS[entry.severity], entry.explanation, file=entry.file, line=line, title=title)
    yield from (_command("warning", each, title="The reviewer is unsure") for each in state.doubts)
    yield from (_command("notice", each, title="ccb") for each in state.warnings)
    for each in state.skipped:
        yield _command("warning" if each.source else "notice", each.reason, file=each.path, title="Not reviewed")


def _command(level: str, message: str, **properties: str | int | None) -> str:
    given = ",".join(
        f"{name}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value
    )
    return f"::{level} {given}::{_escape(message)}"


def _escape(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
