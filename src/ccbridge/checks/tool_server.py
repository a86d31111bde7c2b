"""Serves a writer's tools over MCP on stdio.

Every turn waits for this to start, so it does without the MCP SDK, whose import takes half a second.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ccbridge.checks.shell import Shell
from ccbridge.checks.writer_tools import TOOLS, Refused, WriterTools
from ccbridge.core.errors import CcbError
from ccbridge.system.platform import join_parents_group
from ccbridge.system.process import isolated_python

_PROTOCOL = "2025-06-18"
_START = f"import sys; sys.path += sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"


def server_command(tools: WriterTools, job: Path) -> list[str]:
    """`job` will hold secrets, so no command may be able to read it."""
    job.write_text(json.dumps(asdict(tools)), encoding="utf-8")
    return isolated_python("-c", _START, str(job))


def serve(job: str) -> None:
    join_parents_group()  # on exit, Codex waits two seconds for a server's own group, however soon that ends
    fields = json.loads(Path(job).read_bytes())
    tools = WriterTools(**fields | {"shell": Shell(**fields["shell"])})
    for message in map(json.loads, sys.stdin.buffer):
        if "id" in message and "method" in message:
            answer = _answer(tools, message["method"], message.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


def _answer(tools: WriterTools, method: str, parameters: dict[str, Any]) -> dict[str, Any]:
    match method:
        case "initialize":
            about = {"name": "ccb", "version": "1"}
            return {"result": {"protocolVersion": _PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [_describe(name) for name in tools.names]}}
        case "tools/call" if parameters.get("name") in tools.names:
            return {"result": _call(tools, parameters["name"], parameters.get("arguments") or {})}
    return {"error": {"code": -32601, "message": "Method not found"}}


def _describe(name: str) -> dict[str, Any]:
    description, arguments = TOOLS[name]
    properties = {argument: {"type": "string", "description": text} for argument, text in arguments.items()}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": list(arguments)},
        "_meta": {"anthropic/alwaysLoad": True},
    }


def _call(tools: WriterTools, name: str, given: dict[str, Any]) -> dict[str, Any]:
    arguments = TOOLS[name][1]
    try:
        if not all(isinstance(given.get(argument), str) for argument in arguments):
            raise Refused(f"Give {' and '.join(arguments)} as text.")
        text, failed = getattr(tools, name)(*(given[argument] for argument in arguments)), False
    except (Refused, CcbError, OSError, ValueError) as error:
        text, failed = str(error), True
    return {"content": [{"type": "text", "text": text}], "isError": failed}
