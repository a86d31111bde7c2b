"""The part of OpenAI's Responses API that Codex needs."""

import json
import shlex
import uuid
from collections.abc import Iterator, Mapping

from ccbridge.demo import script
from ccbridge.demo.script import Json, ModelRequest, ModelStep, text_of

PATH = "/v1/responses"


def is_side_request(body: Json) -> bool:
    """Whether this is the request for a title."""
    metadata = json.loads(body.get("client_metadata", {}).get("x-codex-turn-metadata", "{}"))
    return bool(metadata.get("thread_source") == "thread_title")


def parse(body: Json, headers: dict[str, str]) -> ModelRequest:
    texts, prompt, results = [body.get("instructions", "")], "", []
    for item in body["input"]:
        if "output" in item:
            results.append(text_of(item["output"]))
            texts.append(results[-1])
        elif item.get("type") == "message":
            texts.append(text_of(item["content"]))
            if item["role"] == "user":
                prompt = texts[-1]
    schema = body.get("text", {}).get("format", {}).get("schema")
    return ModelRequest(body, headers, "\n".join(texts), prompt, results, schema)


def error_body(status: int, message: str) -> Json:
    return {"error": {"type": "server_error" if status >= 500 else "invalid_request_error", "message": message}}


def events(step: ModelStep, request: ModelRequest) -> Iterator[Json]:
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    yield {"type": "response.created", "response": response}
    if not isinstance(step, script.Empty | script.StreamError):
        yield {"type": "response.output_item.done", "item": _item(step)}
    if isinstance(step, script.StreamError):
        error = {"code": step.code, "message": step.message}
        yield {"type": "response.failed", "response": {**response, "error": error}}
    elif isinstance(step, script.EarlyStop):
        details = {"reason": step.reason}
        yield {"type": "response.incomplete", "response": {**response, "incomplete_details": details}}
    elif not isinstance(step, script.Cut):
        yield {"type": "response.completed", "response": {**response, "usage": _usage(step)}}


def _item(step: ModelStep) -> Json:
    match step:
        case script.Reply(fields):
            return _message(json.dumps(fields))
        case script.Say(text) | script.Cut(text) | script.EarlyStop(text=text):
            return _message(text)
        case script.Commentary(text):
            return _message(text, phase="commentary")
        case script.Write(files):
            return _call("apply_patch", _patch(files))
        case script.Read(path):
            return _call("exec_command", {"cmd": shlex.join(["cat", "--", path])})
        case script.RunCommand(command):
            return _call("exec_command", {"cmd": command})
        case script.McpCall(server, tool, arguments):
            return {**_call(tool, arguments), "namespace": "mcp__" + server.replace("-", "_")}
        case script.NativeCall(name, arguments):
            return _call(name, arguments)
    raise ValueError(f"Codex cannot play {step}")


def _usage(step: ModelStep) -> Json:
    return {
        "input_tokens": step.input_tokens,
        "input_tokens_details": {"cached_tokens": 40},
        "output_tokens": 20,
        "total_tokens": step.input_tokens + 20,
    }


def _message(text: str, phase: str = "final_answer") -> Json:
    return {
        "type": "message",
        "id": f"msg_{uuid.uuid4().hex}",
        "role": "assistant",
        "phase": phase,
        "content": [{"type": "output_text", "text": text}],
    }


def _call(name: str, arguments: Json | str) -> Json:
    call = {"call_id": f"call_{uuid.uuid4().hex}", "name": name}
    if isinstance(arguments, str):
        return {**call, "type": "custom_tool_call", "input": arguments}
    return {**call, "type": "function_call", "arguments": json.dumps(arguments)}


def _patch(files: Mapping[str, str | None]) -> str:
    lines = ["*** Begin Patch"]
    for path, text in files.items():
        if text is None:
            lines.append(f"*** Delete File: {path}")
        else:
            lines.append(f"*** Add File: {path}")
            lines += [f"+{line}" for line in text.removesuffix("\n").split("\n") if text]
    return "\n".join([*lines, "*** End Patch"])
