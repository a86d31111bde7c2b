"""What a reviewer is to be shown of a change. Every changed path has a diff, was seen before, or is listed."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ccbridge.checks.protection import is_lock
from ccbridge.core.coverage import SAMPLE_BYTES, Coverage, is_text
from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import Patterns
from ccbridge.core.secrets import mask
from ccbridge.core.text import cut
from ccbridge.repo.changes import Change, FileDiff, blob_sizes, file_diffs, list_changes
from ccbridge.repo.git import GITLINK, Repo
from ccbridge.repo.snapshots import DENIED, Skipped, largest_folder
from ccbridge.runs.state import Spec
from ccbridge.workflows.shared.generated import sift

MAX_DIFF_CHARACTERS = 10_000_000
MAX_CHANGED_BYTES = 200_000_000
_BACKGROUND_CHARACTERS = 60_000
_LONG_EDIT = 2000
_LONG_FILE = 20_000
_MOST_DELETED_BYTES = 1_000_000
_DIGEST = re.compile(r"[0-9a-f]{32,}|(?<=sha\d{3}-)[A-Za-z0-9+/=]{40,}|(?<=h1:)[A-Za-z0-9+/=]{40,}")
_LFS_ID = re.compile(r"^[ +]oid sha256:([0-9a-f]{64})$", re.MULTILINE)


@dataclass
class Reviewable:
    changed: dict[str, str] = field(default_factory=dict)  # each path's version
    diffs: list[FileDiff] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    seen_before: list[str] = field(default_factory=list)  # and the same since
    generated: set[str] = field(default_factory=set)  # listed for that reason
    abridged: set[str] = field(default_factory=set)  # those of them with a diff, which still needs a verdict
    is_follow_up: bool = False  # some diffs start from what an earlier review saw

    def seen(self, judged: Iterable[str]) -> dict[str, str]:
        """`judged` are the paths whose diffs were all in requests that got a valid verdict."""
        return {path: self.changed[path] for path in [*self.seen_before, *judged] if path in self.changed}

    def coverage(self, seen: Mapping[str, str]) -> Coverage:
        unread = {each.path: "unread" for each in self.skipped if each.source}
        excused = {each.path for each in self.skipped} - set(unread) - self.abridged
        return Coverage(self.changed | unread, seen, excused)


def reviewable(
    repo: Repo,
    spec: Spec,
    trees: tuple[str, str],
    earlier_tree: str | None,
    earlier_seen: Mapping[str, str],
    covers: Callable[[str], bool] = lambda path: True,
) -> Reviewable:
    """`trees` are the base and the snapshot. A file that an earlier review saw is shown from that version on."""
    old, new = trees
    whole = _diffs(repo, spec, old, old, new, covers)
    if earlier_tree is None or not whole.diffs:
        return whole
    unseen = {
        path
        for change in list_changes(repo, old, earlier_tree)
        if earlier_seen.get(change.path) != change.version
        for path in change.paths
    }
    since = _diffs(repo, spec, old, earlier_tree, new, covers)
    listed = {each.path for each in whole.skipped} - {diff.change.path for diff in whole.diffs}
    listed |= since.generated - whole.generated  # nothing is left out without being listed
    edits = [d for d in since.diffs if unseen.isdisjoint(d.change.paths) and d.change.path not in listed]
    from_base = {diff.change.path: diff for diff in whole.diffs}
    changed = {path for change in list_changes(repo, old, new) for path in change.paths}  # both ends of a rename
    edits = [_shortest(diff, from_base, changed) for diff in edits]
    edited = {diff.change.path for diff in edits}
    rest = [diff for diff in whole.diffs if diff.change.path not in edited]
    whole.seen_before = [d.change.path for d in rest if earlier_seen.get(d.change.path) == d.change.version]
    whole.diffs = [*edits, *(diff for diff in rest if earlier_seen.get(diff.change.path) != diff.change.version)]
    whole.is_follow_up = bool(earlier_seen)
    return whole


def _shortest(edit: FileDiff, from_base: Mapping[str, FileDiff], changed: Collection[str]) -> FileDiff:
    """An edit that takes back much of what was reviewed is longer than what remains of the change."""
    path, remaining = edit.change.path, from_base.get(edit.change.path)
    if len(edit.text) < _LONG_EDIT or any(each.change.old_path != path for each in (edit, remaining or edit)):
        return edit
    if path not in changed:
        header = edit.text.partition("\n")[0]
        return FileDiff(edit.change, f"{header}\n@@ the change no longer touches this file @@\n")
    if remaining and len(remaining.text) * 2 < len(edit.text):
        note = "\nMuch of what was reviewed here is gone. This is all that the change now does to it.\n"
        return FileDiff(remaining.change, remaining.text.replace("\n", note, 1))
    return edit


def diff_about(repo: Repo, spec: Spec, trees: tuple[str, str], files: Collection[str | None] | None) -> str:
    """For a turn that gives no verdict on the change: as much of the diff of these files, or of all, as is useful."""
    diffs = _diffs(repo, spec, trees[0], *trees, lambda path: files is None or path in files).diffs
    return cut(mask("".join(diff.text for diff in diffs)), _BACKGROUND_CHARACTERS)


def _diffs(repo: Repo, spec: Spec, base: str, old: str, new: str, covers: Callable[[str], bool]) -> Reviewable:
    changes = list_changes(repo, old, new)
    covered = [change for change in changes if any(map(covers, change.paths))]
    sizes = dict(blob_sizes(repo, covered))
    deleted = {change.path for change in covered if change.status == "deleted"}
    _refuse_past(MAX_CHANGED_BYTES, [(path, size) for path, size in sizes.items() if path not in deleted])
    shows_deleted = sum(sizes[path] for path in deleted) <= _MOST_DELETED_BYTES
    found = Reviewable(changed={change.path: change.version for change in covered})
    withheld, denied = {each.path: each for each in spec.base.withheld}, Patterns(spec.denied)
    has_new_attributes = any(change.path.endswith(".gitattributes") for change in changes)
    for diff in file_diffs(repo, old, new, changes, deleted_lines=shows_deleted):
        change, path = diff.change, diff.change.path
        if path not in found.changed:
            continue
        if path in withheld:
            found.skipped.append(withheld[path])
        elif change.old_path in withheld:
            is_edited = change.blobs[0] != change.blobs[1]
            found.skipped.append(Skipped(path=path, reason=withheld[change.old_path].reason, source=is_edited))
        elif any(each in denied for each in change.paths):
            found.skipped.append(Skipped(path=path, reason=DENIED, source=is_text(_start(repo, new, change))))
        elif diff.is_lfs_pointer:
            start = _start_in_lfs(repo, diff)
            is_unread = has_new_attributes if start is None else is_text(start)
            found.skipped.append(Skipped(path=path, reason="stored in Git LFS", source=is_unread))
        elif diff.is_binary:
            _add_binary(repo, new, diff, found)
        else:
            found.diffs.append(_without_digests(diff) if is_lock(path) and len(diff.text) > _LONG_FILE else diff)
            if change.mode == GITLINK and path not in deleted:
                found.skipped.append(Skipped(path=path, reason="a submodule: only its commit id was compared"))
            elif path in deleted and not shows_deleted:
                found.skipped.append(Skipped(path=path, reason="deleted; its old lines were not sent"))
    sifted = sift(repo, base, found.diffs, are_from_base=old == base)
    found.diffs, found.generated = sifted.diffs, {each.path for each in sifted.skipped}
    found.skipped = [*(each for each in found.skipped if each.path not in found.generated), *sifted.skipped]
    found.abridged = found.generated.intersection(diff.change.path for diff in found.diffs)
    _refuse_past(MAX_DIFF_CHARACTERS, [(diff.change.path, len(diff.text)) for diff in found.diffs])
    return found


def _add_binary(repo: Repo, tree: str, diff: FileDiff, found: Reviewable) -> None:
    """git says so too when only the old version was binary, or when an attribute outside the project does."""
    path, content = diff.change.path, repo.read(tree, diff.change.path)
    if content is None or not is_text(content[:SAMPLE_BYTES]):
        found.skipped.append(Skipped(path=path, reason="binary"))
    elif b"\0" in content:
        found.skipped.append(
            Skipped(path=path, reason="holds NUL bytes, as UTF-16 does; save it as UTF-8", source=True)
        )
    else:
        lines = content.decode(errors="replace").removesuffix("\n").split("\n")
        header = f"{diff.text.partition(chr(10))[0]}\n@@ -0,0 +1,{len(lines)} @@ the whole file, as it is now\n"
        found.diffs.append(FileDiff(diff.change, header + "".join(f"+{line}\n" for line in lines)))


def _start(repo: Repo, tree: str, change: Change) -> bytes:
    return (repo.read(tree, change.path) or b"")[:SAMPLE_BYTES]


def _start_in_lfs(repo: Repo, diff: FileDiff) -> bytes | None:
    """None if the content has not been fetched."""
    for name in _LFS_ID.findall(diff.text):
        for folder in (repo.store, repo.common_dir):
            with suppress(OSError), (folder / "lfs/objects" / name[:2] / name[2:4] / name).open("rb") as file:
                return bytes(file.read(SAMPLE_BYTES))
    return None


def _without_digests(diff: FileDiff) -> FileDiff:
    """Names, versions and addresses are what a reviewer can judge in a lock file. Digests are most of its tokens."""
    return FileDiff(diff.change, _DIGEST.sub("…", diff.text))


def _refuse_past(limit: int, sizes: Sequence[tuple[str, int]]) -> None:
    if (total := sum(size for _, size in sizes)) > limit:
        raise UsageError(
            f"The change is {total / 1e6:.0f} MB, over the limit of {limit // 10**6} MB, mostly in "
            f"{largest_folder(sizes)}. Name the paths to review or, if git should not track that, add it to .gitignore."
        )
