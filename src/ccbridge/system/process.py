"""The only module that starts and ends processes. Argument lists, no shell, a deadline on everything."""

import marshal
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE
from typing import IO, TYPE_CHECKING, Any

from ccbridge.core.errors import CcbError, UsageError
from ccbridge.system import guardian, platform
from ccbridge.system.cancellation import Group, cancel_on_signals, on_cancel, pause, raise_if_cancelled
from ccbridge.system.programs import argument_read_as_code, find_program, past_shim
from ccbridge.system.spelling import join_command

if TYPE_CHECKING:
    import psutil

__all__ = ["Group", "cancel_on_signals", "pause", "raise_if_cancelled"]  # passed on, so that callers need one import

Argv = Sequence[str | Path]
Env = Mapping[str, str]

_spare_guardians: list[subprocess.Popen[bytes]] = []
_spare_lock = threading.Lock()

MAX_LOG_BYTES = 64 << 20
MAX_LINE_BYTES = 32 << 20
_BARE_PYTHON = (sys.executable, "-I", "-S", f"-Xutf8={sys.flags.utf8_mode}")
_LONGEST_WAIT = 4_000_000  # Seconds; what every system's timers can hold.


@dataclass(frozen=True)
class Finished:
    """`exit_code` is negative for a signal, and never 0 for a program that had to be stopped."""

    exit_code: int
    timed_out: bool
    seconds: float


def capture(
    argv: Argv, *, cwd: Path | None = None, env: Env | None = None, stdin: bytes = b"", seconds: float = 120
) -> subprocess.CompletedProcess[bytes]:
    """Run a short, trusted command. Ctrl+C does not reach it, so git is never cut off midway."""
    command = _resolve(argv, cwd, env)
    try:
        child = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE, **platform.OWN_SESSION
        )
    except (OSError, ValueError) as error:
        raise _unstartable(argv[0], error) from error
    with child:
        try:
            stdout, stderr = child.communicate(stdin, timeout=seconds)
        except subprocess.TimeoutExpired:
            platform.signal_group(child, force=False)  # Lets git remove its lock files.
            with suppress(subprocess.TimeoutExpired):
                child.wait(guardian.GRACE_SECONDS)
            platform.signal_group(child, force=True)
            raise CcbError(
                f"`{join_command([*map(str, argv)])}` did not finish within {seconds:g} seconds. "
                "Run it yourself to see what it waits for."
            ) from None
    return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)


def capture_attended(
    argv: Argv, *, cwd: Path, env: Env, stdin: bytes, seconds: float
) -> subprocess.CompletedProcess[bytes]:
    """Run a command of the user's own. It keeps the terminal, to ask for a passphrase, so Ctrl+C reaches it too."""
    try:
        child = subprocess.Popen(_resolve(argv, cwd, env), cwd=cwd, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    except (OSError, ValueError) as error:
        raise _unstartable(argv[0], error) from error
    with child:
        try:
            stdout, stderr = child.communicate(stdin, timeout=seconds)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
            # Asked and not killed: git removes its locks, and a hook puts back what it has stashed.
            child.terminate()
            stdout, stderr = b"", b"It took too long." if isinstance(error, Exception) else b"It was interrupted."
            with suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=guardian.GRACE_SECONDS)
            child.kill()
    return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)


def supervise(
    argv: Argv,
    *,
    cwd: Path,
    env: Env,
    seconds: float,
    stdin: Path | None = None,
    stdout: Path,
    stderr: Path | None = None,
    on_line: Callable[[bytes], None] | None = None,
    max_bytes: int = MAX_LOG_BYTES,
    group: Group | None = None,
) -> Finished:
    """Run an agent or a check. None of its descendants outlives this call, or ccb itself.

    `on_line` gets each line of stdout without its newline, except those longer than MAX_LINE_BYTES.
    """
    raise_if_cancelled(group)
    started = time.monotonic()
    job = {
        "seconds": min(max(seconds, 0), _LONGEST_WAIT),
        "stdin": str(stdin or os.devnull),
        "stdout": str(stdout),
        "stderr": stderr and str(stderr),
        "live": on_line is not None,
        "max_bytes": max_bytes,
    }
    report = _run_guardian(argv, cwd, env, job, on_line, group)
    return Finished(report["exit_code"], report["timed_out"], time.monotonic() - started)


def detach(argv: Argv, *, cwd: Path, env: Env, log: Path) -> int:
    """Start a worker that outlives this process, and return its pid."""
    return int(_run_guardian(argv, cwd, env, {"log": str(log)})["pid"])


def hand_over_terminal(argv: Argv, *, env: Env) -> int:
    """Run an interactive program in this terminal for as long as the user likes, and return its exit code."""
    try:
        return subprocess.call(_resolve(argv, None, env), env=env)
    except (OSError, ValueError) as error:
        raise _unstartable(argv[0], error) from error


