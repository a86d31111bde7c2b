"""Asking the user through the host's own dialog, when an argument makes a harmless tool write or run something."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

import mcp_types
from mcp.shared.exceptions import MCPError

from ccbridge.core.errors import UsageError
from ccbridge.core.text import one_line
from ccbridge.server.tools import Call

_NO_FIELDS = {"type": "object", "properties": {}}
_LINE_WIDTH = 1000


class MustAsk(Exception):
    """In the newer protocol the question is the call's result, and the host repeats the call with the answer."""

    def __init__(self, message: str) -> None:
        form = mcp_types.ElicitRequestFormParams(message=message, requested_schema=_NO_FIELDS)
        self.result = mcp_types.InputRequiredResult(
            input_requests={_key(message): mcp_types.ElicitRequest(params=form)}
        )


def can_ask(call: Call) -> bool:
    offered = call.context.session.client_capabilities
    return bool(offered and offered.elicitation is not None)


async def require_consent(call: Call, action: str, details: Sequence[str] = (), otherwise: str = "") -> None:
    """Call it before anything is changed, since all that comes before may happen twice."""
    lines = [f"May ccb {one_line(action, _LINE_WIDTH)}?", *(f"  {one_line(each, _LINE_WIDTH)}" for each in details)]
    message, session = "\n".join(lines), call.context.session
    answer = (call.params.input_responses or {}).get(_key(message))
    if answer is None and can_ask(call):
        if not session.can_send_request:
            raise MustAsk(message)
        with suppress(MCPError):
            answer = await session.elicit_form(message, _NO_FIELDS, call.context.request_id)
    if getattr(answer, "action", None) != "accept":
        raise UsageError(
            f"Nothing was done: ccb needs the user's approval to {action}, and did not get it. {otherwise}"
        )


def _key(message: str) -> str:
    """An answer counts only for the very question that was shown."""
    return hashlib.sha256(message.encode(errors="replace")).hexdigest()[:16]
