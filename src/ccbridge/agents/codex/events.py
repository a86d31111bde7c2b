"""Codex's event stream, read as progress, usage and an answer. Its failures carry text and no code."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from ccbridge.agents import failures
from ccbridge.agents.codex.policy import Replaced
from ccbridge.agents.contract import Trace, Turn
from ccbridge.agents.failures import Cause, cut_short, overflow
from ccbridge.agents.policy import stopped_by_policy
from ccbridge.agents.stream import Event, report
from ccbridge.core.errors import TurnFailure
from ccbridge.core.records import Usage

_CHECK_MODEL = "Check `model` and `effort` under [codex] in ccb.toml and in Codex's own settings."
_OUT_OF_CONTEXT = r"context window|input_too_large|context_length_exceeded|maximum context length|status:? 413"

# The first pattern found in the message counts.
_CAUSES = {
    r"status:? 502": Cause("transient", failures.BAD_GATEWAY_REMEDY, retry=True),
    r"usage limit": failures.LIMIT_REACHED,
    r"Quota exceeded|out of credits|spend cap|status:? 402": failures.NO_CREDIT,
    r"(?i)upgrade (to Plus|your plan)": Cause("auth", "Upgrade the plan, or log in with another account or a key."),
    r"(?i)\bflagged\b|(usage|content|safety|cyber|bio)[ _]polic|policy[ _]violation|safety reasons|Invalid prompt": (
        failures.DECLINED
    ),
    r"status:? 429": failures.THROTTLED,
    r"Missing environment variable": Cause("auth", "Set that variable."),
    r"status:? 40[13]|Not logged in|(sign|log) in again": Cause("auth", "Run `codex login`, or correct the API key."),
    rf"{_OUT_OF_CONTEXT}|Incomplete response": failures.TOO_LONG,
    r"^\s*\{|status:? 4(?!08)\d\d": Cause("invalid", _CHECK_MODEL),
    r"Error loading (config|rules)": Cause("invalid", "Correct Codex's settings."),
}
# Codex words a fault of the line or the service itself. Any other text is the provider's own, as a refusal is.
_UNREACHABLE = (
    r"(?i)stream|connect|network|sending request|status|time(d )?out|high demand|capacity|try again|internal|retry"
)
_UNKNOWN = Cause("transient", "If this repeats, the provider is refusing the request: see its message.", retry=True)


class CodexEvents:
    def __init__(self, turn: Turn, trace: Trace, on_thread: Callable[[str], None]) -> None:
        self._turn = turn
        self._on_thread = on_thread
        self.session_usage = Usage()
        self._trace = trace
        self._text = ""
        self._completed = False
        self._error = ""
        self._replaced = Replaced()

    def add(self, event: Event) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(thread_id)}:
                self._on_thread(thread_id)
            case {"type": "item.started", "item": dict(item)}:
                self._text = ""  # what it said before more work was not its answer
                self._started(item)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)} as item}:
                if item.get("phase") != "commentary":
                    self._text = text
            case {"type": "item.completed", "item": {"type": "error", "message": str(warning)}}:
                if self._replaced.breaks_confinement(warning):
                    raise stopped_by_policy("codex", re.sub(r"; falling back to .*?Details", "", warning))
            case {"type": "error", "message": str(message)} if message.startswith("Reconnecting"):
                self._text = ""  # a stream that was cut may have held an answer
                status = re.search(r"status:? (\d{3})", message)
                report(self._turn, f"retrying after {status[1] if status else 'a connection error'}")
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self._error = message
            case {"type": "turn.completed"}:
                self._completed = True
                counts = event.get("usage") or {}
                self.session_usage = Usage(
                    input_tokens=counts.get("input_tokens") or 0,
                    cached_tokens=counts.get("cached_input_tokens") or 0,
                    output_tokens=counts.get("output_tokens") or 0,
                )
                earlier = self._turn.session.spent if self._turn.session else Usage()
                self._trace.usage = self.session_usage.tokens_since(earlier)

    def answer(self, stderr: str) -> str:
        has_failed = not self._completed or self._trace.exit_code != 0
        if self._turn.must_see_all and has_failed and re.search(_OUT_OF_CONTEXT, self._error or stderr):
            raise overflow("codex")
        if self._error:
            otherwise = failures.UNREACHABLE if re.search(_UNREACHABLE, self._error) else _UNKNOWN
            raise _recognised(self._error) or otherwise.failure("codex", self._error)
        if has_failed:
            raise _recognised(stderr) or cut_short("codex", self._trace.exit_code, stderr)
        if not self._text.strip():
            raise TurnFailure("invalid", "Codex ended its turn without an answer. Try again.", retry=True)
        return self._text

    def _started(self, item: Event) -> None:
        match item:
            case {"type": "command_execution", "command": str(command)}:
                report(self._turn, f"running {_without_shell(command)}")
            case {"type": "file_change", "changes": list(changes)}:
                paths = [str(change.get("path")) for change in changes]
                self._trace.written += paths
                report(self._turn, f"editing {', '.join(paths)}")
            case {"type": "mcp_tool_call", "arguments": {"command": str(command)}}:
                report(self._turn, f"running {command}")
            case {"type": "web_search"}:
                report(self._turn, "searching the web")


def reset_time(message: str, now: datetime) -> float | None:
    """Codex words it in local time, to the minute: "3:31 PM" today, else "Jan 5th, 2027 3:31 PM"."""
    found = re.search(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", message, re.IGNORECASE)
    if found is None:
        return None
    day = f"{found[1]} {found[2]}" if found[1] else f"{now:%b %d %Y}"
    try:
        minute = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p")
    except ValueError:
        return None
    return (minute + timedelta(minutes=1)).timestamp()


def _recognised(message: str) -> TurnFailure | None:
    cause = next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, message)), None)
    return cause.failure("codex", message, reset_time(message, datetime.now())) if cause else None


def _without_shell(command: str) -> str:
    with suppress(ValueError):
        match shlex.split(command):
            case [_, "-c" | "-lc", script]:
                return script
    return command