def see_out(leaving: "Sequence[psutil.Process]", seconds: float) -> None:
    """Wait for processes that were told to end, and kill those that stay."""
    import psutil

    deadline = time.monotonic() + seconds
    for each in leaving:
        with suppress(psutil.NoSuchProcess):
            while each.is_running() and each.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)
            each.kill()


def is_alive(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def terminate(pid: int, request: Path, system: str = sys.platform) -> None:
    """Ask a process in `cancel_on_signals` to stop. Windows can only kill it, so there it watches for a file."""
    if system == "win32":
        request.touch()
        return
    import psutil

    with suppress(psutil.NoSuchProcess):
        psutil.Process(pid).terminate()


def _run_guardian(
    argv: Argv,
    cwd: Path,
    env: Env,
    job: dict[str, Any],
    on_line: Callable[[bytes], None] | None = None,
    group: Group | None = None,
) -> dict[str, Any]:
    family = os.urandom(16).hex()
    job = {**job, "argv": _resolve(argv, cwd, env), "cwd": str(cwd), "env": dict(env), "family": family}
    with _take_guardian() as child:
        assert child.stdin and child.stdout and child.stderr
        with suppress(BrokenPipeError):  # A guardian that could not start explains itself on stderr.
            child.stdin.write(marshal.dumps(job))
            child.stdin.flush()
        # The unbuffered file closes without a lock, which a signal handler requires.
        cut_lifeline = child.stdin.raw.close  # type: ignore[attr-defined]
        try:
            with on_cancel(cut_lifeline, group):
                for line in _lines(child.stdout):
                    assert on_line
                    on_line(line)
        finally:
            cut_lifeline()
            child.stdout.close()
            answer = child.stderr.read()
            report = _parse_report(answer)
            if report is None:  # Not yet collected, so its pid cannot have passed to another process.
                guardian.end_descendants(
                    child.pid, family, remain=lambda: bool(platform.descendants(child.pid, family))
                )
    if report is None:
        report = {"error": answer.decode(errors="replace").strip() or "its supervising process was killed"}
    if "unstartable" in report:
        raise _unstartable(argv[0], report["unstartable"])
    if "error" in report:
        raise CcbError(f"Running `{argv[0]}` failed: {report['error']}. Fix that, then try again.")
    return report


@contextmanager
def guardian_ready() -> Iterator[None]:
    """Keep one guardian started ahead, so that no turn or check waits for Python to load."""
    _spare_guardians.append(_start_guardian())
    try:
        yield
    finally:
        with _spare_guardians.pop() as unused:
            unused.kill()


def _take_guardian() -> subprocess.Popen[bytes]:
    taken = _start_guardian()
    with _spare_lock:
        if _spare_guardians:
            taken, _spare_guardians[-1] = _spare_guardians[-1], taken
    return taken


def _start_guardian() -> subprocess.Popen[bytes]:
    argv = isolated_python(guardian.__file__)
    return subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, **platform.OWN_SESSION)


def isolated_python(*arguments: str) -> list[str]:
    """Without `site`: quicker, and nothing in a repository can get imported. The folders to import from come last."""
    return [*_BARE_PYTHON, *arguments, *_import_folders()]


def env_command(system: str = sys.platform) -> list[str]:
    """What runs a program with other variables."""
    if system != "win32":
        return ["/usr/bin/env"]
    return [
        *_BARE_PYTHON,
        "-c",
        f"import sys; sys.path += {_import_folders()}; import ccbridge.system.env as e; e.main()",
    ]


def _import_folders() -> list[str]:
    specs = map(find_spec, ("ccbridge", "psutil"))
    return [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]


def _parse_report(answer: bytes) -> dict[str, Any] | None:
    with suppress(EOFError, ValueError, TypeError):
        if isinstance(report := marshal.loads(answer), dict):
            return report
    return None


def _lines(stream: IO[bytes]) -> Iterator[bytes]:
    inside_long_line = False
    while line := stream.readline(MAX_LINE_BYTES):
        whole = line.endswith(b"\n") or len(line) < MAX_LINE_BYTES
        if whole and not inside_long_line:
            yield line.removesuffix(b"\n")
        inside_long_line = not whole


def _resolve(argv: Argv, cwd: Path | None, env: Env | None) -> list[str]:
    name, *arguments = map(str, argv)
    if name == "env":
        return [*env_command(), *arguments]
    program = find_program(name, cwd, env)
    if program is None:
        raise UsageError(f"`{name}` was not found or is not executable. Install it, or correct its path.")
    command = past_shim([program, *arguments], env)
    if (argument := argument_read_as_code(command)) is not None:
        raise UsageError(
            f"{program} is a batch file, which would read the argument {argument!r} as a command. "
            "Install the program's native executable instead."
        )
    return command


def _unstartable(program: str | Path, reason: object) -> UsageError:
    return UsageError(f"`{program}` could not be started: {reason}. Check that it runs in your shell.")
