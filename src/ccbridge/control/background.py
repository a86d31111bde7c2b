"""A run in a detached worker, which outlives the command or the conversation that started it, until it is cancelled."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from ccbridge.core.errors import CcbError, UsageError
from ccbridge.live.mailbox import MODERATOR, Mailbox
from ccbridge.repo.git import Repo
from ccbridge.report.result import save_result
from ccbridge.runs import lifecycle
from ccbridge.runs.store import RunFolder
from ccbridge.system import process
from ccbridge.workflows.registry import state_of

_GLANCE_SECONDS = 0.01
_PATIENCE_SECONDS = 60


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
    """While a conversation's server follows the run, nobody needs a message about the ending."""
    with ExitStack() as stack:
        with suppress(Timeout):
            stack.enter_context(_waiting_lock(folder).acquire(blocking=False))
        yield


def is_awaited(folder: RunFolder) -> bool:
    with suppress(Timeout), _waiting_lock(folder).acquire(blocking=False):
        return False
    return True


def tell_host(repo: Repo, folder: RunFolder) -> None:
    """Only if the conversation that started the run is gone. A message is durable, so the next one gets it."""
    if host := folder.spec().host:
        with (
            suppress(Timeout, CcbError),
            _waiting_lock(folder).acquire(blocking=False),
            Mailbox(repo.root, host.slot) as box,
        ):
            post_ending(box, host.side, folder)


def post_ending(box: Mailbox, side: str, folder: RunFolder) -> None:
    state = folder.state()
    news = "needs your answer" if state.pending else f"has ended: {state.outcome or lifecycle.INTERRUPTED}"
    box.send(MODERATOR, side, f'The {state.workflow} run {news}. Call wait_for_run(run="{state.run}").')


def _waiting_lock(folder: RunFolder) -> FileLock:
    return FileLock(folder.path / "waiting.lock", thread_local=False)


def cancel_run(folder: RunFolder) -> None:
    while folder.is_starting():  # its worker has no pid to signal yet
        process.pause(0.01)
    state, status = folder.look()
    if not lifecycle.is_under_way(state):
        raise UsageError(f"Run {folder.id} has ended already: {status}. See `ccb runs`.")
    # The pid is trusted only while the lock is held: after that it may be another process's.
    if status == lifecycle.RUNNING and state.pid:
        process.terminate(state.pid, folder.stop_request(state.pid))
    with folder.locked(_PATIENCE_SECONDS):
        if lifecycle.is_under_way(state := state_of(folder)):
            lifecycle.cancel(state)
            save_result(state, folder)
