"""A snapshot is a git tree id for a folder as it is now: staged, unstaged and untracked work included."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import is_within
from ccbridge.core.records import Record
from ccbridge.core.secrets import Credentials
from ccbridge.repo.git import GITLINK, SYMLINK, Repo, split_paths
from ccbridge.repo.line_ends import committed_with_crlf, stage_unconverted, without_phantoms
from ccbridge.repo.settings_files import is_credential, is_personal, secrets_in, settings_text

# Never anybody's work, even in a project that forgot to ignore them.
GENERATED = [
    "__pycache__/",
    "*.pyc",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    "*.egg-info/",
    ".DS_Store",
]
INSTALLED = ["node_modules/", ".venv/", ".tox/"]
EXCLUDE_FLAGS = [f"--exclude={pattern}" for pattern in [*GENERATED, *INSTALLED]]
MAX_NEW_BYTES = 500_000_000
MAX_NEW_FILES = 100_000
MAX_TURN_BYTES = 100_000_000

CREDENTIAL = "withheld: a credential file"
DENIED = "withheld: your Claude Code settings deny reading it"
ENCRYPTED = "withheld: git stores it encrypted"
OUTWARD_LINK = "withheld: a link that leads out of the repository"


class Skipped(Record):
    path: str
    reason: str
    source: bool = False  # text that someone should have read


class Snapshot(Record):
    tree: str
    head: str | None = None
    withheld: list[Skipped] = []  # absent from prompts and from the agents' worktrees
    left_out: list[Skipped] = []  # changed in the folder, but not in the tree
    submodules: list[str] = []  # checked out, so their files stand in the tree as plain ones
    absent_submodules: list[str] = []
    is_checkout: bool = True  # False for a commit, the index or a pull request
    is_fetched: bool = False  # its history lies in the store alone

    @property
    def credential_files(self) -> list[str]:
        return [each.path for each in [*self.withheld, *self.left_out] if each.reason == CREDENTIAL]


def take_snapshot(repo: Repo, credentials: Credentials, prefix: str = "") -> Snapshot:
    # An empty index would drop files that are tracked although ignored, so work on a copy of the real one.
    with repo.scratch_index(repo.git_dir / "index") as index:
        modes, unmerged = _read_index(repo, index)
        snapshot = Snapshot(tree="", head=repo.resolve("HEAD^{commit}"))
        kept = []
        for path in dict.fromkeys([*changed_paths(repo, repo.root, index), *unmerged]):
            if path not in modes and is_credential(repo.root, path, credentials, prefix):
                snapshot.left_out.append(Skipped(path=path, reason=CREDENTIAL))
            elif problem := cannot_store(repo.root, path):
                snapshot.left_out.append(problem)
            elif modes.get(path) != GITLINK or not (repo.root / path).is_dir():
                kept.append(path)
        for path in _encrypted(repo, index, kept):
            kept.remove(path)
            snapshot.left_out.append(Skipped(path=path, reason=ENCRYPTED))
        _refuse_oversized(repo.root, kept)
        stage(repo, repo.root, index, kept)
        links = [path for path, mode in modes.items() if mode == SYMLINK]
        snapshot.withheld = [
            Skipped(path=path, reason=CREDENTIAL)
            for path in modes
            if is_credential(repo.root, path, credentials, prefix)
            and (prefix + path in credentials or _has_uncommitted_secret(repo, path))
        ]
        snapshot.withheld += [
            Skipped(path=path, reason=OUTWARD_LINK)
            for path in dict.fromkeys([*links, *kept])
            if leads_out(repo.root, path)
        ]
        for path in (path for path, mode in modes.items() if mode == GITLINK and path not in kept):
            _include_submodule(repo, index, path, snapshot, credentials, prefix)
        snapshot.tree = repo.line("write-tree", "--missing-ok", index=index)
    return snapshot


def _has_uncommitted_secret(repo: Repo, path: str) -> bool:
    """Committed settings are source. A token is often added to a committed `.npmrc` without being meant for it."""
    if (committed := repo.read("HEAD", path)) is None:
        return True
    known = secrets_in(path, committed.decode("utf-8-sig", errors="replace"))
    return is_personal(path) and not secrets_in(path, settings_text(repo.root / path)) <= known


def changed_paths(repo: Repo, folder: Path, index: Path, *flags: str) -> list[str]:
    list_files = partial(repo.git, "ls-files", "-z", work_tree=folder, index=index)
    with ThreadPoolExecutor(1) as pool:  # each is a pass over the whole tree
        modified = pool.submit(list_files, "--modified")
        listing = list_files("--others", "--exclude-standard", *EXCLUDE_FLAGS, *flags) + modified.result()
    return without_phantoms(repo, folder, index, list(dict.fromkeys(split_paths(listing))))


def ignored_paths(repo: Repo) -> list[str]:
    """The checkout's ignored files and folders. What lies in such a folder is not listed."""
    flags = ["--others", "--ignored", "--exclude-standard", "--directory", *EXCLUDE_FLAGS]
    return [path.rstrip("/") for path in split_paths(repo.git("ls-files", "-z", *flags, index=repo.git_dir / "index"))]


def stage(repo: Repo, folder: Path, index: Path, paths: list[str]) -> None:
    # Removals first and by force: a file may have become a folder, or a folder a link.
    present = sorted(set(_files_and_links(folder, paths)))
    gone = sorted(set(paths).difference(present))
    raw = committed_with_crlf(repo, folder, index, present)
    repo.update_index(index, gone, "--force-remove", work_tree=folder)
    repo.update_index(index, present, "--add", "--replace", work_tree=folder)
    stage_unconverted(repo, folder, index, list(raw))


