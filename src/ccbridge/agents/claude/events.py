"""Claude's event stream, read as progress, usage and an answer. `subtype: success` proves nothing."""

import json
import re

from ccbridge.agents import failures
from ccbridge.agents.claude.policy import SERVER
from ccbridge.agents.contract import Trace, Turn
from ccbridge.agents.failures import QUOTE_WIDTH, Attempts, Cause, cut_short, is_offered, overflow
from ccbridge.agents.policy import stopped_by_policy
from ccbridge.agents.stream import Event, end_of_stderr, report
from ccbridge.core.errors import TurnFailure
from ccbridge.core.records import Usage
from ccbridge.core.text import one_line

_ACTIVITIES = {
    "Read": "reading",
    "Edit": "editing",
    "Write": "writing",
    "Glob": "listing",
    "Grep": "searching for",
    "NotebookEdit": "editing",
    f"mcp__{SERVER}__run": "running",
    f"mcp__{SERVER}__delete_file": "deleting",
    f"mcp__{SERVER}__move_file": "moving",
}
_READING_TOOLS = ("Read", "Glob", "Grep")
_WRITING_TOOLS = ("Edit", "Write", "NotebookEdit")
_SUBJECTS = ("file_path", "notebook_path", "pattern", "command", "path")
_LOG_IN = "Run `claude auth login`, or correct the API key."
_NARROW = "Narrow the `deny` rules for Read, Glob and Grep in Claude Code's settings, or in your administrator's."
# A search passes over denied files in silence, so finding nothing does not show that it was allowed.
_NOTHING_FOUND = ("No files found", "No matches found")

# By the result's `terminal_reason` or the last message's `error`.
_CAUSES = {
    "authentication_failed": Cause("auth", _LOG_IN),
    "billing_error": failures.NO_CREDIT,
    "rate_limit": failures.LIMIT_REACHED,
    "server_error": failures.UNREACHABLE,
    "model_not_found": Cause("invalid", "Correct `model` under [claude] in ccb.toml or in its settings."),
    "invalid_request": Cause("invalid", "Reword the task, or correct what the message names."),
    "max_output_tokens": Cause("invalid", "Give it a smaller task, or raise CLAUDE_CODE_MAX_OUTPUT_TOKENS."),
    "prompt_too_long": failures.TOO_LONG,
    "blocking_limit": failures.TOO_LONG,
    "max_turns": Cause("invalid", "Give it a smaller task, or raise CLAUDE_CODE_MAX_TURNS."),
    "budget_exhausted": Cause("quota", "Raise Claude Code's spending limit."),
    "structured_output_retry_exhausted": Cause("invalid", "If this repeats, choose a stronger model.", retry=True),
    "aborted_streaming": Cause("transient", "Something interrupted it; try again.", retry=True),
}
# The API reports these as invalid requests, like a fault in the task.
_ACCOUNT_CAUSES = {
    r"specified (workspace )?API usage limits|spend(ing)? limit": Cause("quota", "Raise the account's spending limit."),
    r"disabled organization|organization has been disabled": Cause("auth", "Use another account or key."),
}
_OUT_OF_CONTEXT = re.compile(r"prompt_too_long|blocking_limit|context window limit|Request too large")
_REJECTIONS_BEFORE_GIVING_UP = 3  # enough to refresh a token; the CLI would go on for three minutes


