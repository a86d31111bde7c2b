"""Any run as one self-contained page: no network, no script, and everything escaped.

The template leaves out each part whose fields a workflow's state lacks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from ccbridge.core.ledger import worst_first
from ccbridge.core.replies import SEVERITIES
from ccbridge.core.text import count, cut, duration, printable
from ccbridge.report.describing import next_commands, tone_of
from ccbridge.report.result import shown_text
from ccbridge.runs.events import Event, EventReader
from ccbridge.runs.state import State
from ccbridge.runs.store import DRAFT, PATCH, RunFolder
from ccbridge.workflows.registry import look_at

_SHOWN_CHARACTERS = 1_000_000
_LINE_KINDS = {
    "diff --git ": "file",
    "+++ ": "meta",
    "--- ": "meta",
    "@@": "hunk",
    "+": "added",
    "-": "removed",
    " ": "",
}


@dataclass
class Span:
    start: Event
    offset: float  # seconds from the beginning, with the pauses between resumptions left out
    seconds: float = 0
    ending: Event | None = None


def as_page(folder: RunFolder) -> str:
    state, status = look_at(folder)
    spans = _spans(EventReader(folder.path).read())
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=duration, counted=count)
    page = environment.get_template("page.html").render(
        state=state,
        status=status,
        tone=tone_of(state),
        began=datetime.fromtimestamp(state.created),
        spans=spans,
        length=max((span.offset + span.seconds for span in spans), default=0) or 1,
        chart=_open_per_round(state),
        findings=worst_first(state.findings),
        diff=list(_diff_lines(cut(shown_text(folder, PATCH), _SHOWN_CHARACTERS))),
        draft=cut(shown_text(folder, DRAFT), _SHOWN_CHARACTERS),
        commands=next_commands(state, status),
    )
    return printable(page)


def _spans(events: list[Event]) -> list[Span]:
    spans: list[Span] = []
    running: dict[str, Span] = {}
    clock = 0.0
    for previous, event in zip(events[:1] + events, events, strict=False):
        if event.kind == "began":
            running.clear()  # whatever was under way had been cut off
        clock += event.time - previous.time if running else min(event.time - previous.time, 1)
        if event.kind == "started":
            running[event.step] = Span(event, clock)
            spans.append(running[event.step])
        elif span := running.get(event.step):
            span.seconds = clock - span.offset
            if event.kind != "activity":
                running.pop(event.step).ending = event
    return spans


def _open_per_round(state: State) -> list[dict[str, int]]:
    """How many findings of each severity were open when each round ended."""
    chart = [dict.fromkeys(map(str, SEVERITIES), 0) for _ in range(state.rounds if state.findings else 0)]
    for number, counts in enumerate(chart, 1):
        for entry in state.findings:
            rulings = [r.action for r in entry.history if r.round <= number and r.action in ("closed", "reopened")]
            if entry.status != "noted" and entry.round <= number and rulings[-1:] != ["closed"]:
                counts[entry.severity] += 1
    return chart


def _diff_lines(patch: str) -> Iterator[tuple[str, str]]:
    is_binary = False
    for line in patch.splitlines():
        kind = next((kind for start, kind in _LINE_KINDS.items() if line.startswith(start)), "meta")
        is_binary = is_binary and kind != "file"
        if not is_binary and not line.startswith("index "):
            yield kind, line
        is_binary = is_binary or line == "GIT binary patch"
