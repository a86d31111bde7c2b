"""A copy made ready for commands: the files that `copy` names, the environment, the sandbox and what to mask."""

import glob
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ccbridge.agents import sandbox
from ccbridge.agents.contract import Access, Restrictions, ToolServer
from ccbridge.agents.installed import private_folder
from ccbridge.checks.confinement import outermost, records, scratch_folders, unreadable_paths, writable_folders
from ccbridge.checks.copied import bring
from ccbridge.checks.environment import Environment, command_environment, in_folder
from ccbridge.checks.private_values import private_values
from ccbridge.checks.shell import Shell
from ccbridge.checks.writer_tools import WriterTools, server_command
from ccbridge.config import Settings
from ccbridge.core.patterns import Patterns, is_within, literal
from ccbridge.core.secret_values import DISTINCTIVE_VALUE
from ccbridge.repo.copies import Copy
from ccbridge.repo.git import split_paths
from ccbridge.repo.snapshots import INSTALLED

_TOOL_GRACE_SECONDS = 60
_MOST_HIDDEN = 200  # each is an argument of the agent's CLI


class Workspace:
    def __init__(self, copy: Copy, settings: Settings, copied: Sequence[str] = ()) -> None:
        self.copy, self.settings, self.copied = copy, settings, list(copied)
        self.also_unreadable: list[Path] = []
        self.programs: list[str] = []  # that commands will start, wherever they lie
        self.shown: str | None = None  # the snapshot that the copy holds, if nothing has run in it since
        self.is_empty = False  # of build products

    def show(self, snapshot: str, *, from_nothing: bool = False) -> None:
        if self.shown == snapshot and (self.is_empty or not from_nothing):
            return
        if self.copy.record.copied != self.copied:
            self.copy.record.copied = self.copied
            self.copy.save()
        was_used = self.copy.reset(snapshot, keep_products=not from_nothing)
        self._holds(snapshot)
        self.is_empty = from_nothing or not was_used

    def adopt(self, snapshot: str) -> None:
        """As `show`, when the files are known to be the snapshot's already. It spares two passes over them."""
        self.copy.adopt(snapshot)
        self._holds(snapshot)

    def mark_used(self) -> None:
        self.shown, self.is_empty = None, False

    def _holds(self, snapshot: str) -> None:
        bring(self.copy.repo.root, self.copy.path, self.copied)
        self.shown = snapshot

    def is_copied(self, path: str) -> bool:
        return is_within(path, *self.copied)

    @cached_property
    def environment(self) -> Environment:
        return command_environment(self.copy.repo.root, self.copy.path, self.copy.temp, self.settings.pass_env)

    @cached_property
    def private_values(self) -> dict[str, bool]:
        credentials = self.settings.credentials()
        return private_values(self.copy.repo, self.copy.base, credentials, self.copied)

    @property
    def secrets(self) -> list[str]:
        """The values that no file of the work may gain."""
        return [value for value, is_sure in self.private_values.items() if is_sure and len(value) >= DISTINCTIVE_VALUE]

    def gaining_secrets(self, start: str, snapshot: str, paths: Sequence[str], spared: str) -> list[str]:
        """A command can write a copied file's values into the work, as a recorded test or a bundle does."""
        repo, secrets = self.copy.repo, [value for value in self.secrets if value not in spared]
        return [
            path
            for path, content in repo.read_all(snapshot, paths if secrets else []).items()
            if any(
                secret.encode(errors="replace") in content and not repo.holds_text(start, secret, self.copy.hidden)
                for secret in secrets
            )
        ]

    def shell(self, folder: str = ".", restrictions: Restrictions | None = None) -> Shell:
        """With `restrictions`, it is for a model's own commands, which never run without the sandbox."""
        variables = in_folder(self.environment.variables, self.copy.path, folder)
        launcher = []
        if self.settings.sandbox or restrictions:
            hidden = outermost([*self._unreadable, *(self._denied_by(restrictions) if restrictions else ())])
            launcher = sandbox.launcher(sandbox.filesystem_profile(self._writable, hidden, self._read_only), variables)
        return Shell(str(self.copy.path), folder, variables, launcher, list(self.private_values), sandbox.NOT_STARTED)

    def access(self, restrictions: Restrictions | None = None) -> Access:
        """For an agent's own tools. ccb cannot filter what they return, so they get no copied file and no secret."""
        environment = self.environment
        given = in_folder(environment.variables, self.copy.path, ".")
        variables: dict[str, str | None] = {name: each for name, each in given.items() if os.environ.get(name) != each}
        variables |= {name: None for name in os.environ if name not in given or name in environment.secrets}
        copied = [self.copy.path / path for path in [*self.copied, *self._built_from_copied()]]
        others = self.copy.neighbours() if copied else []
        others += self._denied_by(restrictions) if restrictions else []
        return Access(outermost([*self._unreadable, *copied, *others]), self._writable, self._read_only, variables)

    def has_shell(self, restrictions: Restrictions) -> bool:
        return self.settings.shell and self.settings.sandbox and "*" not in restrictions.commands

    @contextmanager
    def serving(self, access: Access, restrictions: Restrictions, logs: Path) -> Iterator[Access]:
        """The same access with ccb's tools for a writer, which are no way around the user's own rules."""
        tools = WriterTools(
            names=["run"] if self.has_shell(restrictions) else ["delete_file", "move_file"],
            shell=self.shell(restrictions=restrictions),
            seconds=self.settings.check_minutes * 60,
            logs=str(logs),
            forbidden_commands=list(restrictions.commands),
            forbidden_paths=[*restrictions.unreadable, *restrictions.uneditable, *map(literal, self.copied)],
        )
        with tempfile.TemporaryDirectory(dir=private_folder()) as private:
            argv = server_command(tools, Path(private, "job.json"))
            yield replace(access, server=ToolServer(argv, tools.names, tools.seconds + _TOOL_GRACE_SECONDS))

    @property
    def _unreadable(self) -> list[Path]:
        folders = [*self.environment.variables["PATH"].split(os.pathsep), *map(os.path.dirname, self.programs)]
        return [*unreadable_paths(self.copy.repo, self.settings, folders, self.copied), *self.also_unreadable]

    @cached_property
    def _writable(self) -> list[Path]:
        repo, path = self.copy.repo, self.copy.path
        # The sandbox keeps a `.git` read-only unless it is named.
        return [path, path / ".git", self.copy.temp, *scratch_folders(repo), *writable_folders(repo, self.settings)]

    @cached_property
    def _read_only(self) -> list[Path]:
        return [path for path in records(self.copy.repo) if any(map(path.is_relative_to, self._writable))]

    def _built_from_copied(self) -> list[str]:
        """A bundler may have put a copied file's secret in what it built."""
        if not (self.copied and self.secrets):
            return []
        flags = ["-lzIF", "--untracked", "--no-exclude-standard", "-f", "-"]
        places = [f":(exclude,glob)**/{folder}**" for folder in INSTALLED]
        asked = "\n".join(value for value in self.secrets if "\n" not in value).encode(errors="replace")
        found = split_paths(self.copy.git("grep", *flags, "--", *places, stdin=asked, ok=(0, 1)))
        return self.copy.untracked(found[:_MOST_HIDDEN])

    def _denied_by(self, restrictions: Restrictions) -> list[Path]:
        # A search of a whole disk would take too long, so `**` counts only at a pattern's end.
        globs = (pattern.removesuffix("/**") for pattern in restrictions.unreadable_outside)
        denied = [Path(found) for pattern in globs for found in glob.glob(pattern, include_hidden=True)]
        if restrictions.unreadable:
            patterns, files = Patterns(restrictions.unreadable), self.copy.repo.files(self.copy.base.tree)
            for path in (Path(file) for file in files if file in patterns and not self.is_copied(file)):
                folders = [folder for folder in path.parents[:-1] if f"{folder.as_posix()}/\0" in patterns]
                denied += [root / (folders[-1] if folders else path) for root in (self.copy.path, self.copy.repo.root)]
        return list(dict.fromkeys(denied))
