"""Findings that the user has settled for good in this repository. Its linked worktrees share one list."""

from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from ccbridge.core.ledger import Entry
from ccbridge.core.records import Record
from ccbridge.places import homes_holding, make_project_home, project_home
from ccbridge.repo.git import Repo
from ccbridge.repo.linked import linked_worktrees
from ccbridge.runs.state import FORMAT
from ccbridge.runs.store import load, to_json
from ccbridge.system.platform import write_durably

FILE = "dismissed.json"


class Dismissals(Record):
    format: int = FORMAT
    findings: list[Entry] = []


def dismissed(repo: Repo) -> list[Entry]:
    owner = _owner(repo)
    shared = (repo.home if owner == repo.root else project_home(owner)) / FILE
    return add_dismissals(repo, []) if _unshared(repo, shared) else _read(shared)


def add_dismissals(repo: Repo, new: Iterable[Entry]) -> list[Entry]:
    """Returns the whole list, into which those that a worktree had kept to itself are moved."""
    shared = make_project_home(_owner(repo)) / FILE
    with FileLock(f"{shared}.lock"):
        findings, unshared = _read(shared), _unshared(repo, shared)
        for entry in [*(entry for file in unshared for entry in _read(file)), *new]:
            # A move that was cut short is made again.
            if not any(entry.model_copy(update={"id": each.id}) == each for each in findings):
                # Numbers start again on each branch, so a dismissal has one of its own.
                number = max((int(each.id[1:]) for each in findings), default=0) + 1
                findings.append(entry.model_copy(update={"id": f"D{number}"}))
        write_durably(shared, to_json(Dismissals(findings=findings)))
        for file in unshared:
            file.unlink()
    return findings


def _owner(repo: Repo) -> Path:
    """What outlasts every linked worktree. A bare repository or a submodule names no main checkout to them."""
    return repo.common_dir.resolve() if repo.has_git and repo.common_dir.name != ".git" else repo.main_checkout


def _unshared(repo: Repo, shared: Path) -> list[Path]:
    """The lists in the worktrees' own state folders, where release 0.1 kept them."""
    homes = dict.fromkeys([repo.home, *homes_holding(FILE, list(linked_worktrees(repo)))])
    return [home / FILE for home in homes if home != shared.parent and (home / FILE).exists()]


def _read(file: Path) -> list[Entry]:
    return load(file, Dismissals).findings if file.exists() else []
