"""Searching the files of a worktree."""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ccbridge.core.errors import UsageError
from ccbridge.core.records import Record
from ccbridge.core.text import one_line
from ccbridge.repo import matching_lines
from ccbridge.repo.git import GitError, split_paths
from ccbridge.repo.worktrees import Worktree
from ccbridge.system import process

_SECONDS = 60


class Match(Record):
    file: str
    line: int
    text: str


def search(worktree: Worktree, pattern: str, globs: Sequence[str]) -> list[Match]:
    """A model proposed it, so it may be malformed or never end. Not `git grep`: Apple builds git without PCRE."""
    names = split_paths(worktree.git("ls-files", "-z", "--", *globs))
    with tempfile.TemporaryDirectory(dir=worktree.folder) as folder:
        job, found, errors = (Path(folder, name) for name in ("job", "found", "errors"))
        job.write_text(json.dumps([pattern, names]), encoding="utf-8")
        argv = process.isolated_python(matching_lines.__file__)
        done = process.supervise(
            argv, cwd=worktree.path, env=os.environ, seconds=_SECONDS, stdin=job, stdout=found, stderr=errors
        )
        if done.exit_code:
            problem = errors.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
            raise UsageError(f"it took over {_SECONDS} seconds" if done.timed_out else one_line(problem))
        return [Match(file=file, line=line, text=text) for file, line, text in json.loads(found.read_bytes())]


def files_matching(worktree: Worktree, pattern: str, values: Sequence[str] = ()) -> list[str]:
    """Those that match `pattern`, which must mean the same as a Perl and as an extended expression, or hold a value.

    Every file is read as text, since an attribute can call any of them binary.
    """
    escaped = (re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", value) for value in values)
    asked = "|".join([pattern, *escaped]).encode(errors="replace")  # on stdin, which no other user can read
    try:
        return split_paths(worktree.git("grep", "-lzaP", "--no-color", "-f", "-", stdin=asked, ok=(0, 1)))
    except GitError:  # PCRE is many times faster, where git has it
        return split_paths(worktree.git("grep", "-lzaE", "--no-color", "-f", "-", stdin=asked, ok=(0, 1)))
