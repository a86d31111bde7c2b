"""The least that passes messages: a bare SDK server, one SQLite file, and a datagram to wake the reader."""

import asyncio
import json
import os
import socket
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import mcp_types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

_INLINE_CHARACTERS = 10_000
_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, recipient TEXT, content TEXT, path TEXT);
CREATE TABLE IF NOT EXISTS positions (side TEXT PRIMARY KEY, id INTEGER);
INSERT OR IGNORE INTO positions VALUES ('claude', 0), ('codex', 0);
"""


class Floor:
    def __init__(self, side: str) -> None:
        self.side, self.other = side, "codex" if side == "claude" else "claude"
        self.database = sqlite3.connect("floor.sqlite", isolation_level=None)
        self.database.executescript(_SCHEMA)
        self.bell = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.bell.setblocking(False)
        Path(f"{side}.bell").unlink(missing_ok=True)
        self.bell.bind(f"{side}.bell")

    async def send(self, text: str) -> Any:
        path = None
        if len(text) > _INLINE_CHARACTERS:
            with open(path := f"{os.urandom(8).hex()}.md", "wb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
        self.database.execute("PRAGMA synchronous = FULL")
        self.database.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?)", (self.other, "" if path else text, path))
        with suppress(OSError):
            self.bell.sendto(b".", f"{self.other}.bell")
        return {"sent": True}

    async def wait_for_messages(self) -> Any:
        query = "SELECT * FROM messages WHERE recipient = ?1 AND id > (SELECT id FROM positions WHERE side = ?1)"
        while not (rows := self.database.execute(query, (self.side,)).fetchall()):
            await asyncio.get_running_loop().sock_recv(self.bell, 1)
        self.database.execute("PRAGMA synchronous = NORMAL")
        self.database.execute("UPDATE positions SET id = ? WHERE side = ?", (rows[-1][0], self.side))
        return _shown(rows)

    async def get_history(self) -> Any:
        return _shown(self.database.execute("SELECT * FROM messages ORDER BY id DESC LIMIT 50").fetchall())


def _shown(rows: list[Any]) -> Any:
    return {"messages": [{"content": text, "attachments": [{"path": path}] if path else []} for *_, text, path in rows]}


async def serve(floor: Floor) -> None:
    tools: dict[str, Any] = {each.__name__: each for each in (floor.send, floor.wait_for_messages, floor.get_history)}

    async def list_tools(context: Any, params: Any) -> mcp_types.ListToolsResult:
        listed = [mcp_types.Tool(name=name, input_schema={"type": "object"}) for name in tools]
        return mcp_types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, params: mcp_types.CallToolRequestParams) -> mcp_types.CallToolResult:
        text = json.dumps(await tools[params.name](**params.arguments or {}))
        return mcp_types.CallToolResult(content=[mcp_types.TextContent(type="text", text=text)])

    server = Server("floor", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(serve(Floor(sys.argv[1])))
