"""Progress goes to stderr: a live view on a terminal, plain lines into a pipe."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from ccbridge.core.text import duration
from ccbridge.runs.events import Event, Watcher
from ccbridge.runs.state import State


@contextmanager
def watching() -> Iterator[Watcher]:
    if sys.stderr.isatty():
        from ccbridge.cli.live_view import LiveView

        with LiveView() as view:
            yield view.watch
        return
    started = time.time()

    def print_line(event: Event, state: State) -> None:
        with suppress(OSError):  # the run goes on when nobody reads its progress
            click.echo(f"[{duration(max(event.time - started, 0)):>7}] {event.actor}: {event.text}", err=True)

    yield print_line
