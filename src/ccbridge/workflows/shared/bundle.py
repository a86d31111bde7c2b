"""What a read-only turn is sent: the request, and whole copies of the files that it relies on."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ccbridge.agents import ADAPTERS
from ccbridge.checks.confinement import reader_access
from ccbridge.core.errors import CcbError
from ccbridge.core.patterns import Patterns
from ccbridge.core.records import Record
from ccbridge.core.secrets import KEY_HINT
from ccbridge.places import project_copies
from ccbridge.repo.changes import list_changes
from ccbridge.repo.reading_history import ReadingHistory
from ccbridge.repo.searching import files_matching
from ccbridge.repo.snapshots import Skipped
from ccbridge.repo.worktrees import Worktree, claim_reading_room
from ccbridge.runs.run import Run
from ccbridge.runs.store import load, to_json
from ccbridge.workflows.shared.denials import denied_files

_FEW_CHANGES = 300


@dataclass
class Request:
    name: str
    prompt: str
    paths: Sequence[str] = ()  # files of the snapshot that it relies on
    findings: Sequence[str] = ()  # the ids that it shows
    smaller: Callable[[], list["Request"]] = list  # the same in parts, if it can be divided


@dataclass
class Bundle:
    requests: list[Request] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    masked: list[str] = field(default_factory=list)


@contextmanager
def reading_room(run: Run) -> Iterator[Worktree]:
    """The run's snapshot in a worktree that earlier runs left, so that only what differs is written."""
    with claim_reading_room(run.repo, run.spec.base) as room:
        yield _furnish(run, room)


def _furnish(run: Run, room: Worktree) -> Worktree:
    """Neither its files nor its git nor the way back to the checkout gives an agent what was withheld or masked."""
    repo, spec = run.repo, run.spec
    room.hidden = list(dict.fromkeys([*room.hidden, *denied_files(repo, spec)]))
    room.reset(spec.base.tree)
    decisive = [KEY_HINT, run.mask.values, room.hidden, spec.denied, run.settings.withhold, run.settings.share]
    rules = hashlib.sha256(ascii(decisive).encode()).hexdigest()
    _mask_keys(run, room, rules)
    if any(ADAPTERS[name].has_own_shell for name in spec.agents):  # without one, nobody can run git here
        hidden, denied = set(room.hidden), Patterns(spec.denied)

        def is_private(path: str) -> bool:
            return path in hidden or path in run.credentials or path in denied

        ReadingHistory(room, is_private, run.mask.in_bytes).furnish(rules)
    originals = [repo.root / path for path in [*room.masked, *room.hidden] if not (repo.root / path).is_symlink()]
    confine(run, [room.folder], [*originals, project_copies(repo.root)])
    return room


def confine(run: Run, needed: Sequence[Path], hidden: Sequence[Path]) -> None:
    """Sets what the run's agents can reach, in a run without commands."""
    transcript = [Path(run.spec.transcript)] if run.spec.transcript else []
    run.access = reader_access(run.repo, run.settings, [*needed, *transcript], hidden)


class Scanned(Record):
    """The last snapshot that was searched for keys in a worktree, and the files that held one."""

    rules: str
    tree: str
    masked: list[str]


def _mask_keys(run: Run, worktree: Worktree, rules: str) -> None:
    record, tree, suspects = worktree.folder / "scanned.json", run.spec.base.tree, None
    with suppress(CcbError):  # only a shortcut: without it, or its tree, everything is searched
        if (last := load(record, Scanned)).rules == rules:
            changed = [change.path for change in list_changes(run.repo, last.tree, tree, renames=False)]
            suspects = [*last.masked, *changed] if len(changed) <= _FEW_CHANGES else None
    masked_copies(run, worktree, files_matching(worktree, KEY_HINT, run.mask.values) if suspects is None else suspects)
    record.write_text(to_json(Scanned(rules=rules, tree=tree, masked=sorted(worktree.masked))), encoding="utf-8")


def masked_copies(run: Run, worktree: Worktree, paths: Sequence[str]) -> dict[str, bytes]:
    """These files without their secrets, which also go from the worktree that the agent reads."""
    copies = {}
    for path in paths:
        file = worktree.path / path
        if file.is_file() and not file.is_symlink():
            content = file.read_bytes()
            copies[path] = run.mask.in_bytes(content)
            if copies[path] != content:
                file.write_bytes(copies[path])
                worktree.masked.add(path)
                run.note_masked(path)
    return copies
