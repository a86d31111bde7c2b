"""The part of OpenAI's Responses API that Codex needs."""

import json
import uuid
from collections.abc import Mapping

from ccbridge.demo import script
from ccbridge.demo.script import Json, ModelStep

PATH = "/v1/responses"


def is_side_request(body: Json) -> bool:
    """Whether this is the request for a title."""
    metadata = json.loads(body.get("client_metadata", {}).get("x-codex-turn-metadata", "{}"))
    return bool(metadata.get("thread_source") == "thread_title")


def error_body(status: int, message: str) -> Json:
    return {"error": {"type": "server_error" if status >= 500 else "invalid_request_error", "message": message}}


def answer(step: ModelStep, request: Json) -> list[Json]:
    match step:
        case script.Reply(fields):
            return events([prose(json.dumps(fields))], step.input_tokens)
        case script.Write(files):
            return events([call("apply_patch", _patch(files))], step.input_tokens)
        case script.Say(text):
            return events([prose(text)], step.input_tokens)
    raise ValueError(f"Codex cannot play {step}")


def events(items: list[Json], input_tokens: int = script.INPUT_TOKENS) -> list[Json]:
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    usage = {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": 40},
        "output_tokens": 20,
        "total_tokens": input_tokens + 20,
    }
    return [
        {"type": "response.created", "response": response},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


def prose(text: str) -> Json:
    return {
        "type": "message",
        "id": f"msg_{uuid.uuid4().hex}",
        "role": "assistant",
        "phase": "final_answer",
        "content": [{"type": "output_text", "text": text}],
    }


def call(name: str, arguments: Json | str) -> Json:
    item = {"call_id": f"call_{uuid.uuid4().hex}", "name": name}
    if isinstance(arguments, str):
        return {**item, "type": "custom_tool_call", "input": arguments}
    return {**item, "type": "function_call", "arguments": json.dumps(arguments)}


def _patch(files: Mapping[str, str | None]) -> str:
    """Each file ends with a newline."""
    lines = ["*** Begin Patch"]
    for path, text in files.items():
        if text is None:
            lines.append(f"*** Delete File: {path}")
        else:
            lines.append(f"*** Add File: {path}")
            lines += [f"+{line}" for line in text.removesuffix("\n").split("\n") if text]
    return "\n".join([*lines, "*** End Patch"])
