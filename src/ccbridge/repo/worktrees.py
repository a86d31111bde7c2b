"""A worktree is a folder outside the repository that holds one snapshot.

Its `.git` is only for the agents and checks that look there. ccb keeps its own index beside the folder
and never reads that `.git`, so nothing done inside a worktree reaches the user's repository or ccb.
"""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import GitError, Repo, join_paths, split_paths, write_git_folder
from ccbridge.repo.snapshots import EXCLUDE_FLAGS, Snapshot, cannot_store, changed_paths, stage
from ccbridge.system import remove_tree


def retire(repo: Repo, folders: Path) -> None:
    """Keep a run's worktrees as spares for the next: resetting one is far cheaper than writing and removing it."""
    for folder in folders.glob("*"):
        with suppress(OSError):  # there is a spare already
            folder.rename(_spare(repo, folder))
    remove_tree(folders)


def _spare(repo: Repo, folder: Path) -> Path:
    return repo.home / "worktrees" / f"spare-{folder.name}"


class Worktree:
    def __init__(self, repo: Repo, folder: Path, base: Snapshot, *, with_history: bool = False) -> None:
        self.repo, self.folder, self.base = repo, folder, base
        self.path = folder / (repo.root.name or "root")
        self.index = folder / "ccb.index"
        self._last_reset = folder / "ccb.tree"
        self.hidden = [each.path for each in base.withheld]
        # History would show an agent a hidden file again.
        self._with_history = with_history or not self.hidden
        self.masked: set[str] = set()  # files whose keys ccb has blanked here
        self.built: set[str] = set()  # what `setup` made; it is not the writer's work

    def reset(self, tree: str) -> None:
        """Make the folder hold exactly this snapshot. Only files that differ are written."""
        if not self.folder.exists():
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # there is no spare, or another run was quicker
                _spare(self.repo, self.folder).rename(self.folder)
        if self.index.exists() and self._converts_differently(tree):
            self.index.unlink()
            self.built = set()
        if not self.index.exists():
            remove_tree(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.index.with_name("ccb.index.lock").unlink(missing_ok=True)  # left by a killed run
        was_used = self.index.exists()
        for submodule in self.base.absent_submodules if was_used else ():
            remove_tree(self.path / submodule)  # git cleans nothing inside one
        self.git("read-tree", "--reset", "-u", self._without_hidden(tree))
        self._last_reset.write_text(tree, encoding="utf-8")
        if self.built:
            for path in set(split_paths(self.git("ls-files", "-z", "--others"))) - self.built:
                remove_tree(self.path / path)
        elif was_used:
            self.git("clean", "-ffdxq")
        self.refresh_git_folder()

    def snapshot(self) -> str:
        """What the folder holds now. Hidden files count as unchanged."""
        self.index.with_name("ccb.index.lock").unlink(missing_ok=True)
        touched = self.touched()
        # Scaffolding tools run `git init`, and git does not look into a repository inside another.
        while nested := [path for path in touched if path.endswith("/")]:
            for path in nested:
                remove_tree(self.path / path / ".git")
            touched = self.touched()
        stage(self.repo, self.path, self.index, [p for p in touched if not cannot_store(self.path, p)])
        if not self.hidden:
            return self.repo.line("write-tree", index=self.index)
        with self.repo.scratch_index(self.index) as index:
            self._take_from(self.base.tree, self.hidden, index)
            return self.repo.line("write-tree", index=index)

    def touched(self) -> list[str]:
        """Paths that differ from the last reset or snapshot."""
        return [path for path in changed_paths(self.repo, self.path, self.index) if path not in self.built]

    def modified(self) -> list[str]:
        """The snapshot's own files that have been edited or deleted."""
        return split_paths(self.git("ls-files", "-z", "--modified"))

    def keep_built(self) -> None:
        """Take all that is untracked now for the product of `setup`."""
        self.built = set(split_paths(self.git("ls-files", "-z", "--others")))

    def strays(self) -> list[str]:
        """Files written here that no snapshot can hold: ignored ones, and those in an absent submodule."""
        untracked = split_paths(self.git("ls-files", "-z", "--others", *EXCLUDE_FLAGS))
        in_submodules = [
            file.relative_to(self.path).as_posix()
            for submodule in self.base.absent_submodules
            for file in (self.path / submodule).rglob("*")
            if not file.is_dir()
        ]
        replaced = [path for path in self.hidden if os.path.lexists(self.path / path)]
        return [path for path in [*untracked, *in_submodules, *replaced] if path not in self.built]

    def undo(self, tree: str, paths: Sequence[str]) -> str:
        """The snapshot `tree` with these paths as they were in the base."""
        with self.repo.scratch_index() as index:
            self.repo.git("read-tree", tree, index=index)
            self._take_from(self.base.tree, paths, index)
            return self.repo.line("write-tree", index=index)

    def with_file(self, tree: str, path: str, content: bytes) -> str:
        blob = self.repo.git("hash-object", "-w", "--stdin", "--no-filters", stdin=content).decode().strip()
        with self.repo.scratch_index() as index:
            self.repo.git("read-tree", tree, index=index)
            self.repo.git("update-index", "--add", "--replace", "--cacheinfo", f"100644,{blob},{path}", index=index)
            return self.repo.line("write-tree", index=index)

    def git(self, *arguments: str, ok: tuple[int, ...] = (0,)) -> bytes:
        return self.repo.git(*arguments, work_tree=self.path, index=self.index, ok=ok)

    def _converts_differently(self, tree: str) -> bool:
        """git does not rewrite an unchanged file when the attributes that shaped it have changed."""
        try:
            changes = list_changes(self.repo, self._last_reset.read_text(encoding="utf-8"), tree, renames=False)
        except (OSError, GitError):
            return True
        return any(change.path.endswith(".gitattributes") for change in changes)

    def _take_from(self, tree: str, paths: Sequence[str], index: Path) -> None:
        wanted = set(paths)
        rows = [row for row in split_paths(self.repo.git("ls-tree", "-rz", tree)) if row.partition("\t")[2] in wanted]
        self.repo.git("update-index", "--force-remove", "-z", "--stdin", index=index, stdin=join_paths(paths))
        self.repo.git("update-index", "--replace", "-z", "--index-info", index=index, stdin=join_paths(rows))

    def _without_hidden(self, tree: str) -> str:
        if not self.hidden:
            return tree
        with self.repo.scratch_index() as index:
            self.repo.git("read-tree", tree, index=index)
            self.repo.git("update-index", "--force-remove", "-z", "--stdin", index=index, stdin=join_paths(self.hidden))
            return self.repo.line("write-tree", "--missing-ok", index=index)

    def _has_head(self) -> bool:
        """The user may have rewritten their history since the run began."""
        return bool(self.base.head and self.repo.resolve(f"{self.base.head}^{{commit}}"))

    def refresh_git_folder(self) -> None:
        """HEAD is the base, so `git diff HEAD` there shows the run's change."""
        parent = ["-p", str(self.base.head)] if self._with_history and self._has_head() else []
        head = self.repo.line(
            "commit-tree",
            "--no-gpg-sign",
            *parent,
            "-m",
            "Starting point",
            self._without_hidden(self.base.tree),
        )
        folder = self.path / ".git"
        remove_tree(folder)
        write_git_folder(folder, self.repo.object_format, [self.repo.store / "objects"], head)
        shutil.copy2(self.index, folder / "index")
        if parent:
            # Builds that take their version from `git describe` need the tags.
            tags = self.repo.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
            (folder / "packed-refs").write_bytes(tags)
            if (self.repo.common_dir / "shallow").exists():
                shutil.copy(self.repo.common_dir / "shallow", folder)
