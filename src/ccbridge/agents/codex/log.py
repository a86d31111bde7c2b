"""Codex's log on stderr. Its events show neither a compaction nor a command that it refused; this does."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from ccbridge.agents.codex.sandbox import OWN_ERROR, SANDBOX_REMEDY
from ccbridge.agents.contract import Turn
from ccbridge.agents.failures import Attempts, is_offered
from ccbridge.agents.stream import STDERR

# The second target logs inside every compaction. The third is narrowed to the results of tools.
LOG_FILTER = (
    "error,codex_core::session::turn=trace,codex_core::session::world_state=trace,codex_otel.log_only[{tool_name}]=info"
)

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# A tool's result spans lines, and is taken whole so that nothing in its output is read as a record.
_RECORD = re.compile(
    r"^\S+Z +(?:TRACE|DEBUG|INFO|WARN) (?:"
    r'.*?event\.name="codex\.tool_result".*? tool_name=(?P<tool>\S+).*? success=(?P<success>\w+)'
    r"(?s:.*?) output=(?P<output>(?s:.*?)) mcp_server=.* event\.timestamp="
    r")?.*\n?",
    re.MULTILINE,
)
_COMMAND_TOOLS = ("exec_command", "shell", "shell_command")
_FAILED = re.compile(r"^(?:Process exited with code|Exit code:) -?[1-9]", re.MULTILINE)
_REJECTED = re.compile(r'Rejected\(\\?"(.*?)\\?"\)|(approval policy is.*)')
_NO_SANDBOX = re.compile(rf"\s*({OWN_ERROR})")
_DENIED = re.compile(r"Permission denied|Operation not permitted|Read-only file system")
_RULES_REMEDY = "Let Codex run reading commands, in its `rules` folder or your administrator's requirements.toml."
_PATHS_REMEDY = "Let Codex read ccb's copy of the project, under [permissions] in its config.toml."


@dataclass
class Log:
    is_understood: bool = False  # a log is no interface, so another version may word it differently
    compacted: bool = False
    attempts: Attempts = field(default_factory=Attempts)


def take_log(turn: Turn) -> Log:
    """Takes the records out of the turn's stderr: they repeat what it read, and name the user's account."""
    path = turn.folder / STDERR
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    text = _COLOUR.sub("", text)
    path.write_text(_RECORD.sub("", text), encoding="utf-8")
    return read_log(text, turn)


def read_log(text: str, turn: Turn) -> Log:
    log = Log()
    for record in _RECORD.finditer(text):
        if record["tool"] in _COMMAND_TOOLS:
            _count(log.attempts, record["output"], turn, has_started=record["success"] == "true")
        elif not record["tool"]:
            flags = dict(re.findall(r" (token_limit_reached|needs_follow_up)=(true|false)", record[0]))
            log.is_understood |= len(flags) == 2
            spans = record[0].partition(" codex_")[0]
            log.compacted |= list(flags.values()) == ["true", "true"] or "run_auto_compact" in spans
    return log


def in_denied_folder(attempts: Attempts) -> Attempts:
    """Commands run there, but the sandbox shows them an empty folder."""
    refusal = ("its settings deny the folder that it works in", _PATHS_REMEDY)
    return Attempts(refusals=attempts.refusals + [refusal] * attempts.allowed)


def has_compacted(rollout: Path) -> bool:
    with rollout.open(encoding="utf-8", errors="replace") as rows:
        return any(json.loads(row).get("type") == "compacted" for row in rows if '"compacted"' in row)


def _count(attempts: Attempts, result: str, turn: Turn, *, has_started: bool) -> None:
    header, has_output, printed = result.partition("\nOutput:\n")
    lines = printed.strip().splitlines()
    if not has_started and not has_output:
        if rejected := _REJECTED.search(result):
            attempts.refusals.append((rejected[1] or rejected[2], _RULES_REMEDY))
        elif "sandbox" in result.lower():
            attempts.refusals.append((result, SANDBOX_REMEDY))
    elif not _FAILED.search(header) or not lines:
        attempts.allowed += 1
    elif _NO_SANDBOX.match(printed):
        attempts.refusals.append((printed, SANDBOX_REMEDY))
    elif not all(map(_DENIED.search, lines)):
        attempts.allowed += 1
    elif denied := [line for line in lines if "Read-only" not in line and _names_offered_path(line, turn)]:
        attempts.refusals.append((denied[0], _PATHS_REMEDY))


def _names_offered_path(complaint: str, turn: Turn) -> bool:
    """As in `cat: a.py: Permission denied`, or with the path in quotes."""
    return any(is_offered(turn, name) for name in re.split(r": |['\"‘’]", complaint)[1:-1] if name.strip())
