"""Where instruction files are read from. A file that one of them names is read only if it may be sent."""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ccbridge.agents import ADAPTERS, private_paths, unquotable
from ccbridge.checks.confinement import home_credentials
from ccbridge.checks.private_values import REGISTRY_SETTINGS
from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import Patterns, fold, is_within
from ccbridge.repo.git import SYMLINK, Repo, Version
from ccbridge.repo.settings_files import is_credential
from ccbridge.repo.snapshots import CREDENTIAL, DENIED, OUTWARD_LINK
from ccbridge.runs.state import Spec

MOST_BYTES = 100_000
_MOST_LINKS = 20
_MOST_ENTRIES = 2_000


class LeftOut(Exception):
    """With the reason."""


class Sources:
    """The project as `tree` has it, and from the disk only what no tree holds: ignored files, and those outside.

    A path starts at the project's root, or is absolute if it lies outside. `known` has at least the tree's paths.
    """

    def __init__(self, repo: Repo, spec: Spec, tree: str, known: Collection[str], changed: Collection[str]) -> None:
        self.repo, self._spec, self._tree, self.known = repo, spec, tree, {*known, *changed}
        self._credentials = spec.settings.credentials()
        self._withheld = {each.path: each.reason for each in spec.base.withheld if each.reason != OUTWARD_LINK}
        self._left_out = {each.path: each.reason for each in spec.base.left_out}
        self._changed = set(map(fold, changed))
        self._blobs: dict[str, bytes] = {}

    def real(self, path: str) -> str:
        """With each link followed as the tree has it, so that a change cannot redirect one."""
        for _ in range(_MOST_LINKS):
            path = posixpath.normpath(path)
            if path.startswith(("/", "../")) or os.path.isabs(path) or path == "..":
                path = Path(os.path.normpath(self.repo.root / path)).as_posix()
            parts = (self._named(Path(path)) if os.path.isabs(path) else path).split("/")
            for depth in range(1, len(parts) + 1):
                if (link := self._link("/".join(parts[:depth]))) is not None:
                    path = Path("/".join([*parts[: depth - 1], ""]), link, *parts[depth:]).as_posix()
                    break
            else:
                return "/".join(parts)
        return ""

    def is_file(self, real: str) -> bool:
        if version := self._version(real):
            return version.is_file
        return os.path.isfile(self.repo.root / real) and self._is_on_disk(real)

    def markdown_in(self, folder: str, entered: Collection[str] = ()) -> Iterator[str]:
        """At any depth. A link out of the project is listed as it is, to be refused by name."""
        real = self.real(folder)
        if not real or real in entered or len(entered) > _MOST_LINKS:
            return
        if os.path.isabs(real) and not os.path.isabs(folder):
            yield from [folder] if os.path.isdir(real) else []
            return
        paths = self._below_dot_names if "/." in f"/{real}" else self.known
        names = {path[len(real) + 1 :].partition("/")[0] for path in paths if path.startswith(f"{real}/")}
        for name in sorted({*names, *self._names_on_disk(real)} - {""})[:_MOST_ENTRIES]:
            path = f"{folder}/{name}"
            yield from [path] if name.endswith(".md") else self.markdown_in(path, [*entered, real])

    def present(self, folder: str, names: Collection[str]) -> set[str]:
        """Those of the names that may be in the folder, at the cost of one listing."""
        paths = {name: posixpath.join(folder, name) for name in names}
        in_tree = {name for name, path in paths.items() if path in self.known or path in self._dot_folders}
        return in_tree.union(paths.keys() & self._names_on_disk(folder))

    def _names_on_disk(self, folder: str) -> list[str]:
        with suppress(OSError, ValueError):
            return os.listdir(self.repo.root / folder)
        return []

    def fetch(self, reals: Iterable[str]) -> None:
        """So that one git call reads them all."""
        wanted = {version.blob for version in map(self._version, reals) if version}
        self._blobs |= self.repo.blobs(wanted - self._blobs.keys())

    def settings(self, path: str) -> str:
        """A CLI's settings in the project, which are never sent. Empty if there are none to read."""
        with suppress(LeftOut):
            return self.text(real) if self.is_file(real := self.real(path)) else ""
        return ""

    def text(self, real: str) -> str:
        if version := self._version(real):
            self.fetch([real])
            content = self._blobs.get(version.blob)
            if content is None:
                raise LeftOut("git does not have its content")
        else:
            try:
                with (self.repo.root / real).open("rb") as file:
                    content = file.read(MOST_BYTES + 1)
            except OSError as error:
                raise LeftOut(f"cannot be read: {error.strerror}") from error
        if len(content) > MOST_BYTES:
            raise LeftOut(f"over the limit of {MOST_BYTES:,} bytes")
        with suppress(UnicodeDecodeError):
            if b"\0" not in content:
                return content.decode("utf-8-sig").replace("\r\n", "\n")
        raise LeftOut("not UTF-8 text")

    def require_sendable(self, path: str, real: str, reach: Collection[str], *, is_import: bool) -> None:
        """`reach` are patterns for the files outside the project that may be read."""
        is_outside = os.path.isabs(real)
        if is_outside and real.lstrip("/") not in Patterns(reach):
            raise LeftOut("outside what that file may import" if reach else "outside the project")
        if path in self._credentials or real in self._credentials or (is_outside and self._is_private(real)):
            raise LeftOut(CREDENTIAL)
        if reason := self._withheld.get(real) or (not self._version(real) and self._left_out.get(real)):
            raise LeftOut(reason)
        if not (is_outside or self._version(real) or real.lower().endswith(".md")):
            raise LeftOut("git does not track it, and it is not Markdown")
        # Whoever takes part, a file must not be a way around the rules of the CLI that would have loaded it.
        if (is_import or real != path) and any(map(self._is_denied, (path, real))):
            raise LeftOut(DENIED)

    @cached_property
    def _versions(self) -> Mapping[str, Version]:
        return self.repo.versions(self._tree)

    @cached_property
    def _below_dot_names(self) -> list[str]:
        return [path for path in self.known if path[0] == "." or "/." in path]

    @cached_property
    def _dot_folders(self) -> set[str]:
        return {path[:end] for path in self._below_dot_names for end, char in enumerate(path) if char == "/"}

    @cached_property
    def _denied(self) -> tuple[Patterns, Patterns]:
        try:
            rules = unquotable(ADAPTERS, self.repo.root)
        except UsageError as error:
            raise LeftOut("the deny rules in your Claude Code settings cannot be read") from error
        return Patterns(rules.unreadable), Patterns(rules.unreadable_outside)

    def _version(self, path: str) -> Version | None:
        return self._versions.get(path) if path in self.known else None

    def _named(self, file: Path) -> str:
        return (file.relative_to(self.repo.root) if file.is_relative_to(self.repo.root) else file).as_posix()

    def _is_on_disk(self, path: str) -> bool:
        """Whether the disk's file counts: the change did not bring it, and nor did a commit after the tree's."""
        if not (path and os.path.lexists(self.repo.root / path)) or fold(path) in self._changed:
            return False
        if os.path.isabs(path):
            return True
        file = self.repo.root / path
        is_behind_link = os.path.realpath(file.parent) != str(file.parent)  # one that the tree does not have
        return not (is_behind_link or (self.repo.has_git and self.repo.tracks(path)))

    def _link(self, path: str) -> str | None:
        if version := self._version(path):
            self.fetch([path] if version.mode == SYMLINK else [])
            return os.fsdecode(self._blobs.get(version.blob, b"")) if version.mode == SYMLINK else None
        file = self.repo.root / path
        return os.readlink(file) if os.path.islink(file) and self._is_on_disk(path) else None

    def _is_denied(self, path: str) -> bool:
        inside, outside = self._denied
        return (not os.path.isabs(path) and path in inside) or (self.repo.root / path).as_posix().lstrip("/") in outside

    def _is_private(self, real: str) -> bool:
        private = [*home_credentials(self._spec.settings), *(Path.home() / name for name in REGISTRY_SETTINGS)]
        # The CLIs' folders hold the user's instructions too.
        private += [] if real.lower().endswith(".md") else private_paths()
        is_listed = is_within(real, *(Path(os.path.realpath(path)).as_posix() for path in private))
        return is_listed or is_credential(Path("/"), real.lstrip("/"), self._credentials)
