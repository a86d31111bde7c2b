"""What differs between two snapshots. Trees are compared with trees, with no diff drivers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ccbridge.core.records import Record
from ccbridge.repo.git import Repo, split_paths

_STATUS = {"A": "added", "D": "deleted", "R": "renamed"}
_IDS = re.compile(r"[0-9a-f]{40,} [0-9a-f]{40,}")
_LFS_POINTER = re.compile(r"\n@@ -\S+ \+1,3 @@\n(?:-.*\n)*[ +]version https://git-lfs\.github\.com/spec/v1\n")


class Change(Record):
    path: str
    status: str
    old_path: str
    mode: str
    blobs: tuple[str, str]  # before and after

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys([self.old_path, self.path]))

    @property
    def version(self) -> str:
        return f"{self.mode} {self.blobs[1]}"


@dataclass(frozen=True)
class FileDiff:
    change: Change
    text: str

    @property
    def is_binary(self) -> bool:
        return "\n@@ " not in self.text and "\nBinary files " in self.text

    @property
    def is_lfs_pointer(self) -> bool:
        return bool(_LFS_POINTER.search(self.text))

    def lines(self, sign: str) -> list[str]:
        hunks = self.text.partition("\n@@ ")[2]
        return [line[1:] for line in hunks.split("\n")[1:] if line.startswith(sign)]


def list_changes(repo: Repo, old: str, new: str, *, renames: bool = True) -> list[Change]:
    compare = _remembered_diff if _IDS.fullmatch(f"{old} {new}") else _diff_tree  # a name such as HEAD may move
    fields = iter(split_paths(compare(repo, old, new, "-z", "--raw", "-M" if renames else "--no-renames")))
    changes = []
    for header in fields:
        old_mode, new_mode, before, after, letter = header[1:].split()
        old_path = next(fields)
        changes.append(
            Change(
                path=next(fields) if letter[0] == "R" else old_path,
                status="retyped" if letter == "T" else _STATUS.get(letter[0], "modified"),
                old_path=old_path,
                mode=old_mode if letter == "D" else new_mode,
                blobs=(before, after),
            )
        )
    return changes


def file_diffs(
    repo: Repo, old: str, new: str, changes: Sequence[Change] | None = None, *, deleted_lines: bool = True
) -> list[FileDiff]:
    """One readable diff for each of `list_changes(repo, old, new)`."""
    patch = _diff_tree(repo, old, new, "-p", "-M", *([] if deleted_lines else ["-D"])).decode(errors="replace")
    texts = iter(re.split(r"^(?=diff --git )", patch, flags=re.MULTILINE)[1:])
    # git prints a file that became a link, or the reverse, as a removal and an addition.
    return [
        FileDiff(change, next(texts) + (next(texts) if change.status == "retyped" else ""))
        for change in (list_changes(repo, old, new) if changes is None else changes)
    ]


def blob_sizes(repo: Repo, changes: Sequence[Change]) -> list[tuple[str, int]]:
    """Each path's size after the change, or before it for one that was deleted, without reading any of them."""
    blobs = [(change.path, change.blobs[change.status != "deleted"]) for change in changes]
    found = repo.describe([blob for _, blob in blobs])
    return [(path, found[blob][1] if blob in found else 0) for path, blob in blobs]


def make_patch(repo: Repo, old: str, new: str) -> bytes:
    return _diff_tree(repo, old, new, "-p", "--binary", "--full-index", "--no-renames")


def _diff_tree(repo: Repo, old: str, new: str, *flags: str) -> bytes:
    # The store stands in as the work tree so that no .gitattributes can declare source "binary".
    return repo.git(
        "diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none", *flags, old, new,
        work_tree=repo.store,
    )  # fmt: skip


_remembered_diff = lru_cache(maxsize=8)(_diff_tree)
