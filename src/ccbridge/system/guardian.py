"""A small process that runs one program, logs its output and leaves none of its descendants behind.

The job arrives on stdin, which then serves as a lifeline: it closes when ccb cancels or dies, and
everything ends. The program's output is passed on through stdout, and the report goes to stderr.
This starts once for every turn and check, so it imports as little as it can.
"""

from __future__ import annotations

import marshal
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

if __name__ == "__main__":
    # Started without `site`. Appended, so that nothing can shadow the standard library.
    sys.path += sys.argv[1:]

from ccbridge.system import platform
from ccbridge.system.capped_log import CappedLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import psutil

GRACE_SECONDS = 3
_KILL_SECONDS = 10


class Unstartable(Exception):
    """The system refused to run the program."""


def guard(job: dict[str, Any]) -> dict[str, Any]:
    # SimpleQueue, because its `put` is safe in a signal handler.
    stops: SimpleQueue[None] = SimpleQueue()
    exit_codes: SimpleQueue[int] = SimpleQueue()

    def stop(*_: object) -> None:
        stops.put(None)

    def watch_lifeline() -> None:
        os.read(0, 1)
        stop()

    def watch_child() -> None:
        exit_codes.put(platform.wait_for(child))
        stop()
        platform.collect_orphans()

    for number in platform.STOP_SIGNALS:
        signal.signal(number, stop)
    job["env"] |= platform.adopt_orphans(job["family"])
    logs = [CappedLog(job["stdout"], job["max_bytes"], on_error=stop, copy_to=1 if job["live"] else None)]
    if job["stderr"]:
        logs.append(CappedLog(job["stderr"], job["max_bytes"], on_error=stop))
    with open(job["stdin"], "rb") as stdin:
        # Its own group, so that a script's `kill 0` does not reach the guardian.
        child = _start(job, stdin=stdin, stdout=logs[0].pipe, stderr=logs[-1].pipe, **platform.OWN_GROUP)
    timed_out = False
    try:
        for watch in (watch_lifeline, watch_child):
            threading.Thread(target=watch, daemon=True).start()
        stops.get(timeout=job["seconds"])
    except Empty:
        timed_out = True
    finally:
        stopped = timed_out or exit_codes.empty()
        end_descendants(os.getpid(), job["family"], remain=lambda: platform.has_descendants(job["family"]))
    for log in logs:
        log.close()
    # A program that was told to stop has not succeeded, even if it exits with 0.
    exit_code = exit_codes.get() or (-signal.SIGTERM if stopped else 0)
    return {"exit_code": exit_code, "timed_out": timed_out}


def end_descendants(leader: int, family: str, *, remain: Callable[[], bool]) -> None:
    """Ask them to stop, and kill those that remain after the grace period."""
    started = time.monotonic()
    asked: set[psutil.Process] = set()
    while remain():
        import psutil

        living = platform.descendants(leader, family)
        waited = time.monotonic() - started
        if waited > GRACE_SECONDS + _KILL_SECONDS:
            raise OSError(f"could not end the processes {sorted(process.pid for process in living)}")
        # Newcomers may be doing the clean-up of a process that was asked, so they get their turn after it.
        if waited > GRACE_SECONDS or not asked & living:
            asked = living
            # Parents first: a script whose child ended before it was told would go on, and skip its clean-up.
            for process in sorted(living, key=_birth):
                with suppress(psutil.Error):
                    process.kill() if waited > GRACE_SECONDS else process.terminate()
        time.sleep(0.01)


def _birth(process: psutil.Process) -> tuple[float, int]:
    import psutil

    with suppress(psutil.Error):
        return process.create_time(), process.pid
    return 0, process.pid


def detach(job: dict[str, Any]) -> dict[str, Any]:
    """Start a program and leave it, so that it is nobody's child."""
    with open(job["log"], "ab") as log:
        child = _start(job, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **platform.OWN_SESSION)
    return {"pid": child.pid}


def _start(job: dict[str, Any], **options: Any) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(job["argv"], cwd=job["cwd"], env=job["env"], **options)
    except (OSError, ValueError) as error:
        raise Unstartable(error) from error


def main() -> None:
    job = marshal.load(sys.stdin.buffer)
    try:
        report = detach(job) if "log" in job else guard(job)
    except Unstartable as error:
        report = {"unstartable": str(error)}
    except OSError as error:
        report = {"error": str(error)}
    with suppress(OSError):  # ccb may be gone.
        os.write(2, marshal.dumps(report))
    os._exit(0)


if __name__ == "__main__":
    main()
