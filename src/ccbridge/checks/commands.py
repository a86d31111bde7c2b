"""How a check, a setup step or any other of the user's commands is written."""

import re
from collections.abc import Sequence

from ccbridge.core.errors import UsageError
from ccbridge.system.platform import join_command, split_command

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
_SHELL_SYNTAX = re.compile(r"[|&;<>`$\n]")


def parse_command(command: str | Sequence[str]) -> list[str]:
    """No shell runs it: in a pipe, a failing check would pass."""
    if isinstance(command, str) and (syntax := _SHELL_SYNTAX.search(_QUOTED.sub("", command.strip()))):
        raise UsageError(
            f"`{command}` uses the shell's {syntax[0]!r}, but commands run without a shell. "
            f"Give each command separately, or write: {join_command(['sh', '-c', command])}"
        )
    try:
        argv = split_command(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise UsageError(f"`{command}` has an unclosed quote. Close it.") from error
    if not argv or not argv[0].strip():
        raise UsageError('A check or setup command is empty. Give one such as "npm test".')
    return ["env", *argv] if re.match(r"\w+=", argv[0]) else argv
