"""The server's stdin and stdout, as the SDK's stdio transport wants them.

They are ours so that the mailbox can learn when a result has really been written out, and when the client
has cancelled a request. They also spare the SDK's two thread hops for every line.
"""

import asyncio
import json
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

STATELESS = "2026-07-28"  # the protocol in which no request depends on an earlier one
_VERSION = "io.modelcontextprotocol/protocolVersion"
_REMEMBERED = 64


class Wire:
    def __init__(self) -> None:
        self.on_written: dict[Any, Callable[[bool], None]] = {}  # by request id; told whether it was a result
        self.on_cancelled: Callable[[Any], None] = lambda request: None
        self.cancelled: deque[Any] = deque(maxlen=_REMEMBERED)
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._input, self._output = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
        os.dup2(2, 1)  # a stray print must not reach the protocol
        self.has_listed = False
        self._greeting: dict[str, Any] = {}
        self._greeting_lock = threading.Lock()
        self._reader = threading.Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True)

    def listen(self, greeting: dict[str, Any]) -> None:
        """`greeting` has results by method. Until it is taken back, those requests are answered here."""
        with self._greeting_lock:
            self._greeting = greeting
        if not self._reader.ident:
            self._reader.start()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._lines.get():
            if b"/cancelled" in line:
                with suppress(ValueError, KeyError, TypeError):  # the SDK answers a malformed line
                    if (message := json.loads(line))["method"] == "notifications/cancelled":
                        self.cancelled.append(message["params"]["requestId"])
                        self.on_cancelled(self.cancelled[-1])
            yield line.decode(errors="replace")

    async def write(self, line: str) -> None:
        self._output.write(line.encode())
        self._output.flush()
        if self.on_written:
            message = json.loads(line)
            if "method" not in message and (settle := self.on_written.pop(message.get("id"), None)):
                settle("result" in message)

    async def flush(self) -> None:
        """`write` has done it."""

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # the loop has closed
            for line in self._input:
                if not self._greet(line):
                    loop.call_soon_threadsafe(self._lines.put_nowait, line)
            loop.call_soon_threadsafe(self._lines.put_nowait, b"")

    def _greet(self, line: bytes) -> bool:
        with self._greeting_lock, suppress(ValueError, KeyError, TypeError):
            if self._greeting and (request := json.loads(line))["params"]["_meta"][_VERSION] == STATELESS:
                self._output.write(answer_line(request, {"result": self._greeting[request["method"]]}).encode())
                self._output.flush()
                self.has_listed |= request["method"] == "tools/list"
                return True
        return False


def answer_line(request: dict[str, Any], answer: dict[str, Any]) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}) + "\n"
