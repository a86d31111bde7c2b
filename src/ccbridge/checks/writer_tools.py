"""The tools that ccb serves to a writer over MCP on stdio: a shell or, where it may have none, two for files.

Every turn waits for the server to start, so it does without the MCP SDK, whose import takes half a second.
"""

import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ccbridge.checks.shell import Shell
from ccbridge.core.errors import CcbError
from ccbridge.core.patterns import Patterns
from ccbridge.core.text import cut, duration
from ccbridge.system.platform import join_parents_group, remove_tree
from ccbridge.system.process import isolated_python
from ccbridge.system.programs import shell_command

OUTPUT_CHARACTERS = 16_000

# For each tool, its description and those of its arguments.
TOOLS = {
    "run": (
        "Run a shell command in your working folder, in the sandbox and environment of ccb's checks, and get its exit "
        "code and output. Use it to test, format, install, generate, move and delete. Each call starts anew in the "
        "project's root, and what it leaves running is ended. Colour codes are removed from the output.",
        {"command": f"The command line, for {Path(shell_command('')[0]).stem}"},
    ),
    "delete_file": ("Delete a file or folder in your working folder.", {"path": "What to delete"}),
    "move_file": (
        "Rename or move a file or folder within your working folder.",
        {"path": "What to move", "new_path": "Its whole new path, which must not exist yet"},
    ),
}
_SEPARATOR = re.compile(r"[;&|\n()`]+")
_LEADING_VARIABLES = re.compile(r"^(?:\w+=\S*\s+)+")
_PROTOCOL = "2025-06-18"
_START = f"import sys; sys.path += sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"


class Refused(Exception):
    """Its message goes to the writer."""


def forbidden_part(command: str, globs: Sequence[str]) -> str | None:
    parts = (" ".join(_LEADING_VARIABLES.sub("", part.strip()).split()) for part in _SEPARATOR.split(command))
    return next((part for part in parts if any(fnmatchcase(part, glob) for glob in globs)), None)


@dataclass(frozen=True)
class WriterTools:
    names: list[str]
    shell: Shell
    seconds: float
    logs: str
    forbidden_commands: list[str]  # globs
    forbidden_paths: list[str]  # patterns

    def run(self, command: str) -> str:
        if part := forbidden_part(command, self.forbidden_commands):
            raise Refused(f"The user's settings forbid `{part}`. Do without it, or report a blocker.")
        os.makedirs(self.logs, exist_ok=True)
        log = Path(self.logs, f"{len(os.listdir(self.logs)) + 1}.log")
        ran = self.shell.run(shell_command(command), self.seconds, log)
        ending = "timed out after" if ran.timed_out else f"exit {ran.exit_code} in"
        return f"{cut(ran.output, OUTPUT_CHARACTERS).rstrip()}\n[{ending} {duration(ran.seconds)}]".lstrip("\n")

    def delete_file(self, path: str) -> str:
        remove_tree(self._existing(path))
        return f"Deleted {path}."

    def move_file(self, path: str, new_path: str) -> str:
        source, target = self._existing(path), self._permitted(new_path)
        if os.path.lexists(target) and not (target.exists() and source.samefile(target)):  # but for its case
            raise Refused(f"{new_path} exists. Delete it first, or choose another path.")
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
        return f"Moved {path} to {new_path}."

    def _existing(self, name: str) -> Path:
        path = self._permitted(name)
        if not os.path.lexists(path):
            raise Refused(f"{name} does not exist.")
        for below in () if path.is_symlink() else path.rglob("*"):
            self._permitted(str(below))
        return path

    def _permitted(self, name: str) -> Path:
        root = Path(self.shell.copy)
        written = Path(os.path.normpath(root / name))
        path = written.parent.resolve() / written.name
        if root not in path.parents:
            raise Refused(f"{name} is not inside your working folder.")
        # Windows has other names for a file, such as `GIT~1` and `.git.`.
        real, forbidden = path if path.is_symlink() else path.resolve(), Patterns(["/.git", *self.forbidden_paths])
        if root not in real.parents or any(each.relative_to(root).as_posix() in forbidden for each in (path, real)):
            raise Refused(f"You may not change {name}.")
        return path


def server_command(tools: WriterTools, job: Path) -> list[str]:
    """`job` will hold secrets, so no command may be able to read it."""
    job.write_text(json.dumps(asdict(tools)), encoding="utf-8")
    return isolated_python("-c", _START, str(job))


def serve(job: str) -> None:
    join_parents_group()  # on exit, Codex waits two seconds for a server's own group, however soon that ends
    fields = json.loads(Path(job).read_bytes())
    tools = WriterTools(**fields | {"shell": Shell(**fields["shell"])})
    for message in map(json.loads, sys.stdin.buffer):
        if "id" in message and "method" in message:
            answer = _answer(tools, message["method"], message.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


def _answer(tools: WriterTools, method: str, parameters: dict[str, Any]) -> dict[str, Any]:
    match method:
        case "initialize":
            about = {"name": "ccb", "version": "1"}
            return {"result": {"protocolVersion": _PROTOCOL, "capabilities": {"tools": {}}, "serverInfo": about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [_describe(name) for name in tools.names]}}
        case "tools/call" if parameters.get("name") in tools.names:
            return {"result": _call(tools, parameters["name"], parameters.get("arguments") or {})}
    return {"error": {"code": -32601, "message": "Method not found"}}


def _describe(name: str) -> dict[str, Any]:
    description, arguments = TOOLS[name]
    properties = {argument: {"type": "string", "description": text} for argument, text in arguments.items()}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": list(arguments)},
        "_meta": {"anthropic/alwaysLoad": True},
    }


def _call(tools: WriterTools, name: str, given: dict[str, Any]) -> dict[str, Any]:
    arguments = TOOLS[name][1]
    try:
        if not all(isinstance(given.get(argument), str) for argument in arguments):
            raise Refused(f"Give {' and '.join(arguments)} as text.")
        text, failed = getattr(tools, name)(*(given[argument] for argument in arguments)), False
    except (Refused, CcbError, OSError, ValueError) as error:
        text, failed = str(error), True
    return {"content": [{"type": "text", "text": text}], "isError": failed}
