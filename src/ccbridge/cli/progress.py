"""Progress goes to stderr: a live view on a terminal, plain lines into a pipe."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from ccbridge.core.text import duration
from ccbridge.runs.events import Event, EventReader, Watcher
from ccbridge.runs.state import State
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.registry import state_of

_GLANCE_SECONDS = 0.2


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
