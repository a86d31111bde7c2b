"""A worktree is a folder outside the repository that holds one snapshot.

Its `.git` is only for the agents and checks that look there. ccb keeps its own index beside the folder
and never reads that `.git`, so nothing done inside a worktree reaches the user's repository or ccb.
Worktrees outlast a run in a pool of numbered folders. A lock beside each folder gives it to one run at a time.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from ccbridge.core.patterns import is_within, literal
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import GitError, Repo, Version, join_paths, split_paths
from ccbridge.repo.keeping import keep
from ccbridge.repo.line_ends import without_phantoms
from ccbridge.repo.snapshots import EXCLUDE_FLAGS, Snapshot, cannot_store, changed_paths, stage, too_much_for_a_turn
from ccbridge.system.platform import remove_tree
from ccbridge.system.spelling import git_name


class Worktree:
    def __init__(self, repo: Repo, folder: Path, base: Snapshot) -> None:
        self.repo, self.folder, self.base = repo, folder, base
        self.path = folder / (repo.root.name or "root")
        if not self.path.exists():  # after the checkout was renamed, work and build products lie under its old name
            self.path = next((found.parent for found in folder.glob("*/.git")), self.path)
        self.index = folder / "ccb.index"
        self._last_reset = folder / "ccb.tree"
        self.hidden = [each.path for each in base.withheld]
        self.masked: set[str] = set()  # files whose keys ccb has blanked here
        self.oversized: list[str] = []  # left out of the last snapshot

    @property
    def not_work(self) -> list[str]:
        """Untracked files and folders that stay out of snapshots although git does not ignore them."""
        return []

    def reset(self, tree: str, *, keep_products: bool = False) -> bool:
        """Make the folder hold this snapshot, writing only files that differ. False if it began from nothing."""
        changed = self._changed_since_reset(tree)
        # git does not rewrite an unchanged file when the attributes that shaped it have changed.
        was_used = changed is not None and not any(path.endswith(".gitattributes") for path in changed)
        if not was_used:
            self.index.unlink(missing_ok=True)
            remove_tree(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.index.with_name("ccb.index.lock").unlink(missing_ok=True)  # left by a killed run
        for submodule in self.base.absent_submodules if was_used else ():
            remove_tree(self.path / submodule)  # git cleans nothing inside one
        shown = self.repo.edit_tree(tree, {}, self.hidden, missing_ok=True) if self.hidden else tree
        if not (was_used and self._rewrite_differing(shown, all_strays_go=not keep_products)):
            self.git("read-tree", "--reset", "-u", shown)
        flags = [*EXCLUDE_FLAGS, *self._excluded()] if keep_products else ["-x"]
        if was_used and b".gitattributes" in self.git("clean", "-ffd", *flags):  # a stray one has shaped those files
            self.index.unlink()
            return self.reset(tree, keep_products=keep_products)
        self.adopt(tree, changed if was_used and keep_products else [])
        return was_used

    def adopt(self, tree: str, changed: Sequence[str] | None = None) -> None:
        """The files are this snapshot's: bring the rest into line."""
        self._drop_bytecode((self._changed_since_reset(tree) or []) if changed is None else changed)
        self._last_reset.write_text(tree, encoding="utf-8")
        remove_tree(self.path / ".git")  # what git shows an agent depends on its job, so a plain worktree has none

    def snapshot(self, named: Sequence[str] = ()) -> str:
        """What the folder holds now. Hidden files count as unchanged. `named` files are work, wherever they lie."""
        self.index.with_name("ccb.index.lock").unlink(missing_ok=True)
        touched = self.touched()
        # Scaffolding tools run `git init`, and git does not look into a repository inside another.
        while nested := [path for path in touched if path.endswith("/")]:
            for path in nested:
                remove_tree(self.path / path / ".git")
            touched = self.touched()
        among_products = [path for path in named if is_within(path, *self.not_work)]
        touched += self.untracked(among_products, "--exclude-standard", folders=True)
        storable = [path for path in touched if path not in self.hidden and not cannot_store(self.path, path)]
        self.oversized = too_much_for_a_turn(self.path, storable)
        stage(self.repo, self.path, self.index, sorted(set(storable).difference(self.oversized)))
        if self.hidden:
            return self._take_from(self.index, self.hidden, self.base.tree)
        return self._kept(self.repo.line("write-tree", index=self.index))

    def touched(self) -> list[str]:
        """Paths that differ from the last reset or snapshot."""
        return changed_paths(self.repo, self.path, self.index, *self._excluded())

    def modified(self) -> dict[str, int]:
        """The snapshot's own files that have been edited or deleted, each with its number of changed lines."""
        listed = split_paths(self.git("ls-files", "-z", "--modified"))
        paths = without_phantoms(self.repo, self.path, self.index, listed)
        rows = split_paths(self.git("diff-files", "-z", "--numstat", "--no-ext-diff", "--no-textconv")) if paths else []
        fields = (row.split("\t", 2) for row in rows)
        lines = {path: int(added) + int(removed) for added, removed, path in fields if added != "-"}
        return {path: lines.get(path, 0) for path in paths}

    def untracked(self, paths: Sequence[str], *flags: str, folders: bool = False) -> list[str]:
        """Those of the paths that are files here and in no snapshot. An agent named them, so any text may come."""
        inside = [path for path in paths if not os.path.isabs(path) and ".." not in Path(path).parts]
        is_there = os.path.exists if folders else os.path.isfile
        literals = [f":(literal){path}" for path in inside if is_there(self.path / path)]
        if not literals:
            return []
        return split_paths(self.git("ls-files", "-z", "--others", *flags, *EXCLUDE_FLAGS, "--", *literals))

    def strays(self, named: Sequence[str] = ()) -> list[str]:
        """Files that no snapshot can hold: ignored `named` ones, oversized ones, and all in an absent submodule."""
        in_submodules = [
            file.relative_to(self.path).as_posix()
            for submodule in self.base.absent_submodules
            for file in (self.path / submodule).rglob("*")
            if not file.is_dir()
        ]
        replaced = [path for path in self.hidden if os.path.lexists(self.path / path)]
        return list(dict.fromkeys([*self.untracked(named), *in_submodules, *replaced, *self.oversized]))

    def undo(self, tree: str, paths: Sequence[str], earlier: str) -> str:
        """The snapshot `tree` with these paths as they were in the snapshot `earlier`."""
        return self._take_from(tree, paths, earlier) if paths else tree

    def with_file(self, tree: str, path: str, content: bytes) -> str:
        return self._kept(self.repo.edit_tree(tree, {path: Version("100644", self.repo.store_object(content))}))

    def from_root(self, path: str) -> str:
        """For a path that an agent named, perhaps as its tools show it."""
        return git_name(self.path, path).removeprefix("./")

    def git(self, *arguments: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        return self.repo.git(*arguments, work_tree=self.path, index=self.index, stdin=stdin, ok=ok)

    def _rewrite_differing(self, tree: str, *, all_strays_go: bool) -> bool:
        """If only plain files differ. `read-tree` takes several times as long on a large tree."""
        compare = partial(self.git, "diff-index", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
        fields = split_paths(compare("--cached", tree, "--") + compare(tree, "--"))  # the index, and the folder
        rows = {path: header[1:].split() for header, path in zip(fields[::2], fields[1::2], strict=True)}
        wanted = {path: Version(mode, blob) for path, (mode, _, blob, *_) in rows.items()}
        files = [path for path, version in wanted.items() if version.is_file]
        # Out of the index, a surplus file is a stray. But a new file could land in its folder, spelt in another case.
        may_leave = all_strays_go and all(row[4] != "D" for row in rows.values())
        surplus = [path for path, row in rows.items() if may_leave and row[4] == "A"]
        # `checkout-index` would go by an edited .gitattributes.
        if wanted.keys() - {*files, *surplus} or any(path.endswith(".gitattributes") for path in wanted):
            return False
        self.repo.set_versions(self.index, wanted)
        if files:
            self.git("checkout-index", "-fuz", "--stdin", stdin=join_paths(files))
        return True

    def _take_from(self, source: Path | str, paths: Sequence[str], earlier: str) -> str:
        return self._kept(self.repo.edit_tree(source, self.repo.versions(earlier, set(paths)), removed=paths))

    def _kept(self, tree: str) -> str:
        keep(self.repo, [tree])
        return tree

    def _excluded(self) -> list[str]:
        return [f"--exclude={literal(path)}" for path in self.not_work]

    def _changed_since_reset(self, tree: str) -> list[str] | None:
        if not (self.index.exists() and self.path.exists()):
            return None
        try:
            last = self._last_reset.read_text(encoding="utf-8")
            return [] if last == tree else [each.path for each in list_changes(self.repo, last, tree, renames=False)]
        except (OSError, GitError):
            return None

    def _drop_bytecode(self, changed: Sequence[str]) -> None:
        """Python would take it for current after an edit of the same size in the same second."""
        for folder in {(self.path / path).parent for path in changed if path.endswith(".py")}:
            if folder.resolve().is_relative_to(self.path):
                remove_tree(folder / "__pycache__")


def lock_if_free(folder: Path, stack: ExitStack) -> bool:
    """Whether no other run has this folder of a pool. If so, it is locked until `stack` closes."""
    try:
        stack.enter_context(FileLock(folder.with_suffix(".lock"), blocking=False, thread_local=False))
    except Timeout:
        return False
    return True


@contextmanager
def claim_reading_room(repo: Repo, base: Snapshot) -> Iterator[Worktree]:
    (pool := repo.home / "worktrees").mkdir(exist_ok=True)
    folders = (pool / f"reading-{number}" for number in count(1))
    with ExitStack() as lock:
        yield Worktree(repo, next(folder for folder in folders if lock_if_free(folder, lock)), base)
