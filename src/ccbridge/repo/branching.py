"""Commits on a branch that nobody has checked out. A ref is only ever created, or moved from where ccb left it."""

import os
from collections.abc import Sequence

from ccbridge.core import patterns
from ccbridge.core.errors import UsageError
from ccbridge.repo.git import Repo
from ccbridge.repo.users_git import UsersGit

_LOCAL = "refs/heads/"
_UNDER_WAY = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")  # while HEAD is detached


def require_git(repo: Repo, flag: str) -> None:
    if not repo.has_git:
        raise UsageError(f"{flag} needs a git repository, and {repo.root} is in none. Drop {flag}, or run `git init`.")


def require_free(repo: Repo, name: str) -> None:
    require_git(repo, "--branch")
    # git would expand `@{-1}` to the name of another branch.
    is_valid = "\0" not in name and repo.line("check-ref-format", "--branch", name, ok=(0, 1, 128)) == name
    if not is_valid or name in ("", "@") or name.startswith("refs/"):
        raise UsageError(f"`{name}` is not a valid name for a branch. Choose another.")
    fold = patterns.fold if UsersGit(repo).setting("core.ignoreCase", "bool") == "true" else str
    for taken in [*_branches(repo), *checked_out(repo)]:
        if fold(taken) == fold(name):
            raise UsageError(f"The branch {taken} exists, and ccb overwrites none. Choose another name.")
        if fold(taken).startswith(f"{fold(name)}/") or fold(name).startswith(f"{fold(taken)}/"):
            raise UsageError(f"git cannot have a branch {name} beside the branch {taken}. Choose another name.")


def require_identity(repo: Repo) -> None:
    if any(UsersGit(repo).attempt("var", f"GIT_{role}_IDENT").returncode for role in ("AUTHOR", "COMMITTER")):
        raise UsageError("git does not know who you are, so it cannot commit. Set `user.name` and `user.email`.")


def tip_of(repo: Repo, name: str) -> str | None:
    return _branches(repo).get(name)


def is_on_a_ref(repo: Repo, commit: str) -> bool:
    return bool(repo.line("for-each-ref", "--count=1", f"--contains={commit}", ok=(0, 128, 129)))


def is_in_head(repo: Repo, commit: str) -> bool:
    return repo.line("merge-base", "HEAD", commit, ok=(0, 1, 128)) == commit


def checked_out(repo: Repo) -> set[str]:
    """In any worktree. That includes a branch with no commits yet, and one that is being rebased or bisected."""
    rows = repo.line("worktree", "list", "--porcelain").split("\n")
    names = [row.removeprefix("branch ") for row in rows if row.startswith("branch ")]
    for folder in [repo.common_dir, *repo.common_dir.glob("worktrees/*")]:
        names += [os.fsdecode((folder / name).read_bytes()).strip() for name in _UNDER_WAY if (folder / name).exists()]
    return {name.removeprefix(_LOCAL) for name in names}


def write_commits(git: UsersGit, parent: str | None, commits: Sequence[tuple[str, str]]) -> str | None:
    """One for each tree and message. Returns the last."""
    # Unlike `git commit`, `commit-tree` does not read this setting.
    signing = ["-S"] if git.setting("commit.gpgSign", "bool") == "true" else []
    for tree, message in commits:
        parent = git.run("commit-tree", *signing, *(["-p", parent] if parent else []), tree, stdin=message.encode())
    return parent


def move_branch(git: UsersGit, name: str, tip: str, expected: str | None, reason: str) -> None:
    """git itself refuses, under its lock, unless the branch is at `expected` or, without that, absent."""
    git.run("update-ref", "--no-deref", "-m", reason, _LOCAL + name, tip, expected or "")


def _branches(repo: Repo) -> dict[str, str]:
    rows = repo.line("for-each-ref", "--format=%(refname) %(objectname)", _LOCAL).split("\n")
    return dict(row.removeprefix(_LOCAL).split(" ") for row in rows if row)
