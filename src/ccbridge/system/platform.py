"""How the systems differ in processes, files and folders. The guardian imports this, so it must load quickly."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    import psutil

    T = TypeVar("T")

WINDOWS = sys.platform == "win32"
LINUX = sys.platform == "linux"
UNIX_SOCKETS = not WINDOWS  # Windows has them, but Python does not offer them there

EXECUTABLE_BIT = 0 if WINDOWS else 0o100  # Windows has none: Python makes it up from the name
VENV_BIN = "Scripts" if WINDOWS else "bin"
TEMP_FOLDERS: tuple[Path, ...] = () if WINDOWS else (Path("/tmp"),)
TEMP_VARIABLES = ("TEMP", "TMP") if WINDOWS else ("TMPDIR",)
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

# Arguments for Popen. Windows has no sessions: a group with a hidden console of its own is the nearest.
_WINDOWS_GROUP = {"creationflags": 0x00000200 | 0x08000000}  # CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW
OWN_SESSION: dict[str, Any] = _WINDOWS_GROUP if WINDOWS else {"start_new_session": True}
OWN_GROUP: dict[str, Any] = _WINDOWS_GROUP if WINDOWS else {"process_group": 0}

_PR_SET_CHILD_SUBREAPER = 36
_FAMILY_VARIABLE = "CCBRIDGE_FAMILY"
_BUSY_SECONDS = 2


def home_variables(home: Path, system: str = sys.platform) -> dict[str, str]:
    """All that a program needs in order to start, with `home` as its home."""
    if system != "win32":
        return {"HOME": str(home)}
    # Codex and ccb ask Windows itself for the user's folders, unless they are told their own.
    folders = {"HOME": "", "USERPROFILE": "", "APPDATA": "AppData/Roaming", "LOCALAPPDATA": "AppData/Local"}
    folders |= {"WIN_PD_OVERRIDE_APPDATA": "AppData/Roaming", "WIN_PD_OVERRIDE_LOCAL_APPDATA": "AppData/Local"}
    folders |= {"CODEX_HOME": ".codex"}
    kept = ("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "PROGRAMFILES", "PROGRAMDATA", "USERNAME")
    own = {name: str(home / folder) for name, folder in folders.items()}
    return {name: os.environ[name] for name in kept if name in os.environ} | own


def is_anybodys(folder: Path, system: str = sys.platform) -> bool:
    """Whether every user may write in it. On Windows the mode says so of all folders."""
    return system != "win32" and bool(folder.stat().st_mode & 0o002)


def tool_caches(home: Path) -> list[Path]:
    """What package managers must write, without the folders that hold their programs or settings."""
    cache, data = {
        "darwin": ("Library/Caches", "Library"),
        "win32": ("AppData/Local", "AppData/Local"),
    }.get(sys.platform, (_moved("XDG_CACHE_HOME", ".cache"), _moved("XDG_DATA_HOME", ".local/share")))
    by_system = (
        ["pip/Cache", "uv/cache", "npm-cache", "pnpm-cache", "Yarn/Cache", "go-build", "pypoetry/Cache/cache"]
        if WINDOWS
        else ["pip", "pnpm", "yarn", "go-build", "pypoetry/cache", "pypoetry/artifacts", "pdm", "node/corepack"]
    )
    named = "UV_CACHE_DIR PIP_CACHE_DIR npm_config_cache NPM_CONFIG_CACHE YARN_CACHE_FOLDER GOCACHE GOMODCACHE"
    return [
        *(home / cache / name for name in by_system),
        home / _moved("PNPM_HOME", f"{data}/pnpm") / "store",
        home / _moved("XDG_CACHE_HOME", ".cache") / "uv",
        *(home / name for name in (".npm", ".yarn/berry/cache", ".yarn/berry/metadata", ".bun/install/cache")),
        *(home / _moved("CARGO_HOME", ".cargo") / name for name in ("registry", "git")),
        *(home / name for name in ("go/pkg", ".m2/repository")),
        *(home / ".gradle" / name for name in ("caches", "daemon", "native", "wrapper", ".tmp")),
        *(home / os.environ[name] for name in named.split() if os.environ.get(name)),
    ]


def _moved(variable: str, usual: str) -> str:
    return os.environ.get(variable) or usual


def signal_group(child: subprocess.Popen[bytes], *, force: bool) -> None:
    if sys.platform == "win32":
        child.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
            os.killpg(child.pid, signal.SIGKILL if force else signal.SIGTERM)


def join_parents_group() -> None:
    if sys.platform != "win32":
        with suppress(OSError):  # it has a session of its own
            os.setpgid(0, os.getpgid(os.getppid()))


def adopt_orphans(family: str) -> dict[str, str]:
    """Keep this process's descendants findable. Returns the variables that its child needs for that."""
    if not LINUX:
        return {_FAMILY_VARIABLE: family}
    import ctypes

    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, *arguments) != 0:
        raise OSError(ctypes.get_errno(), "cannot adopt orphaned processes")
    return {}


