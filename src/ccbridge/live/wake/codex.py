"""Waking Codex through its queue.

After /new or /quit, a thread stays loaded for about a minute and runs whatever is queued, with nobody
watching. Codex does not tell such a thread from a watched one, so nothing is queued while there are more
threads than windows.
"""

import json
import os
import uuid
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from ccbridge.agents.codex.settings import codex_home
from ccbridge.core.errors import CcbError
from ccbridge.live.codex_server import SOCKET_VARIABLE, codex_server
from ccbridge.live.wake.waker import Waker, as_data
from ccbridge.places import workspace_root
from ccbridge.system import platform, process

_HEADLESS = frozenset({"exec", "e", "review", "queue", "sandbox", "exec-server"})
_NOT_ON_SHARED_SERVER = _HEADLESS | {"app-server", "--remote", "--no-daemon", "-c", "--config", "--enable", "--disable"}


def codex_waker(root: Path, fallback: Waker) -> Waker:
    """The process that started this one tells which kind of Codex it is; variables may be inherited."""
    host = psutil.Process().parent()
    while host and not _is_codex(host):
        host = host.parent()
    if host is None or _HEADLESS.intersection(arguments := host.cmdline()[1:]):
        return Waker()
    address = _option(arguments, "--listen") or ""
    if not (address.startswith("unix://") and platform.UNIX_SOCKETS):
        return EmbeddedQueue(host, root, fallback)
    socket = address.removeprefix("unix://") or str(codex_home() / "app-server-control" / "app-server-control.sock")
    return ServerQueue(socket, root, private=socket == os.environ.get(SOCKET_VARIABLE))


class _Queue(Waker):
    method = "codex_queue"
    _thread: str | None = None

    def observe(self, meta: dict[str, Any]) -> None:
        if isinstance(thread := meta.get("threadId"), str):
            self._thread = thread


class ServerQueue(_Queue):
    """For a thread on the shared server, or on the private one of `ccb start`, which has one window."""

    def __init__(self, socket: str, root: Path, *, private: bool) -> None:
        self._socket, self._root, self._private = socket, root, private

    def wake(self, notice: str) -> bool:
        text = [{"type": "text", "text": notice}]
        return self._send("thread/queue/add", clientUserMessageId=str(uuid.uuid4()), input=text)

    def hand_over(self, notice: str, run: str, result: str) -> bool:
        """As a tool's output, which has none of the user's authority, and which Esc does not hold back."""
        output = {"name": "wait_for_run", "namespace": "mcp__ccb", "output": f"{notice}\n{result}"}
        return self._send("turn/start", input=[], toolOutput=output)

    def _send(self, method: str, **params: Any) -> bool:
        with codex_server(self._socket) as ask:
            loaded = (ask("thread/read", threadId=each)["thread"] for each in ask("thread/loaded/list")["data"])
            threads = [
                thread["id"]
                for thread in loaded
                if thread.get("threadSource") == "user" and workspace_root(Path(thread["cwd"])) == self._root
            ]
            own = self._thread or max(threads, default=None)  # Ids grow with time.
            if own not in threads or len(threads) > (1 if self._private else _shared_windows(self._root)):
                return False
            ask(method, threadId=own, **params)
        return True


class EmbeddedQueue(_Queue):
    """For a Codex without a server, which looks at its queue about every ten seconds."""

    def __init__(self, host: psutil.Process, root: Path, fallback: Waker) -> None:
        self._host, self._root, self._fallback = host, root, fallback

    def hand_over(self, notice: str, run: str, result: str) -> bool:
        return self.wake(as_data(notice, result)) if self._thread else super().hand_over(notice, run, result)

    def wake(self, notice: str) -> bool:
        try:
            threads, begun = _held_threads(self._host)
            own = self._thread or max(begun, default=None)
            if own is None:  # Its queue refuses a thread that has had no turn.
                return self._fallback.wake(notice)
            if threads - {own}:
                return False
            argv = [self._host.exe(), "queue", f"--thread={own}", f"--message={notice}"]
            done = process.capture(argv, cwd=self._root, seconds=30)
        except (CcbError, psutil.Error, OSError) as error:
            raise CcbError(f"Waking Codex failed: {str(error).rstrip('.')}. Restart Codex.") from error
        if done.returncode != 0:
            raise CcbError(f"`codex queue` failed: {done.stderr.decode(errors='replace').strip()}. Update Codex.")
        return True


def _held_threads(host: psutil.Process) -> tuple[set[str], set[str]]:
    """The user's loaded threads, each of which has a lock, and those with a turn, which have a transcript."""
    files = [Path(file.path) for file in host.open_files()]
    threads = {file.stem for file in files if file.parent.name == "thread-writer-locks"}
    sources = {}
    for file in files:
        if file.match("rollout-*.jsonl"):
            with file.open("rb") as transcript, suppress(ValueError, KeyError):
                about = json.loads(transcript.readline())["payload"]
                sources[about["id"]] = about["thread_source"]
    threads = {thread for thread in threads if sources.get(thread, "user") == "user"}
    return threads, threads & sources.keys()


def _shared_windows(root: Path) -> int:
    windows = 0
    for each in filter(_is_codex, psutil.process_iter()):
        with suppress(psutil.Error, SystemError):  # the latter on macOS, for a process that is ending
            arguments = each.cmdline()[1:]
            folder = Path(each.cwd(), _option(arguments, "-C", "--cd") or "")
            windows += _NOT_ON_SHARED_SERVER.isdisjoint(arguments) and workspace_root(folder) == root
    return windows


def _is_codex(candidate: psutil.Process) -> bool:
    with suppress(psutil.Error, SystemError):
        return Path(candidate.name()).stem == "codex"
    return False


def _option(arguments: list[str], *names: str) -> str | None:
    words = [part for argument in arguments for part in argument.split("=", 1)]
    return next((value for name, value in pairwise(words) if name in names), None)
