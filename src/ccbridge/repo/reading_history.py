"""The `.git` of a reading room. It borrows no objects, so git can show only what ccb has examined and put there."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from ccbridge.core.patterns import is_within
from ccbridge.repo.git import join_lines
from ccbridge.repo.history import WITHHELD, History
from ccbridge.repo.keeping import take_objects
from ccbridge.repo.worktrees import Worktree
from ccbridge.system.platform import remove_tree

MOST_COMMITS = 100
_MOST_BYTES = 8_000_000  # of old versions, examined in one run
_MOST_KEPT = 300  # commits; past that, the objects of earlier runs are dropped
_UNEXAMINED = b"ccb left out this old version, because of its size.\n"


class ReadingHistory(History):
    """The latest commits. A version that is private or holds a secret is absent, and a replacement stands for it."""

    def __init__(self, room: Worktree, is_private: Callable[[str], bool], mask: Callable[[bytes], bytes]) -> None:
        """The room's files are masked already."""
        super().__init__(room.repo, room.base, absent=room.hidden)
        self._room, self._is_private, self._mask = room, is_private, mask
        self._objects = room.folder / "objects"
        self._replaced: dict[str, str] = {}

    def furnish(self, rules: str) -> None:
        """Objects stay for later runs, as long as those have the same `rules` about what is private and masked."""
        room, record = self._room, self._objects / "examined.json"
        known: list[str] = []  # commits whose every object is here, or replaced; the latest first
        with suppress(OSError, ValueError, KeyError):
            if len((examined := json.loads(record.read_bytes())[rules])["commits"]) < _MOST_KEPT:
                known, self._replaced = examined["commits"], examined["replaced"]
        if not known:
            remove_tree(self._objects)
        if new := [commit for commit in self._parents if commit not in known]:
            self._take(new, known[:1])
            record.write_text(
                json.dumps({rules: {"commits": new + known, "replaced": self._replaced}}), encoding="utf-8"
            )
        folder = room.path / ".git"
        self.write(folder, room.base.tree, room.index)
        edge = [commit for commit, parents in self._parents.items() if not self._parents.keys() >= set(parents)]
        with (folder / "shallow").open("ab") as shallow:
            shallow.write(join_lines(edge))
        masked = [path for path in room.masked if not is_within(path, *room.base.submodules)]
        self._repo.update_index(folder / "index", masked, "--assume-unchanged")  # they are not the user's edits

    @cached_property
    def _refs(self) -> dict[str, str]:
        refs = {name: target for name, target, *_ in self._listing if target in self._parents}
        return refs | {f"refs/replace/{name}": other for name, other in self._replaced.items()}

    @cached_property
    def _parents(self) -> dict[str, list[str]]:
        rows = self._list("--parents", f"--max-count={MOST_COMMITS}", self._start)
        return {commit: parents.split() for commit, parents in rows.items()}

    def _list(self, *arguments: str) -> dict[str, str]:
        rows = self._repo.line("--no-replace-objects", "rev-list", *arguments, "--").split("\n")
        return dict(row.partition(" ")[::2] for row in rows)

    def _take(self, commits: list[str], known: list[str]) -> None:
        trees = [*(f"{commit}^{{tree}}" for commit in commits), *(f"^{commit}^{{tree}}" for commit in known)]
        # A partial clone lacks old versions, which must not be fetched.
        paths = dict.fromkeys(commits, "") | self._list("--objects", "--missing=allow-any", "--ignore-missing", *trees)
        paths.pop("", None)
        verdicts, unexamined = self._examine(paths)
        verdicts |= dict.fromkeys(unexamined, self._repo.store_object(_UNEXAMINED)) if unexamined else {}
        self._replaced |= {name: other for name, other in verdicts.items() if other}
        # git lists a branch only if its commit is there, so a commit's replacement comes beside it.
        wanted = {other or name for name, other in verdicts.items()}.union(commits)
        lenders = [self._repo.store / "objects", *self._repo.borrowed_objects()]
        (self._objects / "pack").mkdir(parents=True, exist_ok=True)
        take_objects(self._repo, wanted, self._objects, lenders)

    def _examine(self, paths: dict[str, str]) -> tuple[dict[str, str], list[str]]:
        """Each object's replacement, or "" if it needs none; and the old versions that were too much to read."""
        room, files = self._room, self._repo.versions(self._base.tree)
        present = {blob: path for path, (_, blob) in files.items() if blob in paths and not self._is_private(path)}
        verdicts = {name: "" for name in paths if name in present and present[name] not in room.masked}
        wanted, private, unexamined, room_left = [], [], [], _MOST_BYTES
        others = [name for name in paths if name not in verdicts]
        for name, (kind, size) in self._repo.describe(others, unreplaced=True).items():
            if kind == "tree" or not size:
                verdicts[name] = ""
            elif kind == "commit" or name in present:
                wanted.append(name)
            elif self._is_private(paths[name]):
                private.append(name)
            elif size <= room_left:
                wanted.append(name)
                room_left -= size
            else:
                unexamined.append(name)
        verdicts |= dict.fromkeys(private, self._repo.store_object(WITHHELD)) if private else {}
        for name, kind, content in self._repo.objects(wanted, unreplaced=True):
            body = content.find(b"\n\n") if kind == "commit" else 0
            masked = content[:body] + self._mask(content[body:])
            verdicts[name] = "" if masked == content else self._repo.store_object(masked, kind)
        return verdicts, unexamined
