"""Stopping work early. Cancelling takes no lock, so it is safe in a signal handler."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from ccbridge.core.errors import Cancelled
from ccbridge.system import platform

_GLANCE_SECONDS = 0.05


class Group:
    """Work that is cancelled together. Cancelling everything cancels every group too."""

    def __init__(self) -> None:
        self.cancelled = False
        self._stops: set[Callable[[], None]] = set()

    def cancel(self) -> None:
        self.cancelled = True
        for stop in self._stops.copy():
            stop()


_everything = Group()


def raise_if_cancelled(group: Group | None = None) -> None:
    if _everything.cancelled or (group and group.cancelled):
        raise Cancelled


@contextmanager
def on_cancel(stop: Callable[[], None], group: Group | None) -> Iterator[None]:
    """Call `stop` on cancellation, perhaps more than once, and raise Cancelled after the block."""
    groups = [_everything, group] if group else [_everything]
    for each in groups:
        each._stops.add(stop)
    try:
        raise_if_cancelled(group)
        yield
        raise_if_cancelled(group)
    finally:
        for each in groups:
            each._stops.discard(stop)


@contextmanager
def cancel_on_signals(request: Path | None = None, system: str = sys.platform) -> Iterator[None]:
    """On Windows, also when the file `request` appears."""
    previous = {number: signal.getsignal(number) for number in platform.STOP_SIGNALS}
    try:
        for number, handler in previous.items():
            if not (number.name == "SIGHUP" and handler == signal.SIG_IGN):  # Respect nohup.
                signal.signal(number, lambda *_: _everything.cancel())
        with _watching(request) if request and system == "win32" else nullcontext():
            yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        _everything.cancelled = False


@contextmanager
def _watching(request: Path) -> Iterator[None]:
    def watch() -> None:
        while not ended.wait(_GLANCE_SECONDS):
            if request.exists():
                _everything.cancel()

    request.unlink(missing_ok=True)  # it was meant for an earlier process
    ended, watcher = threading.Event(), threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
        with suppress(OSError):
            request.unlink()


def pause(seconds: float, group: Group | None = None) -> None:
    wake: SimpleQueue[None] = SimpleQueue()
    with on_cancel(lambda: wake.put(None), group), suppress(Empty):
        wake.get(timeout=max(seconds, 0))
