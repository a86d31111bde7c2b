"""The tools with which the two conversations talk."""

import asyncio
import json
from contextlib import suppress
from pathlib import PurePath
from typing import Any, Literal

from pydantic import Field

from ccbridge.core.errors import UsageError
from ccbridge.core.records import other
from ccbridge.live.auto_reply import receipt
from ccbridge.live.mailbox import RESULT_BYTES, encoded_size
from ccbridge.live.slots import INSTRUCTIONS, SEND_TOOLS, Mode
from ccbridge.live.status import describe_slot
from ccbridge.server.inbox import batch_of
from ccbridge.server.tools import Arguments, Call, Json, Tool

# Codex gives up on a call after 300 s, and tells its model "still running" after 30.
_LONGEST_WAIT_MS = {"claude": 600_000, "codex": 280_000}
_SUMMARY_CHARACTERS = 200
_META_BYTES = 2000


class SendMessage(Arguments):
    text: str = ""
    turn: dict[str, Any] | None = None  # ccb gives its fields when it asks for one, so the schema need not


class CheckMessages(Arguments):
    max_messages: int = Field(200, ge=1)


class WaitForMessages(CheckMessages):
    timeout_ms: int = Field(25_000, ge=0)


class GetHistory(Arguments):
    limit: int = Field(50, ge=1)
    mode: Literal["full", "summary", Mode] = "full"


class ReadAttachment(Arguments):
    path: str
    offset: int = Field(0, ge=0)


class SetMode(Arguments):
    mode: Mode
    meta: dict[str, Any] | None = None


class ResetSession(Arguments):
    confirm: bool = False


async def send(call: Call, arguments: SendMessage) -> Json:
    """Send a message to the other agent's open conversation. It is woken, and you are woken by its answer."""
    box, side = call.side.box, call.side.name
    text = arguments.text
    if arguments.turn:
        text = json.dumps(({"text": text} if text else {}) | arguments.turn, ensure_ascii=False)
    return receipt(box, box.send(side, other(side), text))


async def check_messages(call: Call, arguments: CheckMessages) -> Json:
    """Fetch your unread messages. Call again while has_more is true."""
    return await call.side.inbox.take(call.context.request_id, arguments.max_messages) or batch_of([])


async def wait_for_messages(call: Call, arguments: WaitForMessages) -> Json:
    """Like check_messages, but waits until there is something to read or the time is up."""
    with call.side.waiting() as rung, suppress(TimeoutError):
        async with asyncio.timeout(min(arguments.timeout_ms, _LONGEST_WAIT_MS[call.side.name]) / 1000):
            while not (batch := await call.side.inbox.take(call.context.request_id, arguments.max_messages)):
                await rung.wait()
                rung.clear()
            return batch
    return batch_of([]) | {"timed_out": True}


async def get_history(call: Call, arguments: GetHistory) -> Json:
    """The latest messages in both directions, or those sent in one mode. Marks nothing as read."""
    box, size = call.side.box, 0
    messages: list[Json] = []
    sent_in = arguments.mode if arguments.mode in INSTRUCTIONS else None
    for row in box.history(min(arguments.limit, RESULT_BYTES // 100), mode=sent_in):
        message: Json = box.as_json(row) | {"to": row["recipient"], "read": row["read_at"] is not None}
        if arguments.mode == "summary":
            message["content"] = message["content"][:_SUMMARY_CHARACTERS]
        size += encoded_size(message) + 2
        if size > RESULT_BYTES:
            break
        messages.append(message)
    state = box.state()
    total = box.count_in_mode(sent_in) if sent_in else state["turn"]
    totals = {"returned_messages": len(messages), "total_messages": total, "mode": state["mode"]}
    return {"messages": messages[::-1], **totals, "has_more": total > len(messages)}


async def read_attachment(call: Call, arguments: ReadAttachment) -> Json:
    """Read a long message from its attachment's path. Go on from next_offset until that is null."""
    file = call.side.box.attachments / PurePath(arguments.path).name
    if not file.is_file():
        raise UsageError("There is no such attachment. Give a path from a message's `attachments`.")
    text = file.read_bytes().decode()
    page = text[arguments.offset : arguments.offset + RESULT_BYTES]
    while encoded_size(page) > RESULT_BYTES:
        page = page[: len(page) * 3 // 4]
    end = arguments.offset + len(page)
    return {"content": page, "next_offset": end if end < len(text) else None, "total_characters": len(text)}


async def set_mode(call: Call, arguments: SetMode) -> Json:
    """Change how both sides talk. The other side is told at its next read."""
    if len(json.dumps(arguments.meta)) > _META_BYTES:
        raise UsageError(f"`meta` is over {_META_BYTES} bytes. Put the details in a message.")
    call.side.box.set_mode(arguments.mode, arguments.meta, call.side.name)
    return {"mode": arguments.mode, "mode_instructions": INSTRUCTIONS[arguments.mode]}


async def reset_session(call: Call, arguments: ResetSession) -> Json:
    """Archive this conversation and start an empty one. Only when the user asks."""
    if not arguments.confirm:
        raise UsageError("Nothing was reset. Pass confirm: true to archive the conversation.")
    archived = call.side.box.reset()
    call.side.inbox.session = call.side.box.state()["session"]  # so that this side is not told of its own reset
    return {"reset": True, "archived_messages": archived}


async def health_check(call: Call, arguments: Arguments) -> Json:
    """Who is attached, what is unread, how you are woken, and the state of auto-reply."""
    side = call.side
    slot = describe_slot(side.box, side.settings)
    own = {"side": side.name, "wake_method": side.waker.method, "held": side.box.option("held")}
    return own | slot | slot["auto_reply"][side.name] | {"workspace": str(side.box.root)}  # type: ignore[no-any-return]


def messaging_tools(side: str) -> dict[str, Tool]:
    return {
        SEND_TOOLS[side]: Tool(send),
        **{each.__name__: Tool(each) for each in (set_mode, reset_session)},
        **{
            each.__name__: Tool(each, "reads")
            for each in (check_messages, wait_for_messages, get_history, read_attachment, health_check)
        },
    }
