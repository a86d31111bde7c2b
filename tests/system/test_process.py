"""Real processes: whatever happens, nothing that ccb started is left and nothing else is touched."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
from portable import needs_posix, needs_sh

from ccbridge.core.errors import Cancelled, CcbError, UsageError
from ccbridge.system import guardian, platform, process

# Leaves an orphan with its own session and an empty environment, and prints its pid once it is ready.
ESCAPE = """
import os, signal, sys, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.execve("/bin/sh", ["sh", "-c", "echo $$; exec /bin/sleep 600"], {})
    os._exit(0)
os.wait()
"""
HANG = "time.sleep(600)"
linux_only = pytest.mark.skipif(not platform.LINUX, reason="only Linux lets a process adopt orphans")


def python(code):
    return [sys.executable, "-S", "-c", code]


def is_gone(pid):
    """A shell adds "Killed" or "Terminated" to its log if its child is ended first."""
    try:
        return psutil.Process(int(str(pid).split()[0])).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def run(tmp_path, log):
    def run(command, **options):
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        defaults = {"cwd": tmp_path, "env": os.environ, "seconds": 60, "stdout": log}
        return process.supervise(argv, **defaults | options)

    return run


@needs_sh
def test_capture_passes_input_output_and_exit_code():
    done = process.capture(["sh", "-c", "cat; echo $A >&2; exit 3"], stdin=b"in", env={"A": "a"})
    assert (done.stdout, done.stderr, done.returncode) == (b"in", b"a\n", 3)


@needs_posix
def test_capture_is_out_of_reach_of_ctrl_c():
    assert int(process.capture(python("import os; print(os.getsid(0))")).stdout) != os.getsid(0)


@needs_posix
def test_capture_ends_the_group_at_its_deadline(tmp_path):
    with pytest.raises(CcbError, match="did not finish"):
        process.capture(["sh", "-c", "sleep 600 & echo $! > pid; wait"], cwd=tmp_path, seconds=0.5)
    wait_until(lambda: is_gone((tmp_path / "pid").read_text()))


def test_a_missing_program_is_named(run):
    for start in (process.capture, run):
        with pytest.raises(UsageError, match="`no-such-program` was not found"):
            start(["no-such-program"])


@needs_posix
def test_programs_are_found_from_the_given_folder_and_path(run, tmp_path):
    tool = tmp_path / "tool"
    tool.write_text("#!/bin/sh\nexit 7\n")
    tool.chmod(0o755)
    assert run(["./tool"]).exit_code == run(["tool"], env={"PATH": str(tmp_path)}).exit_code == 7
    tool.write_text("#!/no/such/interpreter\n")
    with pytest.raises(UsageError, match="could not be started"):
        run(["./tool"])


@needs_sh
def test_streams_are_logged_and_lines_passed_on(run, log, tmp_path):
    (tmp_path / "in").write_text("one\ntwo")
    lines = []
    finished = run("cat; echo bad >&2", stdin=tmp_path / "in", stderr=tmp_path / "err", on_line=lines.append)
    assert (finished.exit_code, finished.timed_out, lines) == (0, False, [b"one", b"two"])
    assert (log.read_text(), (tmp_path / "err").read_text()) == ("one\ntwo", "bad\n")


@needs_posix
def test_stderr_is_merged_and_a_signal_is_negative(run, log):
    assert run("cat; echo bad >&2; kill -9 0").exit_code == -signal.SIGKILL
    assert log.read_text() == "bad\n"


@pytest.mark.parametrize(("size", "cut"), [(100, b""), (101, b"\n[ccb cut 1 bytes here]\n")])
def test_a_long_log_keeps_its_start_and_end(run, log, size, cut):
    run(python(f"print('a' * 50 + 'z' * {size - 50}, end='')"), max_bytes=100)
    assert log.read_bytes() == b"a" * 50 + cut + b"z" * 50


@needs_posix
def test_an_endless_line_is_dropped_in_bounded_memory(run, monkeypatch):
    monkeypatch.setattr(process, "MAX_LINE_BYTES", 1000)
    lines = []
    tracemalloc.start()
    run("head -c 20000000 /dev/zero; echo; echo last", on_line=lines.append, max_bytes=1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert lines == [b"last"]
    assert peak < 2_000_000


@linux_only
def test_a_full_disk_stops_the_program_and_is_reported(run):
    with pytest.raises(CcbError, match="No space left"):
        run("echo hello; sleep 600", stdout=Path("/dev/full"))


@linux_only
def test_nothing_outlives_a_normal_exit_and_bystanders_are_left_alone(run, log, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=tmp_path) as bystander:
        wait = f"while not os.path.getsize({str(log)!r}): time.sleep(0.01)"
        assert run(python(ESCAPE + wait)).exit_code == 0
        assert is_gone(log.read_text())
        assert bystander.poll() is None


@needs_posix
def test_a_polite_exit_at_the_deadline_is_no_success(run, log):
    finished = run("trap 'echo tidied; exit 0' TERM; sleep 600 & wait", seconds=0.5)
    assert (finished.timed_out, finished.exit_code) == (True, -signal.SIGTERM)
    assert log.read_text() == "tidied\n"


@needs_posix
def test_a_program_that_ignores_the_request_is_killed(run, log):
    group = process.Group()
    with pytest.raises(Cancelled):
        run("trap '' TERM; echo $$; sleep 600", group=group, on_line=lambda _: group.cancel())
    assert is_gone(log.read_text())


@linux_only
def test_nothing_outlives_an_error_in_on_line(run, log):
    with pytest.raises(ZeroDivisionError):
        run(python(ESCAPE + HANG), on_line=lambda _: 1 / 0)
    assert is_gone(log.read_text())


@linux_only
@pytest.mark.parametrize("number", platform.STOP_SIGNALS)
def test_a_signal_cancels_running_and_future_work(run, log, number):
    before = signal.signal(number, signal.default_int_handler)
    with process.cancel_on_signals():
        with pytest.raises(Cancelled):
            run(python(ESCAPE + HANG), on_line=lambda _: signal.raise_signal(number))
        assert is_gone(log.read_text())
        with pytest.raises(Cancelled):
            run("true")
    assert signal.signal(number, before) is signal.default_int_handler
    assert run("true").exit_code == 0


@linux_only
def test_nothing_outlives_a_killed_ccb(tmp_path):
    supervisor = (
        "import os; from ccbridge.system.process import supervise\n"
        f"supervise({python(ESCAPE + HANG)!r}, cwd='.', env=os.environ, seconds=60, stdout='log',"
        " on_line=lambda line: print(line.decode(), flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", supervisor], cwd=tmp_path, stdout=subprocess.PIPE) as ccb:
        orphan = int(ccb.stdout.readline())
        family = [child.pid for child in psutil.Process(ccb.pid).children(recursive=True)]
        ccb.kill()
    assert orphan in family
    wait_until(lambda: all(map(is_gone, family)))


@needs_posix
def test_a_killed_guardian_is_a_failure_and_its_program_ends(run, tmp_path):
    with pytest.raises(CcbError, match="supervising process was killed"):
        run("echo $$ > pid; kill -9 $PPID; sleep 600")
    assert is_gone((tmp_path / "pid").read_text())


@needs_sh
def test_a_group_cancels_only_its_members(run, tmp_path):
    group = process.Group()
    with ThreadPoolExecutor(4) as pool:
        members = [pool.submit(run, "echo; sleep 600", stdout=tmp_path / name, group=group) for name in "ab"]
        members.append(pool.submit(process.pause, 600, group))
        outsider = pool.submit(run, "until [ -e go ]; do sleep 0.01; done")
        wait_until(lambda: all((tmp_path / name).exists() for name in ("a", "b", "log")))
        group.cancel()
        assert all(isinstance(member.exception(30), Cancelled) for member in members)
        (tmp_path / "go").touch()
        assert outsider.result().exit_code == 0


@needs_posix
def test_a_detached_worker_is_not_our_child_and_can_be_terminated(tmp_path, log):
    pid = process.detach(["sh", "-c", "echo $$; exec sleep 60"], cwd=tmp_path, env=os.environ, log=log)
    wait_until(log.read_text)
    assert int(log.read_text()) == pid == os.getsid(pid)
    assert psutil.Process(pid).ppid() != os.getpid()
    process.terminate(pid, tmp_path / "stop", "linux")
    wait_until(lambda: is_gone(pid))


@pytest.mark.parametrize("path", [".cargo/bin", "go/bin", ".m2/settings.xml", ".local/share/pnpm/pnpm"])
def test_tool_caches_hold_no_programs_or_settings(tmp_path, path):
    assert not any((tmp_path / path).is_relative_to(cache) for cache in platform.tool_caches(tmp_path))


def test_parents_are_asked_to_stop_before_their_children(monkeypatch):
    told = []
    # The child has the lower pid, as after the numbers have wrapped around.
    family = [
        Mock(pid=100 - age, create_time=lambda age=age: age, terminate=partial(told.append, age)) for age in range(9)
    ]
    monkeypatch.setattr(platform, "descendants", lambda *_: set(family))
    guardian.end_descendants(0, "", remain=lambda: not told)
    assert told == list(range(9))
