"""What a review compares: by default, the branch against its base, plus all uncommitted work."""

import os
import posixpath
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import is_within
from ccbridge.core.records import Record
from ccbridge.core.secrets import Credentials, mask
from ccbridge.core.text import one_line
from ccbridge.repo.bases import UNSHALLOW, commit_named, current_branch, merge_base, nearest_base
from ccbridge.repo.git import GITLINK, SYMLINK, Repo, join_paths, split_paths
from ccbridge.repo.settings_files import has_new_secret, is_settings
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
from ccbridge.repo.staged import staged_only, staged_tree

if TYPE_CHECKING:
    from ccbridge.repo.pulls import PullRequest

_MOST_SUBJECTS = 30
_SUBJECT_CHARACTERS = 150


class Target(Record):
    old: str  # the tree to compare the snapshot with
    description: str
    key: str  # reviews with the same key share a ledger
    paths: list[str] = []
    arguments: list[str] = []  # as the user chose it
    base: str | None = None  # the user's --base
    commits: str = ""  # those under review, as a range
    # What the author says that the change is for.
    title: str = ""
    subjects: list[str] = []

    def covers(self, path: str) -> bool:
        return not self.paths or is_within(path, *self.paths)


def working_target(repo: Repo, base: str | None, credentials: Credentials) -> tuple[Target, Snapshot]:
    snapshot = take_snapshot(repo, credentials)
    if snapshot.head is None:
        if base:
            raise _no_commits(repo, base)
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
    key = f"branch {branch if branch != 'HEAD' else start}"
    return Target(old=old, description=description, key=key, commits=_range(start, snapshot.head)), snapshot


def commit_target(repo: Repo, revision: str, credentials: Credentials) -> tuple[Target, Snapshot]:
    commit = commit_named(repo, revision)
    parent = repo.resolve(f"{commit}^1")
    if parent is None and b"\nparent " in repo.git("cat-file", "commit", commit).partition(b"\n\n")[0]:
        raise UsageError(f"The parent of {revision} is missing. {UNSHALLOW}")
    snapshot = _stored_snapshot(repo, _tree_of(repo, commit), commit, credentials)
    old, commits = _tree_of(repo, parent), f"{parent}..{commit}" if parent else commit
    description = f"commit {commit[:8]} against {f'its parent ({parent[:8]})' if parent else 'nothing'}"
    return Target(old=old, description=description, key=f"commit {commit}", commits=commits), snapshot


def staged_target(repo: Repo, base: str | None, credentials: Credentials) -> tuple[Target, Snapshot]:
    if not repo.has_git:
        raise UsageError(f"{repo.root} is not a git repository, so nothing is staged. Drop --staged.")
    head, branch = repo.resolve("HEAD^{commit}"), current_branch(repo)
    if base and not head:
        raise _no_commits(repo, base)
    snapshot = _stored_snapshot(repo, staged_tree(repo), head, credentials, is_committed=False)
    start = merge_base(repo, base) if base else head
    description = f"staged work against {branch} ({head[:8]})" if head else "staged work (there are no commits yet)"
    if start and start != head:
        description = f"{branch} against {base} ({start[:8]}), plus staged work"
    key, commits = f"staged {branch if branch != 'HEAD' else start}", _range(start, head)
    return Target(old=_tree_of(repo, start), description=description, key=key, commits=commits), snapshot


def pull_target(repo: Repo, pull: "PullRequest", credentials: Credentials) -> tuple[Target, Snapshot]:
    snapshot = _stored_snapshot(repo, _tree_of(repo, pull.head), pull.head, credentials)
    snapshot.is_fetched = True
    # The title stays out of the description, which prompts and reports show as ccb's own words.
    description = f"pull request {pull.number} ({pull.head[:8]}) against {pull.base_name} ({pull.start[:8]})"
    target = Target(old=_tree_of(repo, pull.start), description=description, key=f"pr {pull.number}")
    target.commits, target.title = _range(pull.start, pull.head), _headline(pull.title)
    return target, snapshot


