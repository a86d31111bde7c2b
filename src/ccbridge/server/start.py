"""`ccb mcp`'s first moments. A host goes on without a server that takes a second, and the SDK takes most of that."""

import os
from pathlib import Path

from ccbridge.server.rescue import explain_forever
from ccbridge.server.wire import STATELESS, Wire


async def start_server(root: Path, side: str, slot: str) -> None:
    wire = Wire()
    try:
        from ccbridge.server.listing import Listing

        os.chdir(root)  # a tool's paths and commands start there
        listing = Listing(root, side, slot)
        about = {"io.modelcontextprotocol/serverInfo": {"name": "ccb", "version": ""}}
        common = {"resultType": "complete", "cacheScope": "private", "ttlMs": 0, "_meta": about}
        hello = {"supportedVersions": [STATELESS], "capabilities": {"tools": {"listChanged": False}}}
        told = {"instructions": listing.instructions} if listing.instructions else {}
        wire.listen({"server/discover": common | hello | told, "tools/list": common | {"tools": listing.describe()}})
        from ccbridge.server.serve import serve
    except Exception as error:  # noqa: BLE001 - a host says nothing of a server that dies
        await explain_forever(error, wire)
    else:
        wire.listen({})
        await serve(root, side, slot, listing, wire)
