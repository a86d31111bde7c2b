"""What a read-only turn is sent: the request, and whole copies of the files that it relies on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

from filelock import FileLock, Timeout

from ccbridge.core.errors import CcbError
from ccbridge.core.mentions import find_mentions
from ccbridge.core.patterns import Patterns
from ccbridge.core.records import Record
from ccbridge.core.secrets import KEY_HINT, mask_bytes
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import Repo
from ccbridge.repo.search import files_matching
from ccbridge.repo.snapshots import CREDENTIAL, DENIED, Skipped
from ccbridge.repo.worktrees import Worktree
from ccbridge.runs.run import Run
from ccbridge.runs.state import Document, Spec
from ccbridge.runs.store import load, to_json

MENTIONED_CHARACTERS = 250_000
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


def include_mentions(repo: Repo, spec: Spec, text: str, folder: str = "") -> None:
    """Add the files that `text` mentions to the spec. Each one that is not sent is listed, with the reason."""
    kept_back = {each.path: each for each in [*spec.base.withheld, *spec.base.left_out]}
    found, missing = find_mentions(text, [*{*repo.files(spec.base.tree), *kept_back}], folder)
    sent = {document.path for document in spec.documents}
    wanted = [path for path in found if path not in sent]
    denied = Patterns(spec.denied)
    kept_back |= {path: Skipped(path=path, reason=DENIED) for path in wanted if path in denied}
    contents = repo.read_all(spec.base.tree, [path for path in wanted if path not in kept_back])
    room = MENTIONED_CHARACTERS
    for path in wanted:
        content = contents.get(path, b"\0")
        if path in kept_back or b"\0" in content:
            spec.unsent.append(kept_back.get(path) or Skipped(path=path, reason="binary"))
        elif len(content) > room:
            spec.unsent.append(Skipped(path=path, reason="too long to quote; the agent can open it"))
        else:
            spec.mentioned.append(Document(path=path, text=content.decode(errors="replace")))
            room -= len(content)
    credentials = spec.settings.credentials()
    for path in missing:
        if not repo.exists(path):
            spec.missing.append(path)
        else:
            reason = CREDENTIAL if path in credentials else "ignored by git or outside the project; send it with --ref"
            spec.unsent.append(Skipped(path=path, reason=reason))


@contextmanager
def reading_room(run: Run) -> Iterator[Worktree]:
    """The run's snapshot in a worktree that earlier runs left, so that only what differs is written."""
    (run.repo.home / "worktrees").mkdir(exist_ok=True)
    for number in count(1):
        folder = run.repo.home / "worktrees" / f"reading-{number}"
        lock = FileLock(folder.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        try:
            worktree = Worktree(run.repo, folder, run.spec.base)
            worktree.reset(run.spec.base.tree)
            _mask_keys(run, worktree)
            yield worktree
            return
        finally:
            lock.release()


class Scanned(Record):
    """The last snapshot that was searched for keys in a worktree, and the files that held one."""

    rules: str
    tree: str
    masked: list[str]


def _mask_keys(run: Run, worktree: Worktree) -> None:
    record, tree = worktree.folder / "scanned.json", run.spec.base.tree
    rules, suspects = f"{KEY_HINT} {worktree.hidden}", None
    with suppress(CcbError):  # only a shortcut: without it, or its tree, everything is searched
        if (last := load(record, Scanned)).rules == rules:
            changed = [change.path for change in list_changes(run.repo, last.tree, tree, renames=False)]
            suspects = [*last.masked, *changed] if len(changed) <= _FEW_CHANGES else None
    masked_copies(run, worktree, files_matching(worktree, KEY_HINT) if suspects is None else suspects)
    record.write_text(to_json(Scanned(rules=rules, tree=tree, masked=sorted(worktree.masked))), encoding="utf-8")


def masked_copies(run: Run, worktree: Worktree, paths: Sequence[str]) -> dict[str, bytes]:
    """These files without their key-shaped strings, which also go from the worktree that the agent reads."""
    copies = {}
    for path in paths:
        file = worktree.path / path
        if file.is_file() and not file.is_symlink():
            content = file.read_bytes()
            copies[path] = mask_bytes(content)
            if copies[path] != content:
                file.write_bytes(copies[path])
                worktree.masked.add(path)
                run.note_masked(path)
    return copies
