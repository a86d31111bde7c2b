"""A repository's linked worktrees, found without starting git."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ccbridge.repo.git import Repo


def linked_worktrees(repo: Repo) -> Iterator[Path]:
    for record in sorted(repo.common_dir.glob("worktrees/*/gitdir")):
        with suppress(OSError):
            link = _path_in(record)
            # Another repository may have taken the place of a deleted worktree.
            if not link.exists() or _path_in(link) == record.parent.resolve():
                yield link.parent


def _path_in(file: Path) -> Path:
    return (file.parent / os.fsdecode(file.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")).resolve()
