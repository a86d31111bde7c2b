"""ccb runs the checks itself, each time on a fresh copy of the snapshot that no agent has touched."""

from collections.abc import Sequence
from pathlib import Path

from ccbridge import process
from ccbridge.agents.sandbox import sandboxed
from ccbridge.checks.commands import command_environment, refuse_outside_install, refuse_wrong_tree, setup_advice
from ccbridge.core.decide import CheckResult
from ccbridge.core.errors import UsageError
from ccbridge.core.records import Record
from ccbridge.core.secrets import mask
from ccbridge.core.text import cut, duration, one_line, printable, some
from ccbridge.repo.changes import list_changes
from ccbridge.repo.worktrees import Worktree
from ccbridge.runs.run import Run
from ccbridge.system import join_command, remove_tree

FAILED_OUTPUT_CHARACTERS = 12_000
PASSED_OUTPUT_CHARACTERS = 800
_LOG_BYTES = 8_000_000


class Checked(Record):
    results: list[CheckResult] = []
    rewrote: list[str] = []  # files of the snapshot that setup or a check changed


class Checker:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.worktree = Worktree(run.repo, run.folder.worktrees / "checks", run.spec.base, with_history=True)
        self._unused: str | None = None  # the snapshot that is set up, if no check has run on it yet

    def prove_runnable(self) -> None:
        """Raises UsageError unless the checks can run and would test the right tree. Calls no model."""
        spec = self.run.spec
        if not spec.checks or "baseline" in self.run.journal.results:
            return
        if failed := self._prepare("baseline", spec.base.tree):
            raise UsageError(
                f"The setup command `{failed.command}` fails on the untouched project ({failed.summary}: "
                f"{one_line(failed.output[-600:], 600)}). Correct it, then run again."
            )
        for argv in spec.checks:
            env = self._environment(self.worktree, spec.checks_in)
            refuse_wrong_tree(argv, self.run.repo.root, self.worktree.path / spec.checks_in, env)

    def baseline(self) -> Checked:
        checked = self.check("baseline", self.run.spec.base.tree)
        self.run.state.baseline = checked.results
        for result in checked.results:
            if not result.passed:
                advice = "" if self.run.spec.setup else setup_advice(self.run.repo.root)
                if self.worktree.hidden:
                    advice += f" If it needs {some(self.worktree.hidden)}, list that under `share` in ccb.toml."
                self.run.warn(f"`{result.command}` already failed before any change ({result.summary}).{advice}")
        return checked

    def check(self, step: str, snapshot: str) -> Checked:
        if not self.run.spec.checks:
            return Checked()
        return self.run.step(step, Checked, lambda: self._check(step, snapshot))

    def set_up(self, step: str, worktree: Worktree, snapshot: str) -> CheckResult | None:
        """The setup command that failed, if one did."""
        for number, argv in enumerate(self.run.spec.setup, 1):
            result = self._execute(f"{step}/setup-{number}", argv, worktree, self.run.spec.setup_in, snapshot)
            if not result.passed:
                return result
        return None

    def _prepare(self, step: str, snapshot: str) -> CheckResult | None:
        self.worktree.reset(snapshot)
        remove_tree(self.worktree.folder / "temp")
        failed = self.set_up(step, self.worktree, snapshot)
        self._unused = None if failed else snapshot
        return failed

    def _check(self, step: str, snapshot: str) -> Checked:
        if self._unused != snapshot and (failed := self._prepare(step, snapshot)):
            return Checked(results=[failed])
        self._unused = None
        results = [
            self._execute(f"{step}/check-{number}", argv, self.worktree, self.run.spec.checks_in, snapshot)
            for number, argv in enumerate(self.run.spec.checks, 1)
        ]
        return Checked(results=results, rewrote=self.worktree.modified())

    def objections(self, checked: Checked, baseline: Checked, snapshot: str) -> list[str]:
        """A check that edits the code has passed on another tree than the one that would be delivered."""
        if not checked.rewrote:
            return []
        changes = list_changes(self.run.repo, self.run.spec.base.tree, snapshot, renames=False)
        # Files that the checks regenerate on the untouched project too are not the writer's concern.
        usual = set(baseline.rewrote).difference(change.path for change in changes)
        rewritten = [path for path in checked.rewrote if path not in usual]
        if not rewritten:
            return []
        return [f"running the checks rewrote {some(rewritten)}; deliver files that they leave alone"]

    def _environment(self, worktree: Worktree, folder: str) -> dict[str, str]:
        temp = worktree.folder / "temp"
        temp.mkdir(exist_ok=True)
        return command_environment(self.run.repo.root, worktree.path, folder, temp, self.run.settings.pass_env)

    def _execute(self, step: str, argv: Sequence[str], worktree: Worktree, folder: str, snapshot: str) -> CheckResult:
        run, command, env = self.run, join_command(argv), self._environment(worktree, folder)
        cwd = worktree.path / folder
        cwd.mkdir(parents=True, exist_ok=True)
        try:
            refuse_outside_install(argv, run.repo.root, cwd, env)
        except UsageError as missing:
            if snapshot == run.spec.base.tree:
                raise
            return CheckResult(command=command, snapshot=snapshot, passed=False, summary=str(missing))
        label = command if worktree is self.worktree else f"{command} for the writer"
        log = run.new_attempt(step) / "output.log"
        run.emit("started", f"running {label}", step)
        done = process.supervise(
            sandboxed(argv, worktree.path, Path(env["TMPDIR"]), run.repo.root) if run.settings.sandbox else argv,
            cwd=cwd,
            env=env,
            seconds=run.allow_seconds(run.settings.check_minutes),
            stdout=log,
            max_bytes=_LOG_BYTES,
            group=run.group,
        )
        if done.timed_out:
            run.allow_seconds(0)  # it may be the run's time that ran out
        passed = done.exit_code == 0
        summary = "passed" if passed else "timed out" if done.timed_out else f"exit {done.exit_code}"
        run.emit("finished" if passed else "failed", f"{label}: {summary} in {duration(done.seconds)}", step)
        limit = PASSED_OUTPUT_CHARACTERS if passed else FAILED_OUTPUT_CHARACTERS
        # Paths are made relative, or the writer would look for them in this copy instead of its own.
        output = log.read_text(encoding="utf-8", errors="replace").replace(f"{worktree.path}/", "")
        result = CheckResult(
            command=command,
            snapshot=snapshot,
            passed=passed,
            summary=summary,
            seconds=done.seconds,
            output=cut(mask(printable(output)), limit),
            log=log.relative_to(run.folder.path).as_posix(),
        )
        log.with_name("result.json").write_text(result.model_dump_json(indent=1), encoding="utf-8")
        return result
