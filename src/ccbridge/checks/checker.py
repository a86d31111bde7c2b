"""Runs the user's setup and checks on one snapshot, in one copy."""

import hashlib
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from ccbridge.agents.contract import Restrictions
from ccbridge.checks.protection import DEPENDENCIES
from ccbridge.checks.refusals import refuse_outside_install, refuse_wrong_tree
from ccbridge.checks.shell import Ran, Shell, parse_command
from ccbridge.checks.turn_taking import TurnTaker
from ccbridge.checks.workspace import Workspace
from ccbridge.core.decide import Checked, CheckResult
from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import Patterns
from ccbridge.core.text import cut
from ccbridge.repo.git import split_paths
from ccbridge.system import process
from ccbridge.system.programs import shell_command
from ccbridge.system.spelling import join_command

FAILED_OUTPUT_CHARACTERS = 12_000
PASSED_OUTPUT_CHARACTERS = 800

# These repeat their work each time, and only the dependency files decide what they make. Any other setup command may
# read any file. A wrong guess costs a round at worst, since the fresh copy runs them all.
_INSTALLER = re.compile(
    r"npm (?:ci|install)|(?:pnpm|yarn|bun) install|(?:\S*python[\d.]* -m|uv) venv"
    r"|(?:\S*python[\d.]* -m |uv )?\S*pip3? install(?: \S+)* (?:-e|--editable|-r|--group)"
)
_NUMBER = re.compile(rb"[0-9a-f]{7,}|\d+")


@dataclass(frozen=True)
class Commands:
    setup: Sequence[Sequence[str]]
    checks: Sequence[Sequence[str]]
    setup_in: str = "."
    checks_in: str = "."
    restrictions: Restrictions = field(default_factory=Restrictions)  # on the commands of proofs
    queue: "threading.Lock | None" = None  # shared with those that it takes turns with


class Recorder(Protocol):
    """Keeps the evidence and the time."""

    def begin(self, step: str, label: str) -> tuple[Path, float]:
        """The file for a command's output, and the seconds that it may take."""

    def end(self, step: str, label: str, ran: Ran, result: CheckResult) -> None: ...


P = ParamSpec("P")
T = TypeVar("T")


def _in_one_turn(method: Callable[Concatenate["Checker", P], T]) -> Callable[Concatenate["Checker", P], T]:
    @wraps(method)
    def in_turn(self: "Checker", /, *arguments: P.args, **options: P.kwargs) -> T:
        with self.turns.sequence():
            return method(self, *arguments, **options)

    return in_turn


