"""Builds all git commands, except those of a delivery as commits (`users_git.py`).

They read the user's repository and never write to it: new objects go to a store in the state folder,
which borrows the repository's own. Nothing that the repository configures is run, except Git LFS.
"""

import io
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ccbridge.core.errors import CcbError, UsageError
from ccbridge.core.text import one_line
from ccbridge.places import make_project_home, project_home, state_home
from ccbridge.system import process
from ccbridge.system.platform import write_durably

GITLINK, SYMLINK = "160000", "120000"

_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH", "GIT_SS")
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
    "core.untrackedCache": "false",
    "core.sparseCheckout": "false",
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "core.quotePath": "false",
    "core.longpaths": "true",
    "index.sparse": "false",
    "submodule.recurse": "false",
    "diff.suppressBlankEmpty": "false",
    "apply.ignoreWhitespace": "no",
    "gc.auto": "0",
    "maintenance.auto": "false",
    # Git LFS has no offline switch. With no server to ask, content that the user has not fetched stays a pointer.
    "lfs.url": f"file://{os.devnull}",
    "lfs.skipDownloadErrors": "true",
    "lfs.transfer.maxRetries": "1",
}
_SECONDS = 900
_OLDEST = [2, 31]
_NETWORK_VARIABLES = ("GIT_CONFIG_", "GIT_PROXY_", "GIT_HTTP_", "GIT_ALLOW_PROTOCOL")
_NO_PROMPTS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_OF_ONE_FOLDER = re.compile(r"include(?:if)?\.|extensions\.|core\.(?:bare|worktree|repositoryformatversion)$")


class GitError(CcbError):
    pass


class Version(NamedTuple):
    mode: str
    blob: str  # empty in a patch that changes only the mode

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