def wait_for(child: subprocess.Popen[bytes]) -> int:
    """The child's exit code. Adopted orphans that end meanwhile are collected, as init would."""
    if sys.platform != "linux":
        return child.wait()
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)


def collect_orphans() -> None:
    if sys.platform == "linux":
        with suppress(ChildProcessError):
            while True:
                os.wait()


def has_descendants(family: str) -> bool:
    """On Linux this is exact and needs no search, because every orphan has been adopted."""
    if sys.platform != "linux":
        return bool(descendants(os.getpid(), family))
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def descendants(leader: int, family: str) -> set[psutil.Process]:
    """The living processes below `leader`, in its session, or marked as members of `family`."""
    import psutil

    found = set()
    with suppress(psutil.NoSuchProcess):
        found.update(psutil.Process(leader).children(recursive=True))
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError, SystemError):  # the last on macOS, for a process that is ending
            in_session = sys.platform != "win32" and pid not in (0, leader) and os.getsid(pid) == leader
            if in_session or (not LINUX and psutil.Process(pid).environ().get(_FAMILY_VARIABLE) == family):
                found.add(psutil.Process(pid))
    living = set()
    for process in found:
        with suppress(psutil.NoSuchProcess):
            # A process whose first thread has ended shows as a zombie while its other threads run.
            if process.status() != psutil.STATUS_ZOMBIE or (LINUX and process.num_threads() > 1):
                living.add(process)
    return living


def patiently(action: Callable[[], T], system: str = sys.platform) -> T:
    """Windows refuses to replace or remove a file that anyone has open, and to open one that is being replaced."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            return action()
        except PermissionError:
            if system != "win32" or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def print_any_text(system: str = sys.platform) -> None:
    """A character that the output's encoding lacks must not turn a result into a crash."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure") and stream.encoding != "utf-8":
            # Windows gives a pipe its old code page, while the programs that read ccb expect UTF-8.
            is_default = system == "win32" and "PYTHONIOENCODING" not in os.environ
            stream.reconfigure(encoding="utf-8" if is_default else None, errors="replace")


def remove_tree(path: Path) -> None:
    """Remove whatever is there. Go's module cache, and git on Windows, leave read-only entries."""
    import shutil

    if path.is_symlink() or (path.exists() and not path.is_dir()):
        despite_read_only(path, path.unlink)
    elif path.exists():
        try:
            shutil.rmtree(path)
        except PermissionError:
            for folder, folders, files in os.walk(path):
                for entry in (Path(folder, name) for name in [".", *folders, *(files if WINDOWS else [])]):
                    if not entry.is_symlink():
                        entry.chmod(0o700)
            patiently(lambda: shutil.rmtree(path))


def despite_read_only(file: Path, action: Callable[[], object], system: str = sys.platform) -> None:
    """Windows neither removes nor replaces a read-only file. If that fails all the same, the file stays as it was."""
    if system != "win32" or file.is_symlink() or not file.is_file() or (mode := file.stat().st_mode) & 0o200:
        patiently(action, system)
        return
    file.chmod(mode | 0o200)
    try:
        patiently(action, system)
    except OSError:
        file.chmod(mode)
        raise


def write_to_local_socket(address: str, data: bytes, seconds: float) -> None:
    """The address is a named pipe on Windows, and a Unix socket elsewhere."""
    if sys.platform == "win32":
        with open(address, "r+b", buffering=0) as pipe:
            pipe.write(data)
        return
    import socket

    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(seconds)
        connection.connect(address)
        connection.sendall(data)


def write_durably(path: Path, content: str | bytes, mode: int | None = None) -> None:
    """A reader, or a crash, sees the old content or the new and never a part."""
    # A new name each time: two processes may write at once, and a project may hold a link under any fixed one.
    unfinished = path.with_name(f".{path.name}.{os.urandom(4).hex()}.new")
    try:
        with open(unfinished, "xb", opener=lambda name, flags: os.open(name, flags, mode or 0o666)) as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            unfinished.chmod(mode)  # the umask may have narrowed it
        patiently(lambda: unfinished.replace(path))
    finally:
        unfinished.unlink(missing_ok=True)