class Checker:
    def __init__(self, workspace: Workspace, commands: Commands, recorder: Recorder, where: str = "") -> None:
        self.workspace, self.copy, self.commands = workspace, workspace.copy, commands
        self._recorder, self._where = recorder, where
        workspace.programs = [argv[0] for argv in [*commands.setup, *commands.checks]]
        self.proofs: list[str] = []  # commands that a model wrote, which must pass like the checks
        self.turns = TurnTaker(commands.queue)
        self.skips_installers = True
        self._regenerated: list[str] = []
        self._has_set_up = False
        self.is_stale = False  # what setup built is of another tree

    def is_set_up(self, snapshot: str) -> bool:
        if self.is_stale and self.commands.setup:
            return False
        if not self.commands.setup or self._has_set_up:
            return not self.commands.setup or bool(self.copy.record.installed)
        return not self.copy.was_anothers and self.copy.record.installed == self._dependency_digest(snapshot)

    @_in_one_turn
    def set_up(
        self, step: str, snapshot: str, group: process.Group | None, *, from_nothing: bool = False
    ) -> CheckResult | None:
        """The setup command that failed, if one did. What earlier commands left is never the cause."""
        self.workspace.show(snapshot, from_nothing=from_nothing)
        was_used = not self.workspace.is_empty
        failed = self._run_setup(step, snapshot, group)
        return self.set_up(step, snapshot, group, from_nothing=True) if failed and was_used else failed

    @_in_one_turn
    def probe(self, step: str, tree: str, group: process.Group | None, *, stops_early: bool = False) -> Checked:
        """For a tree that may well fail, so a failure does not cost the copy its build products."""
        self.workspace.show(tree)
        if failed := self._run_setup(step, tree, group):
            return Checked(results=[failed])
        checked = Checked(from_nothing=False)
        for number, argv in enumerate(self.commands.checks, 1):
            checked.results.append(self._execute(f"{step}/check-{number}", argv, self.commands.checks_in, tree, group))
            if stops_early and not checked.passed:
                break
        return checked

    @_in_one_turn
    def run_checks(
        self,
        step: str,
        snapshot: str,
        group: process.Group | None,
        on_failure: Callable[[CheckResult], None] = lambda result: None,
    ) -> Checked:
        """After `set_up` has passed."""
        from_nothing, results = not (self.copy.record.warm or self.copy.record.touched), []
        for number, argv in enumerate(self.commands.checks, 1):
            results.append(self._execute(f"{step}/check-{number}", argv, self.commands.checks_in, snapshot, group))
            if not results[-1].passed:
                on_failure(results[-1])
        for number, command in enumerate(self.proofs, 1):
            results.append(self.run_proof(f"{step}/proof-{number}", command, snapshot, group))
        self.copy.record.warm = True
        self.copy.save()
        modified = self.copy.modified() if (differing := self.copy.touched()) else {}
        if not differing:
            self.workspace.adopt(snapshot)
        regenerated = {path: modified[path] for path in self._regenerated if path in modified}
        reworded = [path for path in regenerated if self._is_reworded(snapshot, path)]
        return Checked(
            results=results,
            rewrote=list(modified),
            regenerated=regenerated,
            reworded=reworded,
            from_nothing=from_nothing,
        )

    @_in_one_turn
    def check(self, step: str, snapshot: str, group: process.Group | None, *, from_nothing: bool = False) -> Checked:
        if failed := self.set_up(step, snapshot, group, from_nothing=from_nothing):
            return Checked(results=[failed])
        return self.run_checks(step, snapshot, group)

    @_in_one_turn
    def run_proof(self, step: str, command: str, snapshot: str, group: process.Group | None) -> CheckResult:
        """In the copy as it stands, which holds that snapshot."""
        shell = self.workspace.shell(restrictions=self.commands.restrictions)
        try:
            refuse_wrong_tree(_words_of(command), self.copy.repo.root, shell.cwd, shell.variables)
        except UsageError as refusal:
            return CheckResult(command=command, snapshot=snapshot, passed=False, summary=str(refusal))
        return self._run(step, command, shell_command(command), shell, snapshot, group)

    def refuse_wrong_tree(self) -> None:
        shell = self.workspace.shell(self.commands.checks_in)
        for argv in self.commands.checks:
            refuse_wrong_tree(argv, self.copy.repo.root, shell.cwd, shell.variables)

    def _run_setup(self, step: str, snapshot: str, group: process.Group | None) -> CheckResult | None:
        record, digest = self.copy.record, self._dependency_digest(snapshot) if self.commands.setup else ""
        record.touched |= record.installed not in ("", digest)
        if not self.commands.setup:
            return None
        is_installed = self.skips_installers and record.installed == digest
        was_touched, record.touched, record.installed = record.touched, True, ""  # unless it ends well
        self.copy.save()
        for number, argv in enumerate(self.commands.setup, 1):
            if is_installed and _INSTALLER.match(" ".join(argv)):
                continue
            result = self._execute(f"{step}/setup-{number}", argv, self.commands.setup_in, snapshot, group)
            if not result.passed:
                return result
        record.touched, record.installed = was_touched, digest
        self.copy.save()
        self._regenerated, self._has_set_up, self.is_stale = list(self.copy.modified()), True, False
        return None

    def _is_reworded(self, snapshot: str, path: str) -> bool:
        file = self.copy.path / path
        made = file.read_bytes() if file.is_file() else b""
        return _NUMBER.sub(b"0", made) != _NUMBER.sub(b"0", self.copy.repo.read(snapshot, path) or b"")

    def _dependency_digest(self, snapshot: str) -> str:
        patterns = Patterns([*DEPENDENCIES, "patches", ".python-version", ".nvmrc"])
        rows = split_paths(self.copy.repo.git("ls-tree", "-rz", snapshot))
        files = [row for row in rows if row.partition("\t")[2] in patterns]
        decisive = files, self.commands.setup, self.commands.setup_in, self.workspace.environment.variables["PATH"]
        return hashlib.sha256(repr(decisive).encode(errors="replace")).hexdigest()

    def _execute(
        self, step: str, argv: Sequence[str], folder: str, snapshot: str, group: process.Group | None
    ) -> CheckResult:
        command, shell = join_command(argv), self.workspace.shell(folder)
        try:
            refuse_outside_install(argv, self.copy.repo.root, shell.cwd, shell.variables)
        except UsageError as missing:
            if snapshot == self.copy.base.tree:
                raise
            return CheckResult(command=command, snapshot=snapshot, passed=False, summary=str(missing))
        return self._run(step, command, argv, shell, snapshot, group)

    def _run(
        self, step: str, command: str, argv: Sequence[str], shell: Shell, snapshot: str, group: process.Group | None
    ) -> CheckResult:
        if not _INSTALLER.match(command):
            self.turns.wait(group)
        log, seconds = self._recorder.begin(step, command + self._where)
        self.workspace.mark_used()
        ran = shell.run(argv, seconds, log, group)
        passed = ran.exit_code == 0
        result = CheckResult(
            command=command,
            snapshot=snapshot,
            passed=passed,
            summary=ran.summary,
            seconds=ran.seconds,
            output=cut(ran.output, PASSED_OUTPUT_CHARACTERS if passed else FAILED_OUTPUT_CHARACTERS),
            log=str(log),
        )
        self._recorder.end(step, command + self._where, ran, result)
        return result


def _words_of(command: str) -> list[str]:
    try:
        return parse_command(command)
    except UsageError:  # it uses the shell
        return shell_command(command)
