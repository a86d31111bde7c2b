"""The demo's stage, with scripts that keep each request and may answer according to it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from portable import WINDOWS, put_program
from steps import for_codex

from ccbridge.agents.codex.sandbox import TRIAL_CODE
from ccbridge.demo import anthropic, script, stage
from ccbridge.demo.script import Json, ModelStep

# Only Windows' elevated sandbox hides files, and an administrator must set it up for each home.
_UNCONFINED = f"""
if arguments[0] == "sandbox": sys.exit({TRIAL_CODE})
arguments = [each.replace('="ccbridge-turn"', '=":danger-full-access"') for each in arguments]
"""


@dataclass(frozen=True)
class ModelRequest:
    """One model request. `text` joins all its prompts and tool results; `prompt` is the latest user text."""

    body: Json = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    text: str = field(repr=False)
    prompt: str
    tool_results: list[str]
    schema: Json | None
    time: float = field(default_factory=time.time)


Cue = ModelStep | Callable[[ModelRequest], "Cue"]


class Script(script.Script):
    """Plays cues, and keeps the main requests that it has received."""

    def __init__(self, parse, translate=lambda step: step):
        super().__init__()
        self.requests: list[ModelRequest] = []
        self._parse, self._translate = parse, translate
        self._lock = threading.Lock()

    def answer(self, body, headers):
        request = self._parse(body, headers)
        with self._lock:
            self.requests.append(request)
            cue = super().answer(body, headers)
        # Outside the lock, so that a callable may wait for another request or play more steps.
        while not isinstance(cue, ModelStep):
            cue = cue(request)
        return self._translate(cue)


class Stage(stage.Stage):
    def __init__(self, folder):
        super().__init__(folder)
        self.claude, self.codex = Script(_claude_request), Script(_codex_request, for_codex)

    def __enter__(self):
        super().__enter__()
        if WINDOWS:
            self._do_without_sandbox()
        self._own_config = self.codex_config.read_text(encoding="utf-8")
        return self

    def _do_without_sandbox(self):
        self.wrap("codex")
        settings = Path(self.env["LOCALAPPDATA"], "ccbridge/ccbridge/ccb.toml")
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text("sandbox = false\n", encoding="utf-8")

    def wrap(self, name, before="", after=""):
        """Runs Python code around each start of the real CLI. It may change `arguments` and `code`."""
        start = f"code = subprocess.call([{str(self.real[name])!r}, *arguments])"
        before += _UNCONFINED if WINDOWS and name == "codex" else ""
        lines = ["import os, subprocess, sys", "arguments = sys.argv[1:]", before, start, after, "sys.exit(code)"]
        put_program(self.bin / name, "\n".join(lines))

    def configure_codex(self, top="", tables=""):
        """Rewrite Codex's settings, with more top-level keys and more tables."""
        self.codex_config.parent.mkdir(exist_ok=True)
        self.codex_config.write_text(f"{top}\n{self._own_config}\n{tables}\n", encoding="utf-8")


def _claude_request(body, headers):
    texts, prompt, results = [_text_of(body.get("system", ""))], "", []
    for turn in body["messages"]:
        content = turn["content"]
        for block in [anthropic.prose(content)] if isinstance(content, str) else content:
            if block["type"] == "tool_result":
                results.append(_text_of(block.get("content", "")))
                texts.append(results[-1])
            elif block["type"] == "text":
                texts.append(block["text"])
                if turn["role"] == "user" and not block["text"].startswith("<system-reminder>"):
                    prompt = block["text"]
    schemas = (tool["input_schema"] for tool in body.get("tools", []) if tool["name"] == anthropic.REPLY_TOOL)
    return ModelRequest(body, headers, "\n".join(texts), prompt, results, next(schemas, None))


def _codex_request(body, headers):
    texts, prompt, results = [body.get("instructions", "")], "", []
    for item in body["input"]:
        if "output" in item:
            results.append(_text_of(item["output"]))
            texts.append(results[-1])
        elif item.get("type") == "message":
            texts.append(_text_of(item["content"]))
            if item["role"] == "user":
                prompt = texts[-1]
    schema = body.get("text", {}).get("format", {}).get("schema")
    return ModelRequest(body, headers, "\n".join(texts), prompt, results, schema)


def _text_of(content):
    """Both APIs give content as a string or as a list of parts."""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
