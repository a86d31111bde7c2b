"""A command that a project's files name, and how it is written to run from the root without a shell."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from ccbridge.system.spelling import argv_in_folder, join_command

_FOLDER_OPTIONS = {"npm": "--prefix", "pnpm": "--dir", "yarn": "--cwd", "uv": "--directory", "make": "-C", "go": "-C"}


@dataclass(frozen=True)
class Command:
    folder: Path
    argv: tuple[str, ...]

    @classmethod
    def of(cls, folder: Path, line: str) -> "Command":
        return cls(folder, tuple(shlex.split(line)))

    def written(self, root: Path) -> str:
        argv, folder = list(self.argv), self.folder.relative_to(root).as_posix()
        if self.folder != root and argv[0] in _FOLDER_OPTIONS:
            argv[1:1] = [_FOLDER_OPTIONS[argv[0]], folder]
        elif self.folder != root:
            argv = argv_in_folder(folder, argv)
        return join_command(argv)


@dataclass(frozen=True)
class CandidateCheck:
    command: Command
    source: Path
    earlier: tuple[Command, ...] = ()  # what its CI job runs before it


def plain_words(line: str) -> tuple[str, ...]:
    """The words of a shell line, or none if it needs a shell."""
    if re.search(r"[$`]", line) or re.search(r"[|&;<>*?(){}~]", re.sub(r"""'[^']*'|"[^"]*\"""", "", line)):
        return ()
    try:
        return tuple(shlex.split(line))
    except ValueError:
        return ()
