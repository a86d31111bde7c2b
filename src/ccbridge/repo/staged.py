"""A review reads the working files, and a commit takes the staged ones. What only those hold is named."""

import codecs
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ccbridge.core.errors import UsageError
from ccbridge.core.secrets import Credentials
from ccbridge.core.text import some
from ccbridge.repo.git import GitError, Repo, split_paths
from ccbridge.repo.snapshots import Skipped, Snapshot

_NEXT_STEP = "`git add` it to commit the working file, or review it as it is with --staged"
_LFS_POINTER = b"version https://git-lfs"


def staged_tree(repo: Repo) -> str:
    """The tree that `git commit` would commit."""
    named = repo.root / os.environ.get("GIT_INDEX_FILE", "")
    # A script may keep its index anywhere, but one in another repository's folder is that repository's.
    is_elsewhere = named.is_file() and not (named.parent / "HEAD").exists()
    with repo.scratch_index(named if is_elsewhere else _index_to_commit(repo)) as index:
        try:
            return repo.line("write-tree", "--missing-ok", index=index)
        except GitError:
            rows = split_paths(repo.git("ls-files", "-z", "--unmerged", index=index))
            if not (paths := sorted({row.partition("\t")[2] for row in rows})):
                raise
    raise UsageError(f"git cannot commit while there are conflicts in {some(paths)}. Resolve them, then `git add`.")


def staged_only(repo: Repo, snapshot: Snapshot, old: str, credentials: Credentials) -> list[Skipped]:
    """The files whose staged version makes a change that the review of `snapshot` against `old` will not show."""
    listed = {each.path for each in [*snapshot.withheld, *snapshot.left_out]}
    found = []
    for folder in ["", *snapshot.submodules]:
        inner, prefix = (Repo(repo.root / folder, repo.store), f"{folder}/") if folder else (repo, "")
        versions = {prefix + path: contents for path, *contents in _staged_files(inner, f"{snapshot.tree}:{folder}")}
        paths = [path for path in versions if path not in listed and path not in credentials]
        working, base = repo.read_all(snapshot.tree, paths), repo.read_all(old, paths)
        for path in paths:
            staged, committed = versions[path]
            if skipped := compare(path, staged, working.get(path, b""), committed, base.get(path, b"")):
                found.append(skipped)
    return found


def compare(path: str, staged: bytes, working: bytes, committed: bytes, base: bytes) -> Skipped | None:
    """A staged version that the working file merely builds on is not listed."""
    if staged in (working, committed, base):
        return None
    if staged.startswith(_LFS_POINTER) or (b"\0" in staged and not _is_utf16(staged)):
        return Skipped(path=path, reason=f"its staged version is binary, and is not the working file: {_NEXT_STEP}")
    if _lines(staged) - (_lines(working) | _lines(committed) | _lines(base)):
        reason = f"its staged version adds lines that the working file lacks: {_NEXT_STEP}"
        return Skipped(path=path, reason=reason, source=True)
    if (_lines(working) & _lines(committed)) - _lines(staged):
        reason = f"its staged version removes lines that the working file keeps: {_NEXT_STEP}"
        return Skipped(path=path, reason=reason, source=bool(staged))  # `git rm --cached` commits no text
    if not any(_has_order_of(staged, other) for other in (working, committed)):
        return Skipped(path=path, reason=f"its staged version orders lines otherwise: {_NEXT_STEP}", source=True)
    return None


def _has_order_of(content: bytes, other: bytes) -> bool:
    """By the lines that each holds once."""
    ours, theirs = _lines(content), _lines(other)
    orders = [[line for line in lines if ours[line] == theirs[line] == 1] for lines in (ours, theirs)]
    return orders[0] == orders[1]


def _staged_files(repo: Repo, working: str) -> Iterator[tuple[str, bytes, bytes]]:
    """Each path that is staged otherwise than in HEAD and in the tree `working`, with its content there and in HEAD."""
    with repo.scratch_index(_index_to_commit(repo)) as index:

        def differing(tree: str, *flags: str) -> list[str]:
            return split_paths(repo.git("diff-index", "--cached", "-z", *flags, tree, "--", index=index))

        if not (tree := repo.resolve(working)) or not (paths := set(differing(tree, "--name-only"))):
            return
        head = repo.resolve("HEAD^{tree}") or repo.line("mktree")
        origins, conflicts = {}, []
        fields = iter(differing(head, "--name-status", "--find-renames", "--ita-invisible-in-index"))
        for status in fields:
            origin = next(fields)
            path = next(fields) if status.startswith("R") else origin
            if status == "U":
                conflicts.append(path)
            elif path in paths:
                origins[path] = origin
        if not origins:
            return
        repo.update_index(index, conflicts, "--force-remove")
        staged = repo.read_all(repo.line("write-tree", "--missing-ok", index=index), origins)
    committed = repo.read_all(head, origins.values())
    for path, origin in origins.items():
        yield path, staged.get(path, b""), committed.get(origin, b"")


def _index_to_commit(repo: Repo) -> Path:
    """`git commit -a` and `git commit FILE` commit a temporary index, which they name to their hooks."""
    named = repo.root / os.environ.get("GIT_INDEX_FILE", "")
    return named if named.is_file() and named.parent.samefile(repo.git_dir) else repo.git_dir / "index"


def _is_utf16(content: bytes) -> bool:
    return content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _lines(content: bytes) -> Counter[str]:
    text = content.decode("utf-16", "replace") if _is_utf16(content) else content.decode(errors="surrogateescape")
    return Counter(filter(None, map(str.rstrip, text.splitlines())))
