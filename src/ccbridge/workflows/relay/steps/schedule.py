"""Runs each step as soon as those that it needs have landed, and then the last review."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from ccbridge.checks.protection import Protection
from ccbridge.core.decide import Checked, Decision
from ccbridge.core.errors import Cancelled
from ccbridge.core.outcomes import Outcome
from ccbridge.core.replies import PlannedStep, Steps
from ccbridge.core.text import count, some
from ccbridge.runs.journal import children_of
from ccbridge.runs.lifecycle import RUNNING
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.relay.records import RelayState
from ccbridge.workflows.relay.steps.landing import StepMerge, land
from ccbridge.workflows.relay.steps.progress import Step, StepsRun, add_commit, tip_of, write_patch
from ccbridge.workflows.relay.steps.specs import last_review_spec, step_spec
from ccbridge.workflows.shared.children import child_of, work_on

# The run ends as the first of these that any step did. Whichever it is, the reason lists them all.
_ENDINGS = (Outcome.PAUSED, Outcome.FAILED, Outcome.BLOCKED, Outcome.STALLED, Outcome.EXHAUSTED)


class Schedule:
    def __init__(self, run: StepsRun, planned: Steps, protection: Protection) -> None:
        self.run, self.planned = run, planned
        self.steps = [Step(run, number, each) for number, each in enumerate(planned.steps, 1)]
        self.measured: dict[str, Checked] = {}  # the checks' results on the base, and on each tree that has landed
        self.landings = 0
        for step in self.steps:
            step.state.needs_allowing = [path for path in step.planned.protected_files if path in protection]
            if step.state.needs_allowing:
                run.emit("note", f"step {step.number} will need --allow for {some(step.state.needs_allowing)}")
        with run.lock:
            run.state.plan_steps, run.state.last_review, run.state.landed = (
                [each.state for each in self.steps],
                None,
                [],
            )
            self._recall()

    def before_starting(self) -> Decision:
        if self.planned.blocker:
            return Decision(Outcome.BLOCKED, self.planned.blocker)
        return Decision(Outcome.ANSWERED, f"The plan has {count(len(self.steps), 'step')}. None has been started.")

    def work(self, baseline: Checked) -> Decision:
        run = self.run
        for tree, checked in [(run.spec.base.tree, baseline), *self.measured.items()]:
            self._measured(tree, checked, baseline)
        with ThreadPoolExecutor(run.settings.jobs) as pool:
            running: dict[Future[Any], tuple[Step, RunFolder]] = {}
            stopped: list[Step] = []
            while True:
                # While the project's checks fail, every writer would repair that in its own way.
                jobs = run.settings.jobs if baseline.passed or run.state.landed else 1
                busy = [step for step, _ in running.values()]
                for step in self._ready([*busy, *stopped])[: 0 if self._must_halt(stopped) else jobs - len(running)]:
                    child = self._child_of(step)
                    running[pool.submit(work_on, run, child, f"step {step.number}", step.watch)] = step, child
                if not running:
                    break
                ended = min(wait(running, return_when=FIRST_COMPLETED).done, key=lambda each: running[each][0].number)
                step, child = running.pop(ended)
                ended.result()
                if not self._take(step, child, baseline):
                    stopped.append(step)
        return self._ending(stopped) if stopped else self._review_whole()

    def _recall(self) -> None:
        """What has landed, or gone back, in the order in which it did."""
        children = {child.id: child for child in children_of(self.run.folder)}
        while self.run.has(name := f"landing-{self.landings + 1}"):
            landing = StepMerge.model_validate(self.run.journal.results[name])
            self._record(self.steps[landing.number - 1], children.get(landing.run), landing)

    def _ready(self, taken: list[Step]) -> list[Step]:
        """A step that has been sent back goes first: the longer it waits, the more it has to merge with."""
        waiting = [step for step in self.steps if not step.has_landed and step not in taken]
        ready = [step for step in waiting if all(self.steps[each - 1].has_landed for each in step.planned.after)]
        return sorted(ready, key=lambda step: not step.sent_back)

    def _must_halt(self, stopped: list[Step]) -> bool:
        is_cut_off = any(step.state.outcome in (Outcome.PAUSED, Outcome.CANCELLED) for step in stopped)
        return is_cut_off or bool(self.run.state.limit_flag)

    def _child_of(self, step: Step) -> RunFolder:
        name = f"step-{step.number}/run-{len(step.sent_back) + 1}"
        return child_of(self.run, name, step.number, partial(step_spec, self.run, step, self.steps, self.measured))

    def _take(self, step: Step, child: RunFolder, baseline: Checked) -> bool:
        """False if the step has stopped short of acceptance."""
        run, done = self.run, child.state_as(RelayState)
        if done.outcome is not Outcome.ACCEPTED:
            step.show(done, str(done.outcome))
            return False
        step.show(done, RUNNING, "ccb: merging, and checking the result")
        merge = partial(land, run, step.number, child.spec().base.tree, done, tip_of(run))
        landing = run.step(f"landing-{self.landings + 1}", StepMerge, merge)
        self._record(step, child, landing)
        if landing.has_landed:
            self._measured(landing.snapshot, landing.checked, baseline)
            write_patch(run, self.steps)
        news = "is accepted" if landing.has_landed else f"goes back to its writer: {landing.problem}"
        run.emit("note", f"step {step.number} {news}")
        return True

    def _record(self, step: Step, child: RunFolder | None, landing: StepMerge) -> None:
        """The child may have been discarded since. Its work is in the landing."""
        self.landings += 1
        if child:
            step.notes = [note for note in child.spec().notes if note not in self.run.spec.notes]
            step.show(child.state_as(RelayState), Outcome.ACCEPTED if landing.has_landed else RUNNING, landing.problem)
        if landing.has_landed:
            step.state.outcome, self.measured[landing.snapshot] = Outcome.ACCEPTED, landing.checked
            add_commit(self.run, landing.snapshot, step.commit_message)
        else:
            step.sent_back.append(landing)

    def _measured(self, tree: str, checked: Checked, baseline: Checked) -> None:
        """What the commands build and rewrite is known from the base. Results of other commands are of no use."""
        if [result.command for result in checked.results] == self.run.spec.required_checks:
            self.measured[tree] = baseline.model_copy(update={"results": checked.results})
        else:
            self.measured.pop(tree, None)

    def _review_whole(self) -> Decision:
        run, state = self.run, self.run.state
        last = Step(
            run, len(self.steps) + 1, PlannedStep(title="the last review", instruction="", criteria=[], after=[])
        )
        state.last_review = last.state
        prepare = partial(last_review_spec, run, self.planned.criteria, self.steps, self.measured)
        child = child_of(run, "last-review/run", last.number, prepare)
        work_on(run, child, "last review", last.watch)
        done = child.state_as(RelayState)
        last.show(done, str(done.outcome))
        state.findings, state.criteria, state.trend, state.unsure = (
            done.findings,
            done.criteria,
            done.trend,
            done.unsure,
        )
        state.checks, state.skipped, last.state.open_findings = done.checks, done.skipped, []
        if done.outcome is not Outcome.ACCEPTED:
            return self._ending([last])
        assert done.snapshot
        add_commit(run, done.snapshot, done.commit_message or "Fix what the last review found")
        self._sum_up([*self.steps, last])
        state.rounds = sum(len(step.state.played) for step in [*self.steps, last])
        return Decision(done.outcome, done.reason)

    def _ending(self, stopped: list[Step]) -> Decision:
        state, stopped = self.run.state, sorted(stopped, key=lambda step: step.number)
        children = [step.runs[step.state.run or ""] for step in stopped]
        self._sum_up([*self.steps, *(step for step in stopped if step not in self.steps)])
        outcomes = [child.outcome for child in children]
        if Outcome.CANCELLED in outcomes:
            raise Cancelled
        state.resets_at = max((child.resets_at for child in children if child.resets_at), default=None)
        state.rounds = max(child.rounds for child in children)  # what `resume --rounds` must exceed
        needed = [path for _, step in state.tree for path in step.needs_allowing]
        state.needs_allowing = list(dict.fromkeys(needed))
        names = [
            f"Step {step.number} ({step.planned.title})" if step in self.steps else "The last review"
            for step in stopped
        ]
        reasons = [f"{name}, {each.outcome}: {each.reason}" for name, each in zip(names, children, strict=True)]
        outcome = Outcome.EXHAUSTED if state.limit_flag else next(each for each in _ENDINGS if each in outcomes)
        return Decision(outcome, "\n".join(reasons))

    def _sum_up(self, steps: list[Step]) -> None:
        write_patch(self.run, steps)
        for step in steps:
            for warning in (each for child in step.runs.values() for each in child.warnings):
                self.run.warn(f"{f'Step {step.number}' if step in self.steps else 'The last review'}: {warning}")
