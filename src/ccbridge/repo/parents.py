"""What git and other tools have recorded of a branch's origin. A record that cannot be read is no record."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ccbridge.repo.git import Repo

GRAPHITE_REFS = "refs/branch-metadata/"

_ENTRY = re.compile(r"^(\w+) (\w+) [^\t\n]*\t?(.*)$", re.MULTILINE)
_RENAMED = re.compile(r"branch: renamed refs/heads/(\S+) to ", re.IGNORECASE)
# These move a branch to a commit that was made elsewhere. A first commit lies under every branch.
_ONLY_MOVES = re.compile(r"branch: |reset: |clone: |fetch|commit \(initial\)|(?:merge|pull).*: fast-forward$", re.I)


@dataclass
class Reflog:
    names: list[str]  # the branch's own, now and before
    commits: set[str] = field(default_factory=set)  # those made on it
    is_whole: bool = False  # it goes back to the branch's creation
    created_from: str = ""


def read_reflog(repo: Repo, branch: str) -> Reflog:
    log = Reflog([branch])
    for old, new, message in _entries(repo.common_dir / "logs/refs/heads" / branch):
        if renamed := _RENAMED.match(message):
            log.names.append(renamed[1])
            continue
        if not old.strip("0") and not log.is_whole:
            log.is_whole, first = True, new
            log.created_from = message.partition("branch: Created from ")[2]
        elif not _ONLY_MOVES.match(message) and not message.endswith(f" onto {new}"):
            log.commits.add(new)
    if log.created_from == "HEAD":  # `git switch -c` names the branch that it left only in HEAD's own log
        moves = (message.split() for _, new, message in _entries(repo.git_dir / "logs/HEAD") if new == first)
        left = (words[3] for words in moves if words[:3] == ["checkout:", "moving", "from"] and words[-1] in log.names)
        log.created_from = next(left, "")
    return log


def declared_parents(repo: Repo, branch: str, config: Mapping[str, str], has_graphite_ref: bool) -> Iterator[str]:
    """The names that the user gave to gh, git-town or Graphite."""
    yield config.get(f"branch.{branch}.gh-merge-base", "")
    yield config.get(f"git-town-branch.{branch}.parent", "")
    if (database := repo.common_dir / ".graphite_metadata.db").exists():  # since 1.8, which leaves the old refs behind
        yield _graphite_parent(database, branch)
    elif has_graphite_ref:
        with suppress(ValueError, KeyError, TypeError):
            yield str(json.loads(b"".join(repo.blobs([GRAPHITE_REFS + branch]).values()))["parentBranchName"])


def _graphite_parent(database: Path, branch: str) -> str:
    import sqlite3

    query = "SELECT parent_branch_name FROM branch_metadata WHERE branch_name = ?"
    # Merely read-only, SQLite may still create files beside the database.
    address = f"{database.as_uri()}?immutable=1"
    with suppress(sqlite3.Error, UnicodeError), closing(sqlite3.connect(address, uri=True)) as connection:
        return next((str(name) for (name,) in connection.execute(query, [branch]) if name), "")
    return ""


def _entries(file: Path) -> list[tuple[str, str, str]]:
    """The old id, the new id and the message of each, oldest first."""
    try:
        return _ENTRY.findall(os.fsdecode(file.read_bytes()))
    except (OSError, UnicodeError):
        return []
