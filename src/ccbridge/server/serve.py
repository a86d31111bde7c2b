"""`ccb mcp`: the official SDK's server over stdio, for the older handshake and the newer discovery alike."""

import asyncio
import json
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import mcp_types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from ccbridge.config import explain, load_settings
from ccbridge.core.errors import CcbError
from ccbridge.live.auto_reply import answer_if_absent
from ccbridge.live.mailbox import Mailbox
from ccbridge.server.consent import MustAsk
from ccbridge.server.listing import Listing
from ccbridge.server.next_calls import with_calls
from ccbridge.server.rescue import broken
from ccbridge.server.side import Side
from ccbridge.server.tools import Call, Json
from ccbridge.server.wire import Wire


async def serve(root: Path, name: str, slot: str, listing: Listing, wire: Wire) -> None:
    """Bad settings or a damaged mailbox do not stop it. Each call tries again, and says what is wrong."""
    tasks: list[asyncio.Task[None]] = []

    @cache
    def attach() -> Side:
        settings = load_settings(root).live
        side = Side(held.enter_context(Mailbox(root, slot)), name, settings, wire)
        held.callback(_leave, side)
        tasks.extend([background.create_task(side.listen()), background.create_task(side.watch_unread())])
        return side

    async def list_tools(context: ServerRequestContext[Any], params: Any) -> mcp_types.ListToolsResult:
        with suppress(Exception):
            attach().observe(context.session, {})
            attach().look.set()  # what came while nobody was here
        return mcp_types.ListToolsResult.model_validate({"tools": listing.describe()})

    async def call_tool(
        context: ServerRequestContext[Any], params: mcp_types.CallToolRequestParams
    ) -> mcp_types.CallToolResult | mcp_types.InputRequiredResult:
        if (tool := listing.tools.get(params.name)) is None:
            return _failure(f"There is no tool {params.name}. Use one of: {', '.join(listing.tools)}.")
        try:
            (side := attach()).observe(context.session, dict(context.meta or {}))
            # Models send null for an argument that they mean to leave out.
            given = {key: value for key, value in (params.arguments or {}).items() if value is not None}
            return _result(await tool.function(Call(side, context, params), tool.arguments(**given)))
        except MustAsk as question:
            return question.result
        except ValidationError as error:
            return _failure(f"Nothing was done. {explain(error)}")
        except (CcbError, OSError) as error:
            return _failure(with_calls(str(error)))
        except Exception as error:  # noqa: BLE001 - the model must be able to tell the user
            return _failure(broken(error))

    server = Server("ccb", instructions=listing.instructions, on_list_tools=list_tools, on_call_tool=call_tool)
    server.middleware.clear()  # tracing, which nobody collects
    with ExitStack() as held:
        async with asyncio.TaskGroup() as background, stdio_server(cast(Any, wire), cast(Any, wire)) as streams:
            with suppress(Exception):
                side = attach()
                if wire.has_listed:
                    side.look.set()
            await server.run(streams[0], streams[1], server.create_initialization_options())
            for task in tasks:
                task.cancel()


def _leave(side: Side) -> None:
    with side.bell:
        side.box.leave(side.bell.name)
    with suppress(CcbError):
        answer_if_absent(side.box, side.name)


def _failure(message: str) -> mcp_types.CallToolResult:
    return _result({"error": message.strip()}, True)


def _result(value: Json, is_error: bool = False) -> mcp_types.CallToolResult:
    # Text only: given structured content too, Claude's model would see nothing else.
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return mcp_types.CallToolResult(content=[mcp_types.TextContent(type="text", text=text)], is_error=is_error)