def clean_environment() -> dict[str, str]:
    """Without the variables through which a git hook points its children at another index or repository."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_KEPT_VARIABLES)}
    return {**kept, "GIT_TERMINAL_PROMPT": "0"}


def git_version() -> list[int]:
    return [int(number) for number in re.findall(rb"\d+", process.capture(["git", "version"]).stdout)[:2]]


def split_paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def join_lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))


def write_git_folder(folder: Path, object_format: str, borrowed: Iterable[Path], head: str) -> None:
    """The least that git takes for a repository. `git init` would copy the user's template hooks."""
    for name in ("objects/info", "refs"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    config = "[core]\nrepositoryformatversion = 0\n"
    if object_format != "sha1":
        config = f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {object_format}\n"
    (folder / "config").write_bytes(config.encode())
    (folder / "objects/info/alternates").write_bytes(b"".join(bytes(path) + b"\n" for path in borrowed))
    (folder / "HEAD").write_bytes(f"{head}\n".encode())


def _as_variables(settings: Collection[tuple[str, str]]) -> dict[str, str]:
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def _settings_seen(root: Path, env: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each with the file that it comes from."""
    fields = split_paths(process.capture(["git", "config", "-z", "--list", "--show-origin"], cwd=root, env=env).stdout)
    return list(zip(fields[::2], fields[1::2], strict=True))


class Fetcher(NamedTuple):
    """Fetches objects into the store, and refs into a throw-away repository."""

    remote: str
    root: Path
    env: Mapping[str, str]

    def fetch(self, refspec: str) -> dict[str, str]:
        """The id of each ref fetched so far. One that the remote lacks is absent."""
        flags = ["-q", "--no-tags", "--no-prune", "--no-recurse-submodules", "--refmap=", "--update-shallow"]
        argv = ["git", "fetch", *flags, "--", self.remote, f"+{refspec}"]
        done = process.capture(argv, cwd=self.root, env=self.env, seconds=_SECONDS)
        if done.returncode and b"couldn't find remote ref" not in done.stderr:
            raise GitError(one_line(done.stderr.decode(errors="replace"), 400))
        argv = ["git", "for-each-ref", "--format=%(refname) %(objectname)"]
        words = os.fsdecode(process.capture(argv, cwd=self.root, env=self.env).stdout).split()
        return dict(zip(words[::2], words[1::2], strict=True))


class Repo:
    """The user's checkout, or a plain folder, with ccb's own store beside it."""

    def __init__(self, folder: Path, store: Path | None = None) -> None:
        found = process.capture(
            ["git", "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir",
             "--show-object-format"],
            cwd=folder,
            env={**clean_environment(), "LC_ALL": "C"},
        )  # fmt: skip
        self.has_git = found.returncode == 0
        if not self.has_git and b"not a git repository (or any" not in found.stderr:
            problem = one_line(found.stderr.decode(errors="replace"), 400)
            raise UsageError(f"git cannot use {folder} ({problem}). Run ccb inside a working checkout.")
        told = os.fsdecode(found.stdout).splitlines()
        # A git that lacks an option repeats it. It would also ignore the variables that turn hooks and filters off.
        if (not self.has_git or told[0].startswith("--")) and (version := git_version()) < _OLDEST:
            raise UsageError("git {}.{} is too old: ccb needs {}.{} or later. Update it.".format(*version, *_OLDEST))
        self.root = (Path(told[0]) if self.has_git else folder).resolve()
        self.home = project_home(self.root)
        self.store = store or self.home / "store"
        self.git_dir, self.common_dir = (Path(told[1]), Path(told[2])) if self.has_git else (self.store,) * 2
        # The checkout that a linked worktree came from, or else this one.
        self.main_checkout = self.common_dir.resolve().parent if self.common_dir.name == ".git" else self.root
        self.object_format = told[3] if self.has_git else "sha1"
        self._last_listed = "", b""

    def git(
        self,
        *arguments: str,
        work_tree: Path | None = None,
        index: Path | None = None,
        stdin: bytes = b"",
        ok: tuple[int, ...] = (0,),
    ) -> bytes:
        env = {
            **self._environment,
            "GIT_WORK_TREE": str(work_tree or self.root),
            "GIT_INDEX_FILE": str(index or self.store / "no-index"),
        }
        # Worktrees get line ends as committed: a script that runs in the checkout must run there too.
        options = ["-c", "core.autocrlf=input"] if work_tree and self._converts_line_ends else []
        done = process.capture(
            ["git", *options, *arguments], cwd=work_tree or self.root, env=env, stdin=stdin, seconds=_SECONDS
        )
        if done.returncode not in ok:
            raise GitError(f"git {arguments[0]} failed: {one_line(done.stderr.decode(errors='replace'), 600)}")
        return done.stdout

    def line(self, *arguments: str, index: Path | None = None, ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.git(*arguments, index=index, ok=ok)).strip()

    def resolve(self, revision: str) -> str | None:
        return self.line("rev-parse", "-q", "--verify", "--end-of-options", revision, ok=(0, 1, 128)) or None

    def config(self, pattern: str) -> dict[str, str]:
        listing = self.git("config", "-z", "--get-regexp", pattern, ok=(0, 1))
        return dict(row.partition("\n")[::2] for row in split_paths(listing))

    def tracks(self, path: str) -> bool:
        return bool(self.git("ls-files", "--", f":(literal){path}", index=self.git_dir / "index"))

    def is_untracked(self, path: str) -> bool:
        """False outside git, where nothing shows who wrote a file."""
        return self.has_git and not self.tracks(path)

    def files(self, tree: str) -> list[str]:
        """`tree` is an id. A run asks about the same one many times."""
        if (last := self._last_listed)[0] != tree:
            last = self._last_listed = tree, self.git("ls-tree", "-rz", "--name-only", tree)
        return split_paths(last[1])

    def versions(self, tree: str, wanted: Container[str] | None = None) -> dict[str, Version]:
        """By path: of the `wanted` files in the tree, or else of all."""
        rows = (row.partition("\t") for row in split_paths(self.git("ls-tree", "-rz", tree)))
        return {path: Version(*header.split()[::2]) for header, _, path in rows if wanted is None or path in wanted}

    def exists(self, path: str) -> bool:
        return os.path.lexists(self.root / path)

    def read(self, tree: str, path: str) -> bytes | None:
        return self.read_all(tree, [path]).get(path)

    def read_all(self, tree: str, paths: Iterable[str], *, follow_links: bool = False) -> dict[str, bytes]:
        """The content of those paths that are files in the tree."""
        asked = {f"{tree}:{path}": path for path in paths if not re.search(r"[\n\0]|^\.{0,2}/", path)}
        contents = self.blobs(asked, *(["--follow-symlinks"] if follow_links else []))
        return {asked[name]: content for name, content in contents.items()}

    def blobs(self, names: Collection[str], *flags: str, index: Path | None = None) -> dict[str, bytes]:
        """The content of those that exist."""
        return {name: content for name, kind, content in self.objects(names, *flags, index=index) if kind == "blob"}

    def objects(
        self, names: Collection[str], *flags: str, index: Path | None = None, unreplaced: bool = False
    ) -> Iterator[tuple[str, str, bytes]]:
        """The name, kind and content of those that exist. `unreplaced` disregards `git replace`."""
        answers = io.BytesIO(self._cat(names, "--batch", *flags, index=index, unreplaced=unreplaced))
        for name in names:
            if found := re.fullmatch(rb"(?:[0-9a-f]+ )?(\w+) (\d+)\n", answers.readline()):
                yield name, found[1].decode(), answers.read(int(found[2]) + 1)[:-1]

    def describe(self, ids: Collection[str], *, unreplaced: bool = False) -> dict[str, tuple[str, int]]:
        """The kind and size of those that exist."""
        rows = map(str.split, self._cat(ids, "--batch-check", unreplaced=unreplaced).decode().splitlines())
        return {row[0]: (row[1], int(row[2])) for row in rows if row[-1].isdigit()}

    def present(self, ids: Iterable[str]) -> set[str]:
        return set(self.describe(list(ids)))

    def store_object(self, content: bytes, kind: str = "blob") -> str:
        return self.git("hash-object", "-w", "-t", kind, "--stdin", "--no-filters", stdin=content).decode().strip()

    def attribute(
        self, name: str, paths: Collection[str], work_tree: Path | None = None, index: Path | None = None
    ) -> dict[str, str]:
        """Its value, `set` or `unset`, for the paths that have one."""
        if not paths:
            return {}
        listing = self.git(
            "check-attr", "-z", "--stdin", name, work_tree=work_tree, index=index, stdin=join_paths(paths)
        )
        fields = split_paths(listing)
        return {path: value for path, value in zip(fields[::3], fields[2::3], strict=True) if value != "unspecified"}

    def holds_text(self, tree: str, text: str, apart_from: Iterable[str]) -> bool:
        places = [f":(exclude,literal){path}" for path in apart_from]
        return bool(self.git("grep", "-lF", "-f", "-", tree, "--", *places, stdin=os.fsencode(text), ok=(0, 1)))

    def borrowed_objects(self) -> list[Path]:
        """The object folders of the repository and its submodules."""
        self._prepare_store()
        listed = (self.store / "objects/info/alternates").read_bytes().splitlines()
        return [Path(os.fsdecode(line)).resolve() for line in listed]

    def relative(self, path: Path) -> str | None:
        """The path from the root, or None when it lies outside."""
        real = path.absolute().parent.resolve() / path.name if path.name not in ("", "..") else path.resolve()
        return real.relative_to(self.root).as_posix() if real.is_relative_to(self.root) else None

    @contextmanager
    def scratch_index(self, source: Path | str | None = None) -> Iterator[Path]:
        """It starts as a copy of an index file, as a tree, or empty."""
        self._prepare_store()
        with tempfile.TemporaryDirectory(dir=self.store) as folder:
            index = Path(folder, "index")
            if isinstance(source, str):
                self.git("read-tree", source, index=index)
            elif source and source.exists():
                # The file's time comes along: git needs it to notice an edit made in the same second.
                shutil.copy2(source, index)
            yield index

    @contextmanager
    def fetcher(self, remote: str) -> Iterator[Fetcher]:
        """It has the repository's settings, for addresses and credentials, but not its folder to write in."""
        self._prepare_store()
        with tempfile.TemporaryDirectory(dir=self.store) as folder:
            write_git_folder(Path(folder), self.object_format, [], "ref: refs/heads/main")
            if (self.common_dir / "shallow").exists():
                shutil.copyfile(self.common_dir / "shallow", Path(folder, "shallow"))
            env = {**clean_environment(), "LC_ALL": "C", "GIT_DIR": folder}
            network = {name: value for name, value in os.environ.items() if name.startswith(_NETWORK_VARIABLES)}
            everywhere = _settings_seen(self.root, env)
            here = _settings_seen(self.root, env | network | {"GIT_DIR": str(self.git_dir)})
            rows = (row.partition("\n") for origin, row in here if (origin, row) not in everywhere)
            settings = [(key, value if has else "true") for key, has, value in rows if not _OF_ONE_FOLDER.match(key)]
            # Always a pack: `ccb clean` frees loose objects one by one, which would leave holes in the history.
            settings += [*_SETTINGS.items(), ("fetch.unpackLimit", "1"), ("fetch.writeCommitGraph", "false")]
            settings += [("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", "60")]  # else a dead line is waited on
            env |= network | _NO_PROMPTS | _as_variables(settings)
            yield Fetcher(remote, self.root, env | {"GIT_OBJECT_DIRECTORY": str(self.store / "objects")})

    def update_index(self, index: Path, paths: Collection[str], *flags: str, work_tree: Path | None = None) -> None:
        if paths:
            self.git("update-index", *flags, "-z", "--stdin", work_tree=work_tree, index=index, stdin=join_paths(paths))

    def set_versions(self, index: Path, chosen: Mapping[str, Version]) -> None:
        if rows := [f"{version.mode} {version.blob}\t{path}" for path, version in chosen.items()]:
            self.git("update-index", "--replace", "-z", "--index-info", index=index, stdin=join_paths(rows))

    def edit_tree(
        self, source: Path | str, chosen: Mapping[str, Version], removed: Collection[str] = (), missing_ok: bool = False
    ) -> str:
        """A new tree: that of an index file, or another tree, less the `removed` paths and with the `chosen` ones."""
        with self.scratch_index(source) as index:
            self.update_index(index, removed, "--force-remove")
            self.set_versions(index, chosen)
            return self.line("write-tree", *(["--missing-ok"] if missing_ok else []), index=index)

    def _cat(self, names: Collection[str], *flags: str, unreplaced: bool, index: Path | None = None) -> bytes:
        options = ["--no-replace-objects"] if unreplaced else []
        return self.git(*options, "cat-file", *flags, index=index, stdin=join_lines(names)) if names else b""

    def _prepare_store(self) -> None:
        if state_home().is_relative_to(self.root):
            raise UsageError(
                f"ccb keeps its state in {state_home()}, which is inside {self.root}. "
                "Run ccb in a project's folder, or set CCBRIDGE_HOME to a folder outside it."
            )
        if not (self.store / "HEAD").exists():
            make_project_home(self.root)
            fresh = Path(tempfile.mkdtemp(dir=self.store.parent))
            write_git_folder(fresh, self.object_format, [], "ref: refs/heads/main")
            try:
                fresh.rename(self.store)
            except OSError:  # another run made it first
                shutil.rmtree(fresh)
        alternates = self.store / "objects/info/alternates"
        listed, own = alternates.read_bytes().splitlines(), bytes(self.common_dir / "objects")
        if self.has_git and own not in listed:
            with FileLock(self.store / "alternates.lock"):
                # After a move, git would complain of the old folder in every command.
                present = filter(os.path.isdir, dict.fromkeys([*alternates.read_bytes().splitlines(), own]))
                write_durably(alternates, b"".join(line + b"\n" for line in present))

    @cached_property
    def _environment(self) -> dict[str, str]:
        self._prepare_store()
        env = {**clean_environment(), "LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}
        env |= {"GIT_DIR": str(self.git_dir), "GIT_OBJECT_DIRECTORY": str(self.store / "objects")}
        listing = process.capture(["git", "config", "-z", "--get-regexp", r"^filter\.|^core\.autocrlf$"], env=env)
        chosen = dict(row.partition("\n")[::2] for row in split_paths(listing.stdout))
        # A filter is a command, often a script in the very tree that an agent has just edited.
        settings = _SETTINGS | {key: "" for key in chosen if re.match(r"filter\.(?!lfs\.)", key)}
        if any(key.startswith("filter.lfs.") for key in chosen):
            # Git LFS writes to whichever repository it is shown. From the store it borrows the user's content.
            settings["filter.lfs.process"] = f"GIT_DIR={shlex.quote(str(self.store))} git-lfs filter-process"
            settings["lfs.storage"] = str(self.store / "lfs")
        self._converts_line_ends = chosen.get("core.autocrlf", "false").lower() in ("true", "yes", "on", "1", "")
        return env | _as_variables(settings.items())
