"""Commit one change with the user's `git commit`, and leave their other work, staged or not, as it is.

The commit is made from an index of its own, as by `git commit --only`. The user's index takes the same change
afterwards, so a commit that fails leaves it untouched.
"""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from ccbridge.core.text import cut, printable, some
from ccbridge.repo.apply import DoesNotApply
from ccbridge.repo.changes import list_changes
from ccbridge.repo.commit_trees import replay, tree_of
from ccbridge.repo.git import GitError, Repo, join_paths
from ccbridge.repo.users_git import UsersGit

# `git commit` would conclude these, with their parents or their author.
_UNDER_WAY = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_OUTPUT_CHARACTERS = 4000


class Separated(NamedTuple):
    """The change between two snapshots, apart from all else."""

    old: str
    new: str
    head: str | None
    head_tree: str
    tree: str  # to commit


def separate(repo: Repo, old: str, new: str) -> Separated:
    """Changes nothing. Refuses unless both HEAD and the index can take the change by itself."""
    _require_quiet(repo)
    head = repo.resolve("HEAD^{commit}")
    head_tree = tree_of(repo, head)
    committed, staged = replay(repo, old, new, head_tree), replay(repo, old, new, _index_tree(repo))
    entangled = [*committed.conflicts, *staged.conflicts, *_moved_uncommitted(repo, old, new, head_tree)]
    if entangled:
        raise DoesNotApply(
            f"Nothing was changed. In {some(list(dict.fromkeys(entangled)))}, the run's change cannot be separated "
            "from other work. Commit yours first, or use --branch NAME or a plain `ccb apply`."
        )
    return Separated(old, new, head, head_tree, committed.tree)


def commit(repo: Repo, change: Separated, message: str) -> str:
    """Raises GitError, with what git and its hooks printed, unless there is a new commit."""
    git = UsersGit(repo)
    git.take_trees([change.tree], change.head_tree)
    with tempfile.TemporaryDirectory(dir=repo.store) as folder:
        index, text = Path(folder, "index"), Path(folder, "message")
        text.write_bytes(message.encode())
        if (repo.git_dir / "index").exists():  # for its times, and what a sparse checkout leaves out
            shutil.copy2(repo.git_dir / "index", index)
        git.run("read-tree", "--reset", "-i", change.tree, index=index)
        if repo.resolve("HEAD^{commit}") != change.head:
            raise GitError("HEAD moved just now.")
        done = git.attempt("commit", "-q", "--cleanup=whitespace", "--no-verbose", "-F", str(text), index=index)
    made = repo.resolve("HEAD^{commit}")
    # One that is interrupted in its post-commit hook has failed and committed too.
    if not made or made == change.head or (done.returncode and tree_of(repo, made) != change.tree):
        said = printable((done.stdout + done.stderr).decode(errors="replace")).strip()
        raise GitError(cut(said, _OUTPUT_CHARACTERS) or f"git commit ended with code {done.returncode}.")
    return made


def catch_up_index(repo: Repo, change: Separated, committed: str) -> None:
    """So that it differs from the new commit's tree as it did from the old one's. Doing it twice changes nothing."""
    git, before = UsersGit(repo), _index_tree(repo)
    after = replay(repo, change.head_tree, committed, before)
    if after.conflicts or committed == change.head_tree:
        after = replay(repo, change.old, change.new, before)
    if after.conflicts:
        raise GitError(f"{some(after.conflicts)} was staged meanwhile.")
    git.take_trees([after.tree], committed)
    changes = list_changes(repo, before, after.tree, renames=False)
    removals_first = sorted(changes, key=lambda each: each.status != "deleted")
    rows = [f"{0 if each.status == 'deleted' else each.mode} {each.blobs[1]}\t{each.path}" for each in removals_first]
    if rows:
        git.run("update-index", "-z", "--index-info", stdin=join_paths(rows))
        git.attempt("update-index", "-q", "--refresh")


def _require_quiet(repo: Repo) -> None:
    for name, what in _UNDER_WAY.items():
        if (repo.git_dir / name).exists():
            raise DoesNotApply(f"Nothing was changed, because a {what} is under way. Finish or abort it first.")
    if repo.git("ls-files", "--unmerged", index=repo.git_dir / "index"):
        raise DoesNotApply("Nothing was changed, because the index has conflicts. Resolve them first.")
    if (lock := repo.git_dir / "index.lock").exists():
        raise DoesNotApply(f"Nothing was changed, because another git command holds {lock}. Wait for it to end.")


def _index_tree(repo: Repo) -> str:
    return repo.edit_tree(repo.git_dir / "index", {}, missing_ok=True)


def _moved_uncommitted(repo: Repo, old: str, new: str, head_tree: str) -> list[str]:
    """Files that were never committed and that the run has moved. They would pass for new ones of its own."""
    moves = [each for each in list_changes(repo, old, new) if each.status == "renamed"]
    known = repo.versions(head_tree, {path for each in moves for path in each.paths}) if moves else {}
    return [each.old_path for each in moves if known.keys().isdisjoint(each.paths)]
