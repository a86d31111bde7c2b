"""What a review compares: by default, the branch against its base, plus all uncommitted work."""

import os
import posixpath
from collections.abc import Collection, Sequence
from itertools import accumulate
from pathlib import Path

from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import is_within
from ccbridge.core.records import Record
from ccbridge.core.secrets import Credentials
from ccbridge.repo.bases import UNSHALLOW, commit_named, current_branch, merge_base, nearest_base
from ccbridge.repo.git import GITLINK, SYMLINK, Repo, join_paths, split_paths
from ccbridge.repo.snapshots import (
    CREDENTIAL,
    INSTALLED,
    OUTWARD_LINK,
    Skipped,
    Snapshot,
    graft,
    ignored_paths,
    take_snapshot,
)
from ccbridge.repo.staged import staged_only


class Target(Record):
    old: str  # the tree to compare the snapshot with
    description: str
    key: str  # reviews with the same key share a ledger
    base: str | None = None
    paths: list[str] = []
    arguments: list[str] = []  # as the user chose it

    def covers(self, path: str) -> bool:
        return not self.paths or is_within(path, *self.paths)


def working_target(repo: Repo, base: str | None, credentials: Credentials) -> tuple[Target, Snapshot]:
    snapshot = take_snapshot(repo, credentials)
    if snapshot.head is None:
        if base:
            raise UsageError(f"{repo.root} has no commits, so there is no `{base}` to compare with. Drop --base.")
        empty = _tree_of(repo, None)
        snapshot.left_out += staged_only(repo, snapshot, empty, credentials) if repo.has_git else []
        reason = "there are no commits yet" if repo.has_git else "it is not a git repository"
        return Target(old=empty, description=f"every file in {repo.root} ({reason})", key="all"), snapshot
    branch = current_branch(repo)
    name, start = (base, merge_base(repo, base)) if base else nearest_base(repo, branch, snapshot.head, snapshot.tree)
    description = f"{branch} against {name} ({start[:8]}), plus staged, unstaged and untracked work"
    if start == snapshot.head:
        description = f"staged, unstaged and untracked work against {branch} ({start[:8]})"
    old = _with_submodules(repo, start, snapshot.submodules)
    snapshot.left_out += staged_only(repo, snapshot, old, credentials)
    return Target(old=old, description=description, key=f"branch {branch if branch != 'HEAD' else start}"), snapshot


def commit_target(repo: Repo, revision: str, credentials: Credentials) -> tuple[Target, Snapshot]:
    commit = commit_named(repo, revision)
    parent = repo.resolve(f"{commit}^1")
    if parent is None and b"\nparent " in repo.git("cat-file", "commit", commit).partition(b"\n\n")[0]:
        raise UsageError(f"The parent of {revision} is missing. {UNSHALLOW}")
    snapshot = Snapshot(tree=_tree_of(repo, commit), head=commit)
    for path, version in repo.versions(commit).items():
        if path in credentials:
            snapshot.withheld.append(Skipped(path=path, reason=CREDENTIAL))
        elif version.mode == SYMLINK:
            link = posixpath.join(posixpath.dirname(path), os.fsdecode(repo.read(commit, path) or b""))
            if posixpath.normpath(link).split("/")[0] in ("", ".."):
                snapshot.withheld.append(Skipped(path=path, reason=OUTWARD_LINK))
    old = _tree_of(repo, parent)
    description = f"commit {commit[:8]} against {f'its parent ({parent[:8]})' if parent else 'nothing'}"
    return Target(old=old, description=description, key=f"commit {commit}"), snapshot


def unlisted(repo: Repo, paths: Sequence[str]) -> list[Skipped]:
    """What sits among these files without git ever mentioning it, or ccb taking it: pipes, sockets, installs."""
    known = set(paths)
    innermost = set(filter(None, map(posixpath.dirname, paths)))
    folders = {"", *(f"{above}/" for folder in innermost for above in accumulate(folder.split("/"), posixpath.join))}
    found = {}
    for folder in folders:
        if not os.access(repo.root / folder, os.R_OK | os.X_OK) or not (repo.root / folder).is_dir():
            continue
        with os.scandir(repo.root / folder) as entries:
            for entry in entries:
                path = folder + entry.name
                if path in known or entry.is_file(follow_symlinks=False) or entry.is_symlink():
                    continue
                if not entry.is_dir():
                    found[path] = Skipped(path=path, reason="not a regular file")
                elif f"{entry.name}/" in INSTALLED and f"{path}/" not in folders:
                    found[f"{path}/"] = Skipped(path=f"{path}/", reason="installed dependencies")
                elif not os.access(entry.path, os.R_OK | os.X_OK):
                    found[f"{path}/"] = Skipped(path=f"{path}/", reason="cannot be read", source=True)
    ignored = repo.git("check-ignore", "-z", "--stdin", stdin=join_paths(found), ok=(0, 1)) if found else b""
    return [found[path] for path in sorted(found.keys() - split_paths(ignored))]


def newly_ignored(repo: Repo, old: str, changed: Collection[str]) -> list[Skipped]:
    """Untracked files that the change's own .gitignore hides. They would not be committed, so they block nothing."""
    names = [path for path in changed if path.rpartition("/")[2] == ".gitignore"]
    if not names:
        return []
    before = repo.read_all(old, names)
    rules = {name: before.get(name, b"").decode(errors="replace").splitlines() for name in names}
    asked = join_paths(ignored_paths(repo))
    fields = split_paths(repo.git("check-ignore", "-zv", "--stdin", stdin=asked, ok=(0, 1)))
    return [
        Skipped(path=path, reason=f"ignored by a rule that this change adds to {source}")
        for source, rule, path in zip(fields[::4], fields[2::4], fields[3::4], strict=True)
        if source in rules and rule not in map(str.rstrip, rules[source])
    ]


def paths_inside(repo: Repo, paths: Sequence[Path]) -> list[str]:
    inside = []
    for path in paths:
        if (name := repo.relative(path)) is None:
            raise UsageError(f"{path} is outside {repo.root}. Name paths in the project.")
        inside.append(name)
    return [] if "." in inside else sorted(inside)


def _tree_of(repo: Repo, commit: str | None) -> str:
    """With no commit, the empty tree."""
    return repo.line("rev-parse", f"{commit}^{{tree}}") if commit else repo.line("mktree")


def _with_submodules(repo: Repo, commit: str, submodules: Sequence[str]) -> str:
    """The commit's tree with submodules spelt out as in the snapshot, so that their changes show as diffs."""
    if not submodules:
        return _tree_of(repo, commit)
    with repo.scratch_index(commit) as index:
        for path in submodules:
            row = repo.line("ls-files", "--stage", "--", f":(literal){path}", index=index).split()
            if row[:1] == [GITLINK] and (tree := repo.resolve(f"{row[1]}^{{tree}}")):
                graft(repo, index, path, tree)
        return repo.line("write-tree", index=index)
