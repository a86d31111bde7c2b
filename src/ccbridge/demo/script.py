"""What a scripted model does, in terms that fit both agents. Each main request consumes one step."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
INPUT_TOKENS = 100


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
    """Create or overwrite files. Only Codex can delete those given as None."""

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


class Script:
    """The steps that one model has yet to play."""

    def __init__(self) -> None:
        self.default: ModelStep = HttpError(400, "The script ran out of steps.")
        self._pending: deque[ModelStep] = deque()

    def play(self, *steps: ModelStep) -> None:
        self._pending.extend(steps)

    def answer(self, body: Json, headers: dict[str, str]) -> ModelStep:
        """The next step, whatever was asked. The tests' scripts do read the request."""
        try:
            return self._pending.popleft()
        except IndexError:
            return self.default
