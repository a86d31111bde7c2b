"""Results go to stdout, as text or as one JSON object. Progress goes to stderr, live or as plain lines."""

import json
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from ccbridge.core.blocks import Block
from ccbridge.core.outcomes import JUDGED, Outcome
from ccbridge.core.replies import SEVERITIES, Severity
from ccbridge.core.text import duration, printable
from ccbridge.report.describing import describe
from ccbridge.report.github import as_annotations
from ccbridge.report.result import as_json, as_markdown
from ccbridge.runs.events import Event, EventReader, Watcher
from ccbridge.runs.state import State
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.registry import look_at, state_of

FORMS = ["text", "md", "sarif", "github"]
_COLOURS = {"good": "green", "bad": "red", "warning": "yellow"}
_INDENTS = {"item": "  ", "detail": "     ", "code": "     │ "}
_GLANCE_SECONDS = 0.2


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_blocks(blocks: Iterable[Block]) -> None:
    width = min(shutil.get_terminal_size().columns, 120) if sys.stdout.isatty() else None
    lines, previous = [], ""
    for block in blocks:
        if block.kind == "heading" or (block.kind == "item" and previous in ("detail", "code")):
            lines.append("")
        indent = "  " if block.kind == "code" and previous == "heading" else _INDENTS.get(block.kind, "")
        for line in printable(block.text).split("\n"):
            pieces = [indent + line]
            if width and block.kind != "code":
                hanging = "     " if indent else ""
                pieces = textwrap.wrap(
                    line, width, initial_indent=indent, subsequent_indent=hanging,
                    break_long_words=False, break_on_hyphens=False,
                ) or [""]  # fmt: skip
            is_bold, is_dim = block.kind in ("title", "heading"), block.tone == "quiet"
            lines += [
                click.style(p, fg=_COLOURS.get(block.tone), bold=is_bold or None, dim=is_dim or None) for p in pieces
            ]
        previous = block.kind
    click.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)


def print_run(folder: RunFolder, form: str, whole: bool = False) -> str:
    state, status = look_at(folder)
    if form == "json":
        print_json(as_json(state, folder, status))
    elif form == "md":
        from ccbridge.report.sharing import as_shared_markdown

        click.echo(as_shared_markdown(state, folder, status, whole=whole), nl=False)
    elif form == "sarif":
        from ccbridge.report.sarif import as_sarif

        print_json(as_sarif(state))
    elif form == "github":
        click.echo("\n".join(as_annotations(state)))
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(summary, "a", encoding="utf-8") as file:
                file.write(as_markdown(state, folder, status, whole=whole))
    else:
        print_blocks(describe(state, folder, status, whole=whole))
    return status


def finish(folder: RunFolder, form: str, fail_on: Severity | None = None, whole: bool = False) -> NoReturn:
    """Print the result and exit with its outcome's code."""
    status = print_run(folder, form, whole)
    if fail_on and status in JUDGED:
        sys.exit(Outcome.REVISE.exit_code if _reaches(folder.state(), fail_on) else 0)
    if folder.state().undelivered:
        sys.exit(Outcome.BLOCKED.exit_code)
    sys.exit(Outcome(status).exit_code if status in list(Outcome) else Outcome.FAILED.exit_code)


def _reaches(state: State, severity: Severity) -> bool:
    """Source that nobody reviewed could hold a fault of any severity."""
    failing = SEVERITIES[: SEVERITIES.index(severity) + 1]
    is_found = any(entry.status == "open" and entry.severity in failing for entry in state.findings)
    return is_found or any(each.source for each in state.skipped)


@contextmanager
def watching(started: float | None = None) -> Iterator[Watcher]:
    began = started or time.time()
    if sys.stderr.isatty():
        from ccbridge.cli.live_view import LiveView

        with LiveView(began) as view:
            yield view.watch
        return

    def print_line(event: Event, state: State) -> None:
        with suppress(OSError):  # the run goes on when nobody reads its progress
            click.echo(f"[{duration(max(event.time - began, 0)):>7}] {event.actor}: {event.text}", err=True)

    yield print_line


def watch_from_outside(folder: RunFolder) -> None:
    """Returns when the run's worker has ended, or died."""
    events, is_running = EventReader(folder.path), True
    with watching(folder.state().created) as watcher:
        while is_running:
            is_running = folder.is_running(_GLANCE_SECONDS)
            if news := events.read():
                state = state_of(folder)
                for event in news:
                    watcher(event, state)
