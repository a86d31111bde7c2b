"""The `.git` of a copy: the checkout's branches, remotes and history, with the work committed on a new branch."""

import json
import re
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ccbridge.repo.git import GITLINK, Repo, Version, join_lines, split_paths, write_git_folder
from ccbridge.repo.snapshots import CREDENTIAL, Snapshot

START, WORK = "ccb-start", "ccb-work"

_REFS = ("refs/heads", "refs/tags", "refs/remotes", "refs/notes")
_SETTINGS = r"^(remote\..*\.(url|fetch)|branch\..*\.(remote|merge)|user\.(name|email))$"
WITHHELD = b"ccb withholds this file.\n"
_NO_HISTORY_TIME = 946_684_800  # 2000-01-01


class History:
    def __init__(self, repo: Repo, base: Snapshot, private: Sequence[str] = (), absent: Sequence[str] = ()) -> None:
        """No version of a `private` or withheld file can be read through git. The copy lacks `absent` files too."""
        self._repo, self._base = repo, base
        self._absent = {*absent, *(each.path for each in base.withheld)}
        self._private = [*private, *(each.path for each in base.withheld if each.reason == CREDENTIAL)]
        self._objects = repo.store / "objects"  # what the `.git` borrows
        self._commits: dict[str, str] = {}

    def write(self, folder: Path, tree: str, index: Path) -> None:
        """`index` lists the files of `tree` as they lie in the copy."""
        repo = self._repo
        write_git_folder(folder, repo.object_format, [self._objects], f"ref: refs/heads/{WORK}")
        with (folder / "config").open("ab") as config:
            config.write(self._config.encode(errors="surrogateescape"))
        refs = self._refs | {f"refs/heads/{START}": self._start, f"refs/heads/{WORK}": self._work(tree)}
        packed = "".join(f"{target} {name}\n" for name, target in refs.items() if not target.startswith("ref: "))
        (folder / "packed-refs").write_bytes(packed.encode(errors="surrogateescape"))
        for name, target in refs.items():
            if target.startswith("ref: "):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(f"{target}\n".encode(errors="surrogateescape"))
        for name in ("hooks", "info"):
            (folder / name).mkdir()
        for name in ("shallow", "info/exclude"):
            if (repo.common_dir / name).exists():
                shutil.copyfile(repo.common_dir / name, folder / name)
        shutil.copy2(index, folder / "index")
        repo.set_versions(folder / "index", self._absent_versions)
        repo.update_index(folder / "index", self._absent_versions, "--skip-worktree")  # absent, but not deleted
        repo.set_versions(folder / "index", self._gitlinks)

    @cached_property
    def _head(self) -> tuple[str, str, int]:
        """Its id, tree and time."""
        # If it was pruned, the work goes on the commit that replaced it, so that `main...HEAD` still has a base.
        commit = self._repo.resolve
        head = self._base.head and (commit(f"{self._base.head}^{{commit}}") or commit("HEAD^{commit}"))
        stored = self._repo.line("cat-file", "commit", head, ok=(0, 128)) if head else ""
        time = re.search(r"^committer .* (\d+) [+-]\d+$", stored, re.MULTILINE)
        return (head, stored.split()[1], int(time[1])) if head and time else ("", "", _NO_HISTORY_TIME)

    @cached_property
    def _start(self) -> str:
        head, tree, _ = self._head
        start = self._as_committed(self._base.tree)
        return head if tree == start else self._commit(start, head, "chore: uncommitted work")

    def _work(self, tree: str) -> str:
        if tree == self._base.tree:
            return self._start
        if tree not in self._commits:
            self._commits[tree] = self._commit(self._as_committed(tree), self._start, "chore: work under review")
        return self._commits[tree]

    def _as_committed(self, tree: str) -> str:
        return self._repo.edit_tree(tree, self._gitlinks, missing_ok=True) if self._gitlinks else tree

    @cached_property
    def _gitlinks(self) -> dict[str, Version]:
        """The submodules as committed. A snapshot holds their files, which `git diff main` would list as new."""
        head, paths = self._head[0], self._base.submodules
        rows = split_paths(self._repo.git("ls-tree", "-z", head, "--", *paths)) if head and paths else []
        return {row.partition("\t")[2]: Version(GITLINK, row.split()[2]) for row in rows if row.startswith(GITLINK)}

    def _commit(self, tree: str, parent: str, message: str) -> str:
        # Dated by the user's last commit: the same work gets the same id, and no commit is older than its parent.
        who = f"ccb <ccb@localhost> {self._head[2] + 1} +0000"
        lines = [f"tree {tree}", *([f"parent {parent}"] if parent else []), f"author {who}", f"committer {who}"]
        return self._repo.store_object(join_lines([*lines, "", message]), "commit")

    @cached_property
    def _listing(self) -> list[list[str]]:
        rows = self._repo.line("for-each-ref", "--format=%(refname)\t%(objectname)\t%(symref)\t%(HEAD).", *_REFS)
        return [row.split("\t") for row in rows.split("\n") if row]

    @cached_property
    def _refs(self) -> dict[str, str]:
        refs = {name: f"ref: {symbolic}" if symbolic else target for name, target, symbolic, _ in self._listing}
        if versions := self._credential_versions():
            notice = self._repo.store_object(WITHHELD)
            refs |= {f"refs/replace/{blob}": notice for blob in versions}
        return refs

    def _credential_versions(self) -> set[str]:
        """Every content that a withheld file has had, which `git log -p` would otherwise print."""
        if not (paths := self._private):
            return set()
        asked = "\n".join([self._start, "--", *(f":(literal){path}" for path in paths), ""])
        flags = ["--all", "--full-history", "--format=", "--raw", "--no-abbrev", "--no-renames", "--root", "-m"]
        log = self._repo.git("log", *flags, "--no-show-signature", "--stdin", stdin=asked.encode(errors="replace"))
        blobs = {row.split()[3].decode() for row in log.splitlines() if row.startswith(b":")}
        # An empty credential file shares its id with every other empty file.
        return {blob for blob in blobs if blob.strip("0")} - {self._repo.store_object(b"")}

    @cached_property
    def _absent_versions(self) -> dict[str, Version]:
        return self._repo.versions(self._base.tree, self._absent) if self._absent else {}

    @cached_property
    def _config(self) -> str:
        listing = self._repo.git("config", "--local", "-z", "--get-regexp", _SETTINGS, ok=(0, 1))
        current = next((name.removeprefix("refs/heads/") for name, *_, mark in self._listing if mark == "*."), None)
        lines = []
        for key, _, value in (row.partition("\n") for row in split_paths(listing)):
            section, _, rest = key.partition(".")
            subsection, _, name = rest.rpartition(".")
            if name == "url":
                lines.append(_setting(section, subsection, "pushurl", "ccb-does-not-push:"))
                value = re.sub(r"^(https?://)[^/]*@", r"\1", value)
            if section == "branch" and subsection == current:
                lines.append(_setting(section, WORK, name, value))
            lines.append(_setting(section, subsection, name, value))
        return "".join(lines)


def _setting(section: str, subsection: str, name: str, value: str) -> str:
    quoted = [json.dumps(text, ensure_ascii=False) for text in (subsection, value)]
    return f"[{section}{f' {quoted[0]}' if subsection else ''}]\n{name} = {quoted[1]}\n"
