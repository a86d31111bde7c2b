"""Parses a command, runs it in a copy and filters what it prints. A writer's tool server waits for this to load."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ccbridge.core.errors import UsageError
from ccbridge.core.secret_values import mask_values
from ccbridge.core.secrets import mask
from ccbridge.core.text import printable
from ccbridge.system import process
from ccbridge.system.programs import plain_shell_command
from ccbridge.system.spelling import join_command, split_command, without_folder

_LOG_BYTES = 8_000_000
_MOST_STARTS = 4
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
_SHELL_SYNTAX = re.compile(r"[|&;<>`$\n]")


@dataclass(frozen=True)
class Ran(process.Finished):
    output: str

    @property
    def summary(self) -> str:
        return "passed" if self.exit_code == 0 else "timed out" if self.timed_out else f"exit {self.exit_code}"


@dataclass(frozen=True)
class Shell:
    copy: str
    folder: str  # where commands start
    variables: dict[str, str]
    sandbox: list[str]  # what goes before a command
    private_values: list[str]
    not_started: str  # matches all the output of a sandbox that failed before the command began

    @property
    def cwd(self) -> Path:
        return Path(self.copy, self.folder)

    def run(self, argv: Sequence[str], seconds: float, log: Path, group: process.Group | None = None) -> Ran:
        # Any other Codex puts folders in /tmp while a command of its own runs. If they go just as the sandbox
        # mounts them, it fails, which says nothing about the work.
        for _ in range(_MOST_STARTS):
            ran = self._run_once(argv, seconds, log, group)
            if not (self.sandbox and ran.exit_code and re.fullmatch(self.not_started, ran.output)):
                break
        return ran

    def _run_once(self, argv: Sequence[str], seconds: float, log: Path, group: process.Group | None) -> Ran:
        self.cwd.mkdir(parents=True, exist_ok=True)
        try:
            done = process.supervise(
                [*self.sandbox, *argv],
                cwd=self.cwd,
                env=self.variables,
                seconds=seconds,
                stdout=log,
                max_bytes=_LOG_BYTES,
                group=group,
            )
        finally:
            output = self._filter(log) if log.exists() else ""
        # Paths are made relative, or the writer would look for them in another copy than its own.
        return Ran(done.exit_code, done.timed_out, done.seconds, without_folder(self.copy, output))

    def _filter(self, log: Path) -> str:
        output = mask_values(mask(printable(log.read_text(encoding="utf-8", errors="replace"))), self.private_values)
        log.write_text(output, encoding="utf-8")
        return output


def parse_command(command: str | Sequence[str]) -> list[str]:
    """No shell runs it: in a pipe, a failing check would pass."""
    if isinstance(command, str) and (syntax := _SHELL_SYNTAX.search(_QUOTED.sub("", command.strip()))):
        raise UsageError(
            f"`{command}` uses the shell's {syntax[0]!r}, but commands run without a shell. "
            f"Give each command separately, or write: {join_command(plain_shell_command(command))}"
        )
    try:
        argv = split_command(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise UsageError(f"`{command}` has an unclosed quote. Close it.") from error
    if not argv or not argv[0].strip():
        raise UsageError('A check or setup command is empty. Give one such as "npm test".')
    return ["env", *argv] if re.match(r"\w+=", argv[0]) else argv
