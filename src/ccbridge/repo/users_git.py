"""git as the user runs it, with their identity, hooks and signing. Only a delivery as commits comes here."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ccbridge.core.text import one_line
from ccbridge.repo.git import GitError, Repo, join_lines
from ccbridge.system import process

# Through these, a hook that runs ccb would point git at another index or repository.
_ELSEWHERE = re.compile(
    r"GIT_(?:DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|PREFIX|NAMESPACE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES)"
)
_SECONDS = 3600  # a hook may run a whole suite
_MOST_LOOSE = 100  # objects, as for `git fetch`
_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_POINTER_BYTES = 1024


class UsersGit:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo

    def attempt(
        self, *arguments: str, stdin: bytes = b"", index: Path | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        env = {name: value for name, value in os.environ.items() if not _ELSEWHERE.fullmatch(name)}
        env |= {"GIT_INDEX_FILE": str(index)} if index else {}
        argv = ["git", "-c", "i18n.commitEncoding=UTF-8", *arguments]
        return process.capture_attended(argv, cwd=self.repo.root, env=env, stdin=stdin, seconds=_SECONDS)

    def run(self, *arguments: str, stdin: bytes = b"", index: Path | None = None) -> str:
        done = self.attempt(*arguments, stdin=stdin, index=index)
        if done.returncode:
            raise GitError(f"git {arguments[0]} failed: {one_line(done.stderr.decode(errors='replace'), 600)}")
        return os.fsdecode(done.stdout).strip()

    def setting(self, name: str, kind: str) -> str:
        return self.run("config", f"--type={kind}", "--default=", "--get", name)

    def has_history(self, commit: str) -> bool:
        """Without ccb's store, which may still have what the user has pruned."""
        flags = ["--quiet", "--objects", "--missing=allow-promisor"]
        return self.attempt("rev-list", *flags, commit, "--not", "--all", "--").returncode == 0

    def take_trees(self, trees: Sequence[str], known: str) -> None:
        """Give the repository its own copy of all that these trees have and its tree `known` lacks."""
        repo, flags = self.repo, ["--objects", "--no-object-names", "--missing=allow-any", "--stdin"]
        names = repo.git("rev-list", *flags, stdin=join_lines([*trees, f"^{known}"])).decode().split()
        if not names:
            return
        self._take_lfs(names)
        pack = repo.git("pack-objects", "-q", "--stdout", stdin=join_lines(names))
        self.run(*(["index-pack", "--stdin"] if len(names) > _MOST_LOOSE else ["unpack-objects", "-q"]), stdin=pack)

    def _take_lfs(self, names: Sequence[str]) -> None:
        repo, ours = self.repo, self.repo.store / "lfs"
        if not (ours / "objects").exists():
            return
        theirs = repo.common_dir / (self.setting("lfs.storage", "path") or "lfs")
        small = [name for name, (kind, size) in repo.describe(names).items() if size < _POINTER_BYTES]
        for oid in (found[1].decode() for text in repo.blobs(small).values() if (found := _POINTER.match(text))):
            place = Path("objects", oid[:2], oid[2:4], oid)
            if (ours / place).exists() and not (theirs / place).exists():
                for folder in (theirs / "tmp", (theirs / place).parent):
                    folder.mkdir(parents=True, exist_ok=True)
                # Git LFS trusts whatever has the name, so half a file must never have it.
                shutil.copyfile(ours / place, theirs / "tmp" / oid).replace(theirs / place)