def cannot_store(folder: Path, path: str) -> Skipped | None:
    if path.endswith("/"):
        return Skipped(path=path, reason="a separate git repository")
    try:
        mode = (folder / path).lstat().st_mode
        if stat.S_ISREG(mode):
            (folder / path).open("rb").close()
        elif not stat.S_ISLNK(mode) and not stat.S_ISDIR(mode):
            return Skipped(path=path, reason="not a regular file")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return Skipped(path=path, reason=f"cannot be read: {error.strerror}", source=True)
    return None


def leads_out(folder: Path, path: str) -> bool:
    """Also true of an absolute link into the checkout, which from a worktree leads to the user's files."""
    link = folder / path
    if not link.is_symlink():
        return False
    written = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(link)))
    inside = Path(os.path.realpath(link)).is_relative_to(folder)
    return os.path.isabs(written) or Path(written).parts[:1] == ("..",) or not inside


def graft(repo: Repo, index: Path, path: str, tree: str) -> None:
    repo.update_index(index, [path], "--force-remove")
    repo.git("read-tree", f"--prefix={path}/", tree, index=index)


def largest_folder(sizes: Iterable[tuple[str, int]]) -> str:
    """The deepest folder, or file, that holds most of the weight."""
    totals: Counter[str] = Counter()
    for path, size in sizes:
        parts = path.split("/")
        for depth in range(len(parts) + 1):
            totals["/".join(parts[:depth]) + ("/" if 0 < depth < len(parts) else "")] += size
    whole = totals.pop("")
    heavy = [path for path, size in totals.items() if size * 2 > whole]
    return max(heavy, key=len) if heavy else totals.most_common(1)[0][0]


def too_much_for_a_turn(folder: Path, paths: Iterable[str]) -> list[str]:
    """The files to leave out so that the rest fits. None is read: a diff takes several times its size in memory."""
    sizes = {path: (folder / path).lstat().st_size for path in _files_and_links(folder, paths)}
    left_out = [path for path, size in sizes.items() if size > MAX_TURN_BYTES]
    while True:
        for path in left_out:
            sizes.pop(path, None)
        if not (blamed := _over_limit(sizes, MAX_TURN_BYTES)):
            return left_out
        left_out += [path for path in sizes if is_within(path, blamed.rstrip("/"))]


def _over_limit(sizes: dict[str, int], most_bytes: int) -> str | None:
    """If the files are too many or too large, the folder that is most to blame."""
    if len(sizes) > MAX_NEW_FILES:
        return largest_folder((path, 1) for path in sizes)
    return largest_folder(sizes.items()) if sum(sizes.values()) > most_bytes else None


def _read_index(repo: Repo, index: Path) -> tuple[dict[str, str], list[str]]:
    """Each tracked path's mode, and the paths in conflict. Marks that hide an edit from git are cleared."""
    modes, unmerged, marked = {}, [], []
    for row in split_paths(repo.git("ls-files", "-z", "-v", "--stage", index=index)):
        header, _, path = row.partition("\t")
        modes[path] = header[2:8]
        if header[-1] != "0":
            unmerged.append(path)
        elif header[0] != "H" and os.path.lexists(repo.root / path):
            marked.append(path)
    for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
        repo.update_index(index, marked, flag)
    return modes, unmerged


def _encrypted(repo: Repo, index: Path, paths: list[str]) -> list[str]:
    """ccb runs no filter, so an edited file of git-crypt and its kin would be stored, and sent, in the clear."""
    filters = repo.attribute("filter", paths, index=index)
    return [path for path, name in filters.items() if re.search("crypt|secret|sops", name)]


def _files_and_links(folder: Path, paths: Iterable[str]) -> list[str]:
    """Those that git can store: not one that lies behind a link."""

    @cache
    def is_real(parent: str) -> bool:
        return not parent or os.path.realpath(folder / parent) == str(folder / parent)

    files = ((path, folder / path) for path in paths if is_real(path.rpartition("/")[0]))
    return [path for path, file in files if file.is_symlink() or file.is_file()]  # the second follows links


def _refuse_oversized(folder: Path, paths: list[str]) -> None:
    sizes = {path: (folder / path).lstat().st_size for path in paths if os.path.lexists(folder / path)}
    if blamed := _over_limit(sizes, MAX_NEW_BYTES):
        raise UsageError(
            f"The uncommitted work is over the limit of {MAX_NEW_BYTES // 10**6} MB or {MAX_NEW_FILES:,} files, "
            f"mostly in {blamed}. Add that to .gitignore, or move it away."
        )


def _include_submodule(
    repo: Repo, index: Path, path: str, snapshot: Snapshot, credentials: Credentials, prefix: str
) -> None:
    if not (repo.root / path / ".git").exists():
        snapshot.absent_submodules.append(path)
        return
    inner = take_snapshot(Repo(repo.root / path, repo.store), credentials, f"{prefix}{path}/")
    graft(repo, index, path, inner.tree)
    for ours, theirs in ((snapshot.withheld, inner.withheld), (snapshot.left_out, inner.left_out)):
        ours += [each.model_copy(update={"path": f"{path}/{each.path}"}) for each in theirs]
    snapshot.submodules += [path, *(f"{path}/{each}" for each in inner.submodules)]
    snapshot.absent_submodules += [f"{path}/{each}" for each in inner.absent_submodules]
