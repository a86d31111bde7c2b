"""Claude Code as an agent: file tools and ccb's own, confined to the worktree, with nobody's extensions."""

import json
import os
import re
import shutil
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from ccbridge.agents.claude.account import choose_account
from ccbridge.agents.claude.events import ClaudeEvents
from ccbridge.agents.claude.policy import SERVER
from ccbridge.agents.claude.settings import CLAUDE, LOCAL_SETTINGS, carry_over, hiding, protecting
from ccbridge.agents.contract import READER_PROMPT, Connection, Session, ToolServer, Trace, Turn
from ccbridge.agents.environment import NO_REPOSITORY, turn_environment
from ccbridge.agents.installed import describe, private_folder
from ccbridge.agents.stream import end_of_stderr, follow
from ccbridge.core.errors import UsageError

_HEADLESS = ("--print", "--output-format", "stream-json", "--verbose")
_CONFINED = ("--restricted", "--strict-mcp-config", "--disable-slash-commands", "--permission-prompts", "none")
_REVIEWER = ("--tools", "Read,Glob,Grep", "--permission-mode", "dontAsk")
_WRITER = ("--tools", "Read,Glob,Grep,Edit,Write,NotebookEdit", "--permission-mode")
_PER_TURN = ("--settings", "--json-schema", "--disallowedTools", "--model", "--effort", "--mcp-config")
_SESSION = ("--no-session-persistence", "--resume")
_EFFORT = "CLAUDE_CODE_EFFORT_LEVEL"
_WITHOUT_GIT = NO_REPOSITORY | {"CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1"}
_NEEDED = [word for word in _HEADLESS + _CONFINED + _WRITER + _PER_TURN + _SESSION if word.startswith("--")]


class Claude:
    def __init__(self, connection: Connection) -> None:
        self._program = CLAUDE.locate()
        self._settings = settings = connection.settings
        is_own = (connection.checkout / LOCAL_SETTINGS).exists() and connection.is_untracked(LOCAL_SETTINGS)
        self._carried = carry_over(connection.checkout, own_local_settings=is_own)
        env = turn_environment("claude", os.environ | self._carried.env)
        env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"  # or `@path` in a prompt would inline that file
        if settings.effort:
            env.pop(_EFFORT, None)  # which outranks the flag
        self._effort = settings.effort or env.get(_EFFORT) or self._carried.settings.get("effortLevel")
        with ThreadPoolExecutor() as pool:
            account = pool.submit(choose_account, self._program, env, self._carried, use_api_key=settings.use_api_key)
            version, usage = describe(self._program, env, ["--version"], ["--help"])
            self.version = version.strip().partition(" ")[0]
            CLAUDE.require_support(self.version, _NEEDED, usage)
            _require_known(settings.effort, usage)
            self.account, self._env = account.result()

    def take(self, turn: Turn, trace: Trace) -> str:
        events, trace.effort = ClaudeEvents(turn, trace), self._effort
        transcript = _open_transcript(turn) if turn.keeps_session else None
        env = self._env | (_WITHOUT_GIT if turn.access.unreadable else {})
        env |= {"DISABLE_COMPACT": "1"} if turn.must_see_all else {}  # a summary would be paid for and thrown away
        # A helper command can hold a secret, so it goes neither in the arguments nor among the logs.
        # Nor in the system's temp folder, where a check could add a hook to it.
        with tempfile.TemporaryDirectory(dir=private_folder()) as private:
            carried = Path(private, "settings.json")
            carried.write_text(json.dumps(self._carried.settings), encoding="utf-8")
            argv = self._command(turn, str(carried))
            argv += ["--resume", str(transcript)] if transcript else ["--no-session-persistence"]
            follow("claude", argv, env, turn, trace, events.add)
        if transcript:
            trace.session = Session(id=transcript.stem, transcript=str(transcript), spent=events.session_usage)
        return events.answer(end_of_stderr(turn, env))

    def _command(self, turn: Turn, settings_file: str) -> list[str]:
        mode = ["dontAsk", "--allowedTools", f"Edit(/{turn.only})"] if turn.only else ["acceptEdits"]
        argv = [self._program, *_HEADLESS, *_CONFINED, *([*_WRITER, *mode] if turn.writes else _REVIEWER)]
        argv += ["--settings", settings_file, *([] if turn.writes else ["--system-prompt-file", str(READER_PROMPT)])]
        if self._settings.model:
            argv.append(f"--model={self._settings.model}")
        if self._settings.effort:
            argv.append(f"--effort={self._settings.effort}")
        if turn.schema is not None:
            argv += ["--json-schema", json.dumps(turn.schema)]
        # In a settings file, one invalid value would silently drop every rule.
        deny = protecting(turn.protected if turn.writes else ()) + self._carried.deny
        if deny := deny + hiding(turn.access.unreadable, turn.worktree):
            argv += ["--disallowedTools", *deny]
        return argv + _serving(turn.access.server) if turn.access.server else argv


def _require_known(effort: str | None, usage: str) -> None:
    """Claude would go on at its default level."""
    levels = re.search(r"--effort <\w+>[^(-]*\((\w+(?:,\s+\w+)+)\)", usage)
    if effort and levels and effort not in (known := re.findall(r"\w+", levels[1])):
        raise UsageError(f"Claude has no effort `{effort}`. Choose one of {', '.join(known)}.")


def _serving(server: ToolServer) -> list[str]:
    entry = {"command": server.argv[0], "args": list(server.argv[1:]), "timeout": round(server.seconds * 1000)}
    allowed = [f"mcp__{SERVER}__{tool}" for tool in server.tools]
    return ["--mcp-config", json.dumps({"mcpServers": {SERVER: entry}}), "--allowedTools", *allowed]


def _open_transcript(turn: Turn) -> Path:
    """The file to pass to `--resume`. It lies in the turn's folder, and never among the user's own sessions.

    It is a copy, so that a turn that fails leaves the session as it was.
    """
    session_id = turn.session.id if turn.session else str(uuid.uuid4())
    transcript = turn.folder.absolute() / "session" / f"{session_id}.jsonl"
    transcript.parent.mkdir()
    if turn.session:
        shutil.copyfile(turn.session.transcript, transcript)
        return transcript
    # Claude starts a new session in its own folder, but appends to any file that holds one row.
    first = {
        "type": "system",
        "subtype": "informational",
        "level": "info",
        "content": "Started by ccb",
        "uuid": str(uuid.uuid4()),
        "parentUuid": None,
        "isSidechain": False,
        "sessionId": session_id,
        "timestamp": datetime.now(UTC).isoformat(),
    }
    transcript.write_text(json.dumps(first) + "\n", encoding="utf-8")
    return transcript
