"""The part of Anthropic's Messages API that Claude Code needs."""

import json
import uuid
from collections.abc import Iterator

from ccbridge.demo import script
from ccbridge.demo.script import Json, ModelRequest, ModelStep, text_of

PATH = "/v1/messages"
_REPLY_TOOL = "StructuredOutput"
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


def parse(body: Json, headers: dict[str, str]) -> ModelRequest:
    texts, prompt, results = [text_of(body.get("system", ""))], "", []
    for message in body["messages"]:
        content = message["content"]
        for block in [_prose(content)] if isinstance(content, str) else content:
            if block["type"] == "tool_result":
                results.append(text_of(block.get("content", "")))
                texts.append(results[-1])
            elif block["type"] == "text":
                texts.append(block["text"])
                if message["role"] == "user" and not block["text"].startswith("<system-reminder>"):
                    prompt = block["text"]
    schemas = (tool["input_schema"] for tool in body.get("tools", []) if tool["name"] == _REPLY_TOOL)
    return ModelRequest(body, headers, "\n".join(texts), prompt, results, next(schemas, None))


def error_body(status: int, message: str) -> Json:
    return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}


def whole(step: ModelStep, request: ModelRequest) -> Json:
    """The answer in one piece, as Claude asks for it after a broken stream."""
    if isinstance(step, script.Cut | script.StreamError):
        return error_body(500, "scripted error")
    blocks = _blocks(step, request)
    stop_reason = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": blocks,
        "stop_reason": step.reason if isinstance(step, script.EarlyStop) else stop_reason,
        "usage": _usage(step),
    }


def events(step: ModelStep, request: ModelRequest) -> Iterator[Json]:
    if isinstance(step, script.StreamError):
        yield {"type": "error", "error": {"type": step.code, "message": step.message}}
        return
    message = whole(script.Say(step.text) if isinstance(step, script.Cut) else step, request)
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start, delta = _prose(""), {"type": "text_delta", "text": block["text"]}
        else:
            start = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        if isinstance(step, script.Cut):
            return
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": _usage(step)}
    yield {"type": "message_stop"}


def _blocks(step: ModelStep, request: ModelRequest) -> list[Json]:
    match step:
        case script.Reply(fields):
            return [_prose(json.dumps(fields)) if request.schema is None else _use(_REPLY_TOOL, fields)]
        case script.Say(text) | script.Commentary(text) | script.EarlyStop(text=text):
            return [_prose(text)]
        case script.Write(files) if None not in files.values():
            return [_use("Write", {"file_path": path, "content": text}) for path, text in files.items()]
        case script.Read(path):
            return [_use("Read", {"file_path": path})]
        case script.RunCommand(command):
            return [_use("Bash", {"command": command})]
        case script.McpCall(server, tool, arguments):
            return [_use(f"mcp__{server}__{tool}", arguments)]
        case script.NativeCall(name, arguments):
            return [_use(name, arguments)]
        case script.Empty():
            return []
    raise ValueError(f"Claude cannot play {step}")


def _usage(step: ModelStep) -> Json:
    return {"input_tokens": step.input_tokens, "output_tokens": 20}


def _prose(text: str) -> Json:
    return {"type": "text", "text": text}


def _use(name: str, arguments: Json | str) -> Json:
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}
