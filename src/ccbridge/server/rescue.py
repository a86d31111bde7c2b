"""A server for when ccb cannot be imported. It needs only the standard library, and every tool says what is wrong."""

import json

from ccbridge.server.wire import Wire, answer_line

_TOOLS = ("ask", "review", "health_check")
_UNKNOWN_METHOD = -32601


def broken(error: Exception) -> str:
    return (
        f"ccb itself failed ({error!r}). Ask the user to run `ccb health`, or to install ccb again and run `ccb init`."
    )


async def explain_forever(error: Exception, wire: Wire | None = None) -> None:
    wire = wire or Wire()
    wire.listen({})
    problem = broken(error)
    hints = {"readOnlyHint": True}
    tools = [
        {"name": name, "description": problem, "inputSchema": {"type": "object"}, "annotations": hints}
        for name in _TOOLS
    ]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "instructions": problem}
    results: dict[str, dict[str, object]] = {
        "initialize": hello | {"serverInfo": {"name": "ccb", "version": ""}},
        "ping": {},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": json.dumps({"error": problem})}], "isError": True},
    }
    async for request in (each async for line in wire if "id" in (each := json.loads(line))):
        result = results.get(request.get("method"))
        answer = (
            {"error": {"code": _UNKNOWN_METHOD, "message": problem}}
            if result is None
            else {"result": result | {"resultType": "complete"}}
        )
        await wire.write(answer_line(request, answer))
