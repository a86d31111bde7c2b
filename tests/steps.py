"""The steps that only tests play: more tool calls, and answers that go wrong. Each is a cue for a script."""

import shlex
from dataclasses import dataclass, field

from ccbridge.demo import anthropic, openai
from ccbridge.demo.script import HttpError, Read, Verbatim


@dataclass(frozen=True, kw_only=True)
class _Step:
    """`claude` gives a whole message, and `codex` a stream's events."""

    delay: float = 0

    def __call__(self, asked):
        request = asked.body
        if "messages" not in request:
            return Verbatim(self.codex(), delay=self.delay)
        if request.get("stream"):
            return Verbatim(self.claude_events(request), delay=self.delay)
        message = self.claude(request)
        return Verbatim(message, delay=self.delay) if message else HttpError(500, delay=self.delay)

    def claude(self, request):
        """A broken stream has no whole message, so asking for one is an error."""

    def claude_events(self, request):
        return list(anthropic.events(self.claude(request)))


@dataclass(frozen=True)
class RunCommand(_Step):
    command: str

    def claude(self, request):
        return anthropic.message([anthropic.use("Bash", {"command": self.command})], request)

    def codex(self):
        return openai.events([openai.call("exec_command", {"cmd": self.command})])


@dataclass(frozen=True)
class McpCall(_Step):
    """A call to a tool of an MCP server."""

    server: str
    tool: str
    arguments: dict = field(default_factory=dict)

    def claude(self, request):
        return anthropic.message([anthropic.use(f"mcp__{self.server}__{self.tool}", self.arguments)], request)

    def codex(self):
        namespace = "mcp__" + self.server.replace("-", "_")
        return openai.events([{**openai.call(self.tool, self.arguments), "namespace": namespace}])


@dataclass(frozen=True)
class NativeCall(_Step):
    """A call to any native tool. Codex's free-form tools, such as apply_patch, take text."""

    name: str
    input: dict | str = field(default_factory=dict)

    def claude(self, request):
        return anthropic.message([anthropic.use(self.name, self.input)], request)

    def codex(self):
        return openai.events([openai.call(self.name, self.input)])


@dataclass(frozen=True)
class Empty(_Step):
    """A response that completes with no answer."""

    def claude(self, request):
        return anthropic.message([], request)

    def codex(self):
        return openai.events([])


@dataclass(frozen=True)
class Commentary(_Step):
    """Text that Codex does not mark as its final answer. Claude knows no such difference."""

    text: str

    def claude(self, request):
        return anthropic.message([anthropic.prose(self.text)], request)

    def codex(self):
        return openai.events([{**openai.prose(self.text), "phase": "commentary"}])


@dataclass(frozen=True)
class Cut(_Step):
    """A stream that ends after `text`, without its closing event."""

    text: str = "I was about to"

    def claude_events(self, request):
        opening, start, text, *_ = anthropic.events(anthropic.message([anthropic.prose(self.text)], request))
        return [opening, start, text]

    def codex(self):
        return openai.events([openai.prose(self.text)])[:-1]


@dataclass(frozen=True)
class EarlyStop(_Step):
    """An early stop: Claude's `stop_reason`, or the reason of Codex's `response.incomplete`."""

    reason: str
    text: str = "I was about to"

    def claude(self, request):
        return {**anthropic.message([anthropic.prose(self.text)], request), "stop_reason": self.reason}

    def codex(self):
        return _ending([openai.prose(self.text)], "response.incomplete", incomplete_details={"reason": self.reason})


@dataclass(frozen=True)
class StreamError(_Step):
    """An error inside the stream: Claude's `error` event, or Codex's `response.failed`."""

    code: str
    message: str = "scripted error"

    def claude_events(self, request):
        return [{"type": "error", "error": {"type": self.code, "message": self.message}}]

    def codex(self):
        return _ending([], "response.failed", error={"code": self.code, "message": self.message})


def for_codex(step):
    """`Read` in Codex's tools."""
    if not isinstance(step, Read):
        return step
    item = openai.call("exec_command", {"cmd": shlex.join(["cat", "--", step.path])})
    return Verbatim(openai.events([item], step.input_tokens), delay=step.delay, headers=step.headers)


def _ending(items, kind, **details):
    """Codex's events, with another last one."""
    events = openai.events(items)
    return [*events[:-1], {"type": kind, "response": events[0]["response"] | details}]
