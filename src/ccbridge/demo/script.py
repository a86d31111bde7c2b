"""What a scripted model does, in terms that fit both agents. Each main request consumes one step."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
INPUT_TOKENS = 100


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


def text_of(content: str | list[Json]) -> str:
    """Both APIs give content as a string or as a list of parts."""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


@dataclass(frozen=True, kw_only=True)
class ModelStep:
    delay: float = 0
    headers: Mapping[str, str] = field(default_factory=dict)
    input_tokens: int = INPUT_TOKENS  # as the provider counts the request. Near the model's window, the CLI compacts.


@dataclass(frozen=True)
class Reply(ModelStep):
    """A structured reply, through the native schema when the request has one."""

    fields: Json


@dataclass(frozen=True)
class Say(ModelStep):
    text: str


@dataclass(frozen=True)
class Write(ModelStep):
    """Create or overwrite files. Codex ends each with a newline, and deletes those given as None."""

    files: Mapping[str, str | None]


@dataclass(frozen=True)
class Read(ModelStep):
    path: str


@dataclass(frozen=True)
class HttpError(ModelStep):
    """A text body becomes the message of an error in the provider's format; a dict is sent as it is.

    Claude answers an unfamiliar 400 with up to eleven simpler requests, so play that one as the default.
    """

    status: int
    body: Json | str = "scripted error"


@dataclass(frozen=True)
class Verbatim(ModelStep):
    """An answer in the provider's own format: one message, or a stream's events."""

    body: Json | list[Json]


Cue = ModelStep | Callable[[ModelRequest], "Cue"]


class Script:
    """The steps that one model has yet to play, and the main requests that it has received."""

    def __init__(self) -> None:
        self.default: Cue = HttpError(400, "The script ran out of steps.")
        self.requests: list[ModelRequest] = []
        self._pending: deque[Cue] = deque()
        self._lock = threading.Lock()

    def play(self, *steps: Cue) -> None:
        with self._lock:
            self._pending.extend(steps)

    def answer(self, request: ModelRequest) -> ModelStep:
        with self._lock:
            self.requests.append(request)
            cue = self._pending.popleft() if self._pending else self.default
        # Outside the lock, so that a callable may wait for another request or play more steps.
        while not isinstance(cue, ModelStep):
            cue = cue(request)
        return cue