def commit_subjects(repo: Repo, target: Target) -> list[str]:
    """Of the latest commits, oldest first. Bodies stay out: an author's assurance weakens a verdict."""
    if not target.commits:
        return []
    # Not %s, which runs on into a body that no blank line sets off.
    flags = ["-z", "--format=%B", "--encoding=UTF-8", "--no-show-signature", "--no-merges", "--topo-order"]
    paths = [f":(literal){path}" for path in target.paths]
    log = repo.git("-c", "log.follow=false", "log", *flags, f"-{_MOST_SUBJECTS + 1}", target.commits, "--", *paths)
    subjects = [_headline(message) for message in log.decode(errors="replace").split("\0")[:-1]]
    more = ["(earlier commits are not listed)"] if len(subjects) > _MOST_SUBJECTS else []
    return [*more, *filter(None, reversed(subjects[:_MOST_SUBJECTS]))]


def unlisted(repo: Repo, paths: Sequence[str]) -> list[Skipped]:
    """What sits among these files without git ever mentioning it, or ccb taking it: pipes, sockets, installs."""
    known = set(paths)
    innermost = {path.rpartition("/")[0] for path in paths} - {""}
    folders = {"", *(f"{above}/" for folder in innermost for above in accumulate(folder.split("/"), "{}/{}".format))}
    found = {}
    for folder in folders:
        for entry in _neither_files_nor_links(f"{repo.root}/{folder}"):
            path = folder + entry.name
            if path in known:
                continue
            if not entry.is_dir():
                found[path] = Skipped(path=path, reason="not a regular file")
            elif f"{entry.name}/" in INSTALLED and f"{path}/" not in folders:
                found[f"{path}/"] = Skipped(path=f"{path}/", reason="installed dependencies")
            elif not os.access(entry.path, os.R_OK | os.X_OK):
                found[f"{path}/"] = Skipped(path=f"{path}/", reason="cannot be read", source=True)
    ignored = repo.git("check-ignore", "-z", "--stdin", stdin=join_paths(found), ok=(0, 1)) if found else b""
    return [found[path] for path in sorted(found.keys() - split_paths(ignored))]


def _neither_files_nor_links(folder: str) -> list[os.DirEntry[str]]:
    """None of a folder that cannot be read: the listing of the one above names it."""
    with suppress(PermissionError, FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        return [entry for entry in entries if not (entry.is_symlink() or entry.is_file())]
    return []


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


def _stored_snapshot(
    repo: Repo, tree: str, head: str | None, credentials: Credentials, *, is_committed: bool = True
) -> Snapshot:
    """Of a tree that is not the folder's, so no file in the folder says what to withhold."""
    versions = repo.versions(tree)
    secret = {path for path in versions if path in credentials}
    if not is_committed:
        asked = [path for path in versions if is_settings(path) and not credentials.is_cleared(path)]
        contents, committed = repo.read_all(tree, asked), repo.read_all(head, asked) if head else {}
        secret |= {path for path, content in contents.items() if has_new_secret(path, content, committed.get(path))}
    links = [path for path, version in versions.items() if version.mode == SYMLINK and path not in secret]
    withheld = [Skipped(path=path, reason=CREDENTIAL) for path in sorted(secret)]
    withheld += [Skipped(path=path, reason=OUTWARD_LINK) for path in _leading_out(repo, tree, links)]
    return Snapshot(tree=tree, head=head, withheld=withheld, is_checkout=False)


def _leading_out(repo: Repo, tree: str, links: Sequence[str]) -> list[str]:
    """As written, or by way of other links. One whose name git cannot be asked about counts too."""
    written = repo.read_all(tree, links)
    followed = repo.objects([f"{tree}:{path}" for path in written], "--follow-symlinks")
    escaping = {name.partition(":")[2] for name, kind, _ in followed if kind == "symlink"}
    ends = {path: posixpath.join(posixpath.dirname(path), os.fsdecode(written.get(path, b"/"))) for path in links}
    return [path for path in links if path in escaping or posixpath.normpath(ends[path]).split("/")[0] in ("", "..")]


def _headline(message: str) -> str:
    """Cut between words, since half of a secret would no longer be recognised and masked."""
    line = one_line(mask(message.strip().partition("\n")[0]), _SUBJECT_CHARACTERS)
    if len(line) < _SUBJECT_CHARACTERS:
        return line
    return re.sub(r"[!-~]*…$", "…", line)


def _range(start: str | None, head: str | None) -> str:
    return "" if start == head else f"{start}..{head}"


def _no_commits(repo: Repo, base: str) -> UsageError:
    return UsageError(f"{repo.root} has no commits, so there is no `{base}` to compare with. Drop --base.")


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
