"""A run in a detached worker, which outlives the command or the conversation that started it."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from ccbridge.core.errors import CcbError
from ccbridge.live.mailbox import MODERATOR, Mailbox
from ccbridge.repo.git import Repo
from ccbridge.runs.store import RunFolder
from ccbridge.system import process

_GLANCE_SECONDS = 0.01


def detach_worker(repo: Repo, folder: RunFolder) -> None:
    """Returns once the worker has taken the run, so that nobody finds it `interrupted` before it began."""
    log, before = folder.path / "worker.log", folder.state().starts
    argv = [sys.executable, "-P", "-m", "ccbridge", "work", folder.id]
    with folder.starting():
        pid = process.detach(argv, cwd=repo.root, env=os.environ, log=log)
        while process.is_alive(pid) and folder.state().starts == before:
            time.sleep(_GLANCE_SECONDS)
    if folder.state().starts == before:
        said = log.read_text(encoding="utf-8", errors="replace").strip().removeprefix("ccb: ")[-1000:]
        if not before:
            folder.remove()
        raise CcbError(said or "The run's worker was killed as it started. Try again.")


@contextmanager
def awaited(folder: RunFolder) -> Iterator[None]:
    """While a tool call waits for the run, its host needs no message about the ending."""
    lock = _waiting_lock(folder)
    with suppress(Timeout):
        lock.acquire(blocking=False)
    try:
        yield
    finally:
        lock.release()


def tell_host(repo: Repo, folder: RunFolder) -> None:
    """A message is durable, so it wakes the conversation that started the run, or else the next one."""
    host, state = folder.spec().host, folder.state()
    if host is None:
        return
    news = "needs your answer" if state.pending else f"has ended: {state.outcome}"
    with (
        suppress(Timeout, CcbError),
        _waiting_lock(folder).acquire(blocking=False),
        Mailbox(repo.root, host.slot) as box,
    ):
        box.send(MODERATOR, host.side, f'The {state.workflow} run {news}. Call wait_for_run(run="{state.run}").')


def _waiting_lock(folder: RunFolder) -> FileLock:
    return FileLock(folder.path / "waiting.lock", thread_local=False)
