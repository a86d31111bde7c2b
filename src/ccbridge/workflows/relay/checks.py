"""A run's checks. Those in the writer's warm copy steer the work; only those on a fresh copy can accept it."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

from ccbridge.checks.checker import Checker, Commands
from ccbridge.checks.diagnosis import differences
from ccbridge.checks.refusals import setup_advice
from ccbridge.checks.workspace import Workspace
from ccbridge.core.decide import Checked, CheckResult
from ccbridge.core.errors import UsageError
from ccbridge.core.text import one_line, some
from ccbridge.repo.changes import list_changes
from ccbridge.runs.run import Run
from ccbridge.system.process import Group
from ccbridge.workflows.relay.records import RelaySpec, RelayState
from ccbridge.workflows.shared.proving import Prover, restrictions_on_proofs
from ccbridge.workflows.shared.recording import RunRecorder

_LAST_LINES = 10
_FAILED_BEFORE = "already failed before any change"
_ONLY_HERE = f"If a check {_FAILED_BEFORE} only here"
# A new test may never end on the old code. A probe gets this many times the slowest command so far, and a margin.
_PROBE_FACTOR, _PROBE_MARGIN_SECONDS = 10, 120


class RunChecks:
    def __init__(self, run: Run[RelaySpec, RelayState], warm: Workspace, fresh: Workspace) -> None:
        spec = run.spec
        self.run, self._base = run, spec.base.tree
        self._recorder = RunRecorder(run)
        queue = None if run.settings.parallel_checks else run.check_queue
        commands = Commands(spec.setup, spec.checks, spec.setup_in, spec.checks_in, restrictions_on_proofs(run), queue)
        self._warm = Checker(warm, commands, self._recorder)
        self._fresh = Checker(fresh, commands, self._recorder, " on a fresh copy")
        changes = sum(course.has_new_commands for course in spec.courses)
        self._baseline_step = f"baseline-{changes + 1}" if changes else "baseline"
        given = None if changes else spec.step  # what its parent has measured, with the same commands
        self._given_baseline = given.baseline if given else None
        self._confirmed = {spec.start: given.start_checked} if given and given.start_checked else {}
        self._tried: dict[str, Checked] = {}
        self._probed: dict[str, Checked] = {}
        self._has_misled = False  # the warm copy gave another result than the fresh one
        self._is_measuring = False
        self.baseline = Checked()
        self.failed_setup: CheckResult | None = None  # before the writer's present turn

    @property
    def are_required(self) -> bool:
        return bool(self.run.spec.checks or self._warm.proofs)

    def require_too(self, proofs: list[str]) -> None:
        if proofs != self._warm.proofs:
            self._warm.proofs = self._fresh.proofs = proofs
            self.forget()

    def prover(self, agent: str) -> Prover:
        return Prover(self.run, agent, self._warm.workspace, self._fresh.workspace, self._warm.commands)

    def prove_runnable(self) -> None:
        """Raises UsageError unless the checks can run and would test the right tree. Calls no model."""
        if self.run.has(self._baseline_step) or self._given_baseline:
            return
        self._is_measuring = True
        failed = self._warm.set_up(self._baseline_step, self._base, self.run.group)
        self.run.state.needs_other_setup = failed is not None
        if failed:
            problem = f"The setup command `{failed.command}` fails on the untouched project ({failed.summary})."
            ending = [f"  {one_line(line, 300)}" for line in failed.output.splitlines() if line.strip()][-_LAST_LINES:]
            remedy = "Correct it, then run again."
            if self.run.state.usage or self.run.state.starts > 1:  # otherwise no run is left to resume
                remedy += " A resume keeps this command whatever the settings say, unless you give it --setup."
            remedies = [remedy, *differences(self._warm.workspace, failed.output)]
            printed = ["Setup ended with:", *ending] if ending else []
            raise UsageError("\n".join([*printed, " ".join([problem, *remedies])]))
        self._warm.refuse_wrong_tree()

    @contextmanager
    def measuring_baseline(self) -> Iterator[Future[None]]:
        with self.run.aside(self._take_baseline) as future:
            yield future
        self._recorder.end_stopped()

    def show_base_unless_measuring(self) -> None:
        """For a reader of the warm copy, which `prove_runnable` may have filled already."""
        if not self._is_measuring:
            self._warm.workspace.show(self._base)

    def furnish(self, step: str, snapshot: str) -> None:
        """Make the warm copy ready for the writer's own commands."""
        self._empty_if_misleading(snapshot)
        self._warm.workspace.show(snapshot)
        self.failed_setup = None
        if not self._warm.is_set_up(snapshot):
            if failed := self._warm.set_up(step, snapshot, self.run.group):
                self.failed_setup = failed
                self.run.warn(f"`{failed.command}` failed in the writer's copy ({failed.summary}). See {failed.log}.")
            self._warm.copy.keep_built()
            self._warm.workspace.show(snapshot)
        record = self._warm.copy.record
        record.built = list(dict.fromkeys([*record.built, *self.baseline.built]))

    @contextmanager
    def emptying_fresh_copy(self) -> Iterator[None]:
        """Removing a build can take as long as a review, so it is done while the writer works."""
        fresh = self._fresh.workspace
        is_due = self.are_required and not fresh.is_empty
        with self.run.aside(lambda group: fresh.show(self._base, from_nothing=True) if is_due else None) as job:
            yield
        job.result()

    def is_new(self, snapshot: str) -> bool:
        return snapshot not in self._tried and snapshot not in self._confirmed

    def forget(self) -> None:
        """After the user has stepped in, the same work may fare differently."""
        self._tried.clear()
        self._confirmed.clear()
        self._probed.clear()

    def try_warm(self, step: str, snapshot: str, *, may_run: bool) -> Checked | None:
        if self.run.has(step) or (may_run and self.is_new(snapshot)):
            check = partial(self._warm.check, step, snapshot, self.run.group)
            self._tried[snapshot] = self.run.step(step, Checked, check)
        return self._confirmed.get(snapshot) or self._tried.get(snapshot)

    def probe(self, step: str, tree: str, where: str, *, stops_early: bool = False) -> Checked:
        """The checks on a mix of old and new files, in the warm copy. No tree is measured twice."""

        def measure() -> Checked:
            tried = None if self._has_misled else self._tried.get(tree)
            known = self._confirmed.get(tree) or tried or self._probed.get(tree)
            if known := self.baseline if tree == self._base else known:
                return known
            self._empty_if_misleading(tree)
            measured = [self.baseline, *self._tried.values(), *self._confirmed.values()]
            slowest = max((result.seconds for each in measured for result in each.results), default=0)
            recorder = RunRecorder(self.run, slowest * _PROBE_FACTOR + _PROBE_MARGIN_SECONDS, expects_failure=True)
            checker = Checker(self._warm.workspace, self._warm.commands, recorder, f" {where}")
            return checker.probe(step, tree, self.run.group, stops_early=stops_early)

        self._probed[tree] = self.run.step(step, Checked, measure)
        return self._probed[tree]

    def recall_probes(self, step: str) -> None:
        """Those below a step, which an earlier process may have run."""
        for name, result in list(self.run.journal.results.items()):
            if name.startswith(f"{step}/") and (checked := Checked.model_validate(result)).results:
                self._probed[checked.results[0].snapshot], self._warm.is_stale = checked, True

    def confirmed(self, step: str, snapshot: str) -> Checked | None:
        """The fresh copy's result, if there is one already."""
        return self._confirm(step, snapshot, None) if self.run.has(step) else self._confirmed.get(snapshot)

    @contextmanager
    def confirming(self, step: str, snapshot: str) -> Iterator[Future[Checked]]:
        """Runs the checks on a fresh copy, until the block ends."""
        with self.run.aside(
            lambda group: self.confirmed(step, snapshot) or self._confirm(step, snapshot, group)
        ) as job:
            yield job
        self._recorder.end_stopped()
        tried, confirmed = self._tried.get(snapshot), self._confirmed.get(snapshot)
        if tried and confirmed and tried.passed != confirmed.passed:
            self._has_misled = True
            output = "\n".join(each.output for each in confirmed.results if not each.passed)
            for difference in differences(self._fresh.workspace, output) if output else ():
                self.run.warn(f"If a check fails only on a fresh copy: {difference[0].lower()}{difference[1:]}")

    def objections(self, checked: Checked, snapshot: str) -> list[str]:
        """A command that edits the code has passed on another tree than the one that would be delivered."""
        if not checked.rewrote:
            return []
        changed = {change.path for change in list_changes(self.run.repo, self._base, snapshot, renames=False)}
        unusual = _unusual(checked, self.baseline, changed)
        if not self.baseline.from_nothing and any(p not in changed or p in checked.regenerated for p in unusual):
            # Only a build from nothing shows all that is rewritten on the untouched project too.
            step = f"{self._baseline_step}/fresh"
            cold = partial(self._fresh.check, step, self._base, self.run.group, from_nothing=True)
            unusual = _unusual(checked, self.run.step(step, Checked, cold), changed)
        if usual := [path for path in checked.rewrote if path not in unusual]:
            self.run.warn(
                f"Setup or a check rewrites {some(usual)} each time, and what it made is not in the patch. "
                "Run it after you apply the work."
            )
        stale = [path for path in unusual if path in checked.regenerated]
        rewritten = [path for path in unusual if path not in stale]
        objections = [f"setup regenerates {some(stale)}; run it and deliver what it makes"] if stale else []
        if rewritten:
            objections.append(f"running the checks rewrote {some(rewritten)}; deliver files that they leave alone")
        return objections

    def _empty_if_misleading(self, tree: str) -> None:
        if self._has_misled:
            self._warm.workspace.show(tree, from_nothing=True)
            self._has_misled = self._warm.skips_installers = False

    def _confirm(self, step: str, snapshot: str, group: Group | None) -> Checked:
        self._fresh.copy.record.built = list(self.baseline.built)  # the next run takes this copy for its writer
        check = partial(self._fresh.check, step, snapshot, group, from_nothing=True)
        self._confirmed[snapshot] = self.run.step(step, Checked, check)
        if self._confirmed[snapshot].passed:  # so the copy was not the cause of an earlier failure
            with self.run.lock:
                self.run.state.warnings = [each for each in self.run.state.warnings if not each.startswith(_ONLY_HERE)]
        return self._confirmed[snapshot]

    def _take_baseline(self, group: Group) -> None:
        if self.run.spec.checks or self.run.spec.setup:
            self.baseline = self.run.step(
                self._baseline_step, Checked, lambda: self._given_baseline or self._measure_baseline(group)
            )
            self.run.state.baseline = self.baseline.results

    def _measure_baseline(self, group: Group) -> Checked:
        step, warm, state = self._baseline_step, self._warm, self.run.state
        with self.run.lock:  # of commands that have been replaced
            state.warnings = [warning for warning in state.warnings if _FAILED_BEFORE not in warning]
        checked = warm.run_checks(step, self._base, group) if warm.copy.record.touched else None
        if checked and not checked.passed:  # what an earlier writer or setup left may be the cause
            failed = warm.set_up(step, self._base, group, from_nothing=True)
            checked = Checked(results=[failed]) if failed else None
        checked = checked or warm.run_checks(step, self._base, group, self._warn_of_failure)
        warm.copy.keep_built()
        checked.built = warm.copy.record.built
        if not checked.passed:
            checked.differences = differences(warm.workspace, "\n".join(each.output for each in checked.results))
        return checked

    def _warn_of_failure(self, result: CheckResult) -> None:
        advice = "" if self.run.spec.setup else setup_advice(self.run.repo.root)
        self.run.warn(f"`{result.command}` {_FAILED_BEFORE} ({result.summary}).{advice}")
        for difference in differences(self._warm.workspace, result.output):
            self.run.warn(f"{_ONLY_HERE}: {difference[0].lower()}{difference[1:]}")


def _unusual(checked: Checked, baseline: Checked, changed: set[str]) -> list[str]:
    """What is rewritten on the untouched project too, and by no more, is not the writer's concern."""

    def is_usual(path: str) -> bool:
        if path in checked.regenerated and path in baseline.regenerated:
            is_noise = path not in checked.reworded or (path in baseline.reworded and path not in changed)
            return is_noise and checked.regenerated[path] <= baseline.regenerated[path]
        return path in baseline.rewrote and path not in changed

    return [path for path in checked.rewrote if not is_usual(path)]
