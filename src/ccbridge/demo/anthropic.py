"""The part of Anthropic's Messages API that Claude Code needs."""

import json
import uuid
from collections.abc import Iterator

from ccbridge.demo import script
from ccbridge.demo.script import Json, ModelStep

PATH = "/v1/messages"
REPLY_TOOL = "StructuredOutput"
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def is_side_request(body: Json) -> bool:
    """Whether this is the quota probe or the request for a title."""
    return not body.get("tools") and (body.get("max_tokens") == 1 or "format" in body.get("output_config", {}))


def error_body(status: int, message: str) -> Json:
    return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}


def answer(step: ModelStep, request: Json) -> Json | list[Json]:
    """After a broken stream, Claude asks for the answer in one piece."""
    whole = message(_blocks(step, request), request, step.input_tokens)
    return list(events(whole)) if request.get("stream") else whole


def message(blocks: list[Json], request: Json, input_tokens: int = script.INPUT_TOKENS) -> Json:
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": blocks,
        "stop_reason": "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn",
        "usage": {"input_tokens": input_tokens, "output_tokens": 20},
    }


def events(whole: Json) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            start, delta = prose(""), {"type": "text_delta", "text": block["text"]}
        else:
            start = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def _blocks(step: ModelStep, request: Json) -> list[Json]:
    match step:
        case script.Reply(fields):
            has_schema = any(tool["name"] == REPLY_TOOL for tool in request.get("tools", []))
            return [use(REPLY_TOOL, fields) if has_schema else prose(json.dumps(fields))]
        case script.Say(text):
            return [prose(text)]
        case script.Write(files) if None not in files.values():
            return [use("Write", {"file_path": path, "content": text}) for path, text in files.items()]
        case script.Read(path):
            return [use("Read", {"file_path": path})]
    raise ValueError(f"Claude cannot play {step}")


def prose(text: str) -> Json:
    return {"type": "text", "text": text}


def use(name: str, arguments: Json | str) -> Json:
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}
