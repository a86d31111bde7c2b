"""A blocking MCP client, small enough that its own time does not count."""

import itertools
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

CCB = (sys.executable, "-P", "-m", "ccbridge")
_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"elicitation": {}},
    "clientInfo": {"name": "bench", "version": "1"},
}


class Client:
    def __init__(self, argv: Sequence[str], root: Path) -> None:
        self.server = subprocess.Popen(argv, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.server.stdin and self.server.stdout
        self._input, self._output = self.server.stdin, self.server.stdout
        self._numbers = itertools.count(1)
        self._answers: dict[int | None, Any] = {}
        self._result(self._request("initialize", _HELLO))
        self.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        self._result(self._request("tools/list", {}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.server.kill()
        self.server.communicate()

    def prepare(self, tool: str, **arguments: Any) -> tuple[int, bytes]:
        """A call's id and its line, so that encoding a long text is not timed."""
        return self._line("tools/call", {"name": tool, "arguments": arguments})

    def write(self, line: bytes) -> None:
        self._input.write(line)
        self._input.flush()

    def start(self, tool: str, **arguments: Any) -> int:
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    def finish(self, number: int) -> Any:
        result = self._result(number)
        assert not result.get("isError"), result
        return json.loads(result["content"][0]["text"])

    def call(self, tool: str, **arguments: Any) -> Any:
        return self.finish(self.start(tool, **arguments))

    def _line(self, method: str, params: Any) -> tuple[int, bytes]:
        number = next(self._numbers)
        return number, json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode() + b"\n"

    def _request(self, method: str, params: Any) -> int:
        number, line = self._line(method, params)
        self.write(line)
        return number

    def _result(self, number: int) -> Any:
        while number not in self._answers:
            message = json.loads(self._output.readline())
            if message.get("method") == "elicitation/create":  # a dialog, which the user accepts at once
                answer = {"jsonrpc": "2.0", "id": message["id"], "result": {"action": "accept"}}
                self.write(json.dumps(answer).encode() + b"\n")
            else:
                self._answers[message.get("id")] = message
        return self._answers.pop(number)["result"]
