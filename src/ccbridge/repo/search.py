"""Searches that a model proposed. They are data to `git grep`, and never reach a shell."""

import os
import re
from collections.abc import Sequence

from ccbridge.core.records import Record
from ccbridge.repo.git import GitError, split_paths
from ccbridge.repo.worktrees import Worktree

_LINE_CHARACTERS = 300


class Match(Record):
    file: str
    line: int
    text: str


def search(worktree: Worktree, pattern: str, globs: Sequence[str]) -> list[Match]:
    """Raises GitError for a pattern that is not a valid expression."""
    output = worktree.git("grep", "-nzIP", "--no-color", "--no-column", "-e", pattern, "--", *globs, ok=(0, 1))
    rows = (row.split(b"\0", 2) for row in output.split(b"\n") if row.count(b"\0") >= 2)
    return [
        Match(file=os.fsdecode(file), line=int(line), text=text.decode(errors="replace").strip()[:_LINE_CHARACTERS])
        for file, line, text in rows
    ]


def files_matching(worktree: Worktree, pattern: str, values: Sequence[str] = ()) -> list[str]:
    """Those that match `pattern`, which must mean the same as a Perl and as an extended expression, or hold a value.

    Every file is read as text, since an attribute can call any of them binary.
    """
    escaped = (re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", value) for value in values)
    asked = "|".join([pattern, *escaped]).encode(errors="replace")  # on stdin, which no other user can read
    try:
        return split_paths(worktree.git("grep", "-lzaP", "--no-color", "-f", "-", stdin=asked, ok=(0, 1)))
    except GitError:  # Apple builds git without PCRE, which is many times faster
        return split_paths(worktree.git("grep", "-lzaE", "--no-color", "-f", "-", stdin=asked, ok=(0, 1)))