class ClaudeEvents:
    def __init__(self, turn: Turn, trace: Trace) -> None:
        self._turn = turn
        self._trace = trace
        self._result: Event | None = None
        self._error = ""
        self._resets_at: float | None = None
        self._rejections = 0
        self._reads = Reads(turn)
        self._spent: dict[str, Usage] = {}
        self._earlier = turn.session.spent if turn.session else Usage()

    @property
    def session_usage(self) -> Usage:
        return self._earlier + (self._trace.usage or Usage())

    def add(self, event: Event) -> None:
        match event:
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self._trace.model = model
                self._require_server(event.get("mcp_servers") or [])
            case {"type": "system", "subtype": "api_retry"}:
                self._retrying(event.get("error_status"))
            case {"type": "system", "subtype": "permission_denied", "tool_name": str(tool)} if self._is_granted(tool):
                raise stopped_by_policy("claude", f"it refuses {tool}, which ccb had allowed")
            case {"type": "system", "subtype": "permission_denied"}:
                report(self._turn, f"was refused a call to {event.get('tool_name', 'a tool')}")
            case {"type": "system", "subtype": "compact_boundary"} if self._turn.must_see_all:
                raise overflow("claude")
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._reads.add(block)
            case {"type": "assistant", "message": dict(message)}:
                self._error = str(event.get("error") or "")
                if not self._error:
                    self._rejections = 0
                    self._message(message)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._resets_at = limit.get("resetsAt") if limit.get("status") == "rejected" else None
            case {"type": "result"}:
                self._result = event
                # The cost is the whole session's, and the tokens are this turn's.
                total = event.get("total_cost_usd")
                cost = total and max(total - (self._earlier.cost_usd or 0), 0)
                self._trace.usage = _usage(event.get("usage") or {}, cost)

    def answer(self, stderr: str) -> str:
        result = self._result
        if result is None:
            _require_no_policy(stderr)
            raise cut_short("claude", self._trace.exit_code, stderr)
        if result.get("is_error") or result.get("terminal_reason") != "completed":
            raise self._failure(result)
        if self._trace.exit_code != 0:
            raise cut_short("claude", self._trace.exit_code, stderr)
        if self._turn.must_see_all:
            self._reads.attempts(result.get("permission_denials") or []).require_access("claude")
        if self._turn.schema is not None and result.get("structured_output") is not None:
            return json.dumps(result["structured_output"])
        text = str(result.get("result") or "")
        if not text.strip():
            raise TurnFailure("invalid", "Claude gave an empty answer. Try again.", retry=True)
        if self._turn.schema is not None:
            raise TurnFailure(
                "invalid",
                f'Claude answered in prose, not in the reply format: "{one_line(text, QUOTE_WIDTH)}". '
                "If this repeats, set `native_schema = false` in ccb.toml.",
                retry=True,
            )
        return text

    def _message(self, message: Event) -> None:
        self._trace.model = message.get("model") or self._trace.model  # it may have fallen back to another
        # A turn that is stopped has no result event, so count as it goes. Each block repeats its message.
        self._spent[str(message.get("id"))] = _usage(message.get("usage") or {}, None)
        self._trace.usage = sum(self._spent.values(), Usage())
        for block in message.get("content") or ():
            self._reads.add(block)
            match block:
                case {"type": "tool_use", "name": str(tool), "input": dict(given)} if tool in _ACTIVITIES:
                    subject = next((str(given[name]) for name in _SUBJECTS if given.get(name)), "")
                    self._trace.written += [subject] if tool in _WRITING_TOOLS else []
                    report(self._turn, f"{_ACTIVITIES[tool]} {subject}")

    def _is_granted(self, tool: str) -> bool:
        server = self._turn.access.server
        return server is not None and tool in (f"mcp__{SERVER}__{name}" for name in server.tools)

    def _require_server(self, servers: list[Event]) -> None:
        """Claude would go on without the tools that its prompt promises."""
        if self._turn.access.server and not any(each.get("status") == "connected" for each in servers):
            _require_no_policy(end_of_stderr(self._turn, {}))
            raise TurnFailure("transient", "Claude could not start ccb's tools. Run `ccb health`.", retry=True)

    def _retrying(self, status: int | None) -> None:
        report(self._turn, f"retrying after {status or 'a connection error'}")
        self._rejections += status == 401
        if self._rejections >= _REJECTIONS_BEFORE_GIVING_UP:
            raise TurnFailure("auth", f"Claude's credentials were rejected (401). {_LOG_IN}")

    def _failure(self, result: Event) -> TurnFailure:
        reason, status = str(result.get("terminal_reason")), result.get("api_error_status")
        said = one_line(str(result.get("result") or "; ".join(map(str, result.get("errors") or [reason]))), QUOTE_WIDTH)
        if self._turn.must_see_all and _OUT_OF_CONTEXT.search(f"{reason} {said}"):
            return overflow("claude")
        cause = _CAUSES.get(reason) or _CAUSES.get(self._error) or _by_status(status)
        if self._error == "rate_limit" and self._resets_at is None:
            cause = failures.THROTTLED
        if self._resets_at is None:
            cause = next((each for words, each in _ACCOUNT_CAUSES.items() if re.search(words, said)), cause)
        if status == 502:
            cause = cause._replace(remedy=failures.BAD_GATEWAY_REMEDY)
        return cause.failure("claude", said, self._resets_at if cause.kind == "quota" else None)


class Reads:
    """Which of Claude's attempts to read were refused."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._paths: dict[str, str] = {}  # by the call's id
        self._results: dict[str, str] = {}

    def add(self, block: Event) -> None:
        match block:
            case {"type": "tool_use", "id": str(call), "name": name, "input": dict(given)} if name in _READING_TOOLS:
                self._paths[call] = str(given.get("file_path") or given.get("path") or ".")
            case {"type": "tool_result", "tool_use_id": str(call)} if call in self._paths:
                self._results[call] = str(block.get("content"))[:1000]

    def attempts(self, denials: list[Event]) -> Attempts:
        denied, attempts = {each.get("tool_use_id") for each in denials}, Attempts()
        for call, result in self._results.items():
            said = result.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
            # A rule against a whole tool removes it, and calling it is then no denial.
            if call in denied or said.startswith("Error: No such tool available"):
                if is_offered(self._turn, self._paths[call]):
                    attempts.refusals.append((f"{self._paths[call]}: {said}", _NARROW))
            elif not said.startswith(_NOTHING_FOUND):
                attempts.allowed += 1
        return attempts


def _require_no_policy(stderr: str) -> None:
    if found := re.search(r".*enterprise (?:MCP config|policy).*", stderr):
        raise stopped_by_policy("claude", found[0])


def _by_status(status: int | None) -> Cause:
    if status in (401, 403):
        return _CAUSES["authentication_failed"]
    return _CAUSES["invalid_request" if status and 400 <= status < 500 else "server_error"]


def _usage(counts: Event, cost: float | None) -> Usage:
    fresh, written, cached, output = (
        counts.get(f"{name}_tokens") or 0 for name in ("input", "cache_creation_input", "cache_read_input", "output")
    )
    return Usage(input_tokens=fresh + written + cached, cached_tokens=cached, output_tokens=output, cost_usd=cost)
