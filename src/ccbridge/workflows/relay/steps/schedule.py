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
from ccbridge.runs.lifecycle import ASKING, RUNNING
from ccbridge.runs.run import record_answer
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.relay.records import RelayState
from ccbridge.workflows.relay.steps.landing import StepMerge, land
from ccbridge.workflows.relay.steps.progress import Step, StepsRun, add_commit, tip_of, write_patch
from ccbridge.workflows.relay.steps.specs import last_review_spec, step_spec
from ccbridge.workflows.shared.children import child_of, work_on

# The run ends as the first of these that any step did. Whichever it is, the reason lists them all.
_ENDINGS = (Outcome.PAUSED, Outcome.FAILED, Outcome.BLOCKED, Outcome.STALLED, Outcome.EXHAUSTED)
_LAST = PlannedStep(title="the last review", instruction="", criteria=[], after=[])
_GLANCE_SECONDS = 1


class Schedule:
    def __init__(self, run: StepsRun, planned: Steps, protection: Protection) -> None:
        self.run, self.planned = run, planned
        self.steps = [Step(run, number, each) for number, each in enumerate(planned.steps, 1)]
        self.measured: dict[str, Checked] = {}  # the checks' results on the base, and on each tree that has landed
        self.last = Step(run, len(self.steps) + 1, _LAST)
        self.landings = 0
        for step in self.steps:
            step.state.needs_allowing = [path for path in step.planned.protected_files if path in protection]
            if step.state.needs_allowing:
                run.emit("note", f"step {step.number} will need --allow for {some(step.state.needs_allowing)}")
        with run.lock:
            state = run.state
            state.plan_steps, state.last_review = [each.state for each in self.steps], None
            state.landed, state.proofs = [], []
            self._recall()

    def before_starting(self) -> Decision:
        if self.planned.blocker:
            return Decision(Outcome.BLOCKED, self.planned.blocker)
        return Decision(Outcome.ANSWERED, f"The plan has {count(len(self.steps), 'step')}. None has been started.")

    def work(self, baseline: Checked) -> Decision:
        run = self.run
        for tree, checked in [(run.spec.base.tree, baseline), *self.measured.items()]:
            self._measured(tree, checked, baseline)
        if run.state.landed and run.state.landed[0].snapshot not in self.measured:
            run.warn(
                "The checks were replaced after some steps had landed. Those commits passed only the earlier ones."
            )
        for label, left in (each for each in run.state.tree if each[1].outcome != Outcome.ACCEPTED):
            run.emit("note", f"{label} {left.title}: {run.state.status_of(left)}")
        run.emit("note", f"up to {count(run.settings.jobs, 'step')} at once")
        with ThreadPoolExecutor(run.settings.jobs) as pool:
            running: dict[Future[Any], tuple[Step, RunFolder]] = {}
            stopped: list[Step] = []
            while True:
                # While the project's checks fail, every writer would repair that in its own way.
                jobs = run.settings.jobs if baseline.passed or run.state.landed else 1
                stopped = [step for step in stopped if not self._has_been_answered(step)]
                busy = [step for step, _ in running.values()]
                for step in self._ready([*busy, *stopped])[: 0 if self._must_halt(stopped) else jobs - len(running)]:
                    child = self._child_of(step)
                    running[pool.submit(work_on, run, child, f"step {step.number}", step.watch)] = step, child
                if not running:
                    break
                if not (done := wait(running, _GLANCE_SECONDS, FIRST_COMPLETED).done):
                    continue
                ended = min(done, key=lambda each: running[each][0].number)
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
            self._record([*self.steps, self.last][landing.number - 1], children.get(landing.run), landing)
        for step in (each for each in self.steps if not each.has_landed and self.run.has(each.next_run)):
            if (state := self._child_of(step).state_as(RelayState)).outcome in ASKING:
                step.show(state, str(state.outcome))

    def _ready(self, taken: list[Step]) -> list[Step]:
        """First those with a question, which replay at no cost. Then those sent back, with ever more to merge with."""
        waiting = [step for step in self.steps if not step.has_landed and step not in taken]
        ready = [step for step in waiting if all(self.steps[each - 1].has_landed for each in step.planned.after)]
        return sorted(ready, key=lambda step: (step.state.outcome not in ASKING, not step.sent_back))

    def _has_been_answered(self, step: Step) -> bool:
        """A note that comes while others still work goes to each step that has asked, so that it need not wait."""
        notes = self.run.folder.notes_left()
        if step.state.outcome not in ASKING or step.state.needs_allowing or len(notes) == step.notes_offered:
            return False
        step.notes_offered, child = len(notes), self._child_of(step)
        if not (state := child.state()).waiting_at or set(notes) <= set(child.spec().notes):
            return False
        record_answer(child, state, notes[-1])
        return True

    def _must_halt(self, stopped: list[Step]) -> bool:
        is_cut_off = any(step.state.outcome in (Outcome.PAUSED, Outcome.CANCELLED) for step in stopped)
        return is_cut_off or bool(self.run.state.limit_flag)

    def _child_of(self, step: Step) -> RunFolder:
        prepare = partial(step_spec, self.run, step, self.steps, self.measured)
        return child_of(self.run, step.next_run, step.number, prepare)

    def _take(self, step: Step, child: RunFolder, baseline: Checked) -> bool:
        """False if the step has stopped short of acceptance."""
        run, done = self.run, child.state_as(RelayState)
        if done.outcome is not Outcome.ACCEPTED:
            step.show(done, str(done.outcome))
            run.save()
            return False
        step.show(done, RUNNING, "ccb: merging, and checking the result")
        if tip_of(run) != child.spec().base.tree:
            run.emit("note", f"step {step.number}: merging it with the others, and checking the result")
        landing = self._land(step, child, child.spec().base.tree)
        if landing.has_landed:
            self._measured(landing.snapshot, landing.checked, baseline)
        news = "is accepted" if landing.has_landed else f"goes back to its writer: {landing.problem}"
        run.emit("note", f"step {step.number} {news}")
        return True

    def _land(self, step: Step, child: RunFolder, base: str) -> StepMerge:
        run = self.run
        merge = partial(land, run, step.number, base, child.state_as(RelayState), tip_of(run))
        landing = run.step(f"landing-{self.landings + 1}", StepMerge, merge)
        with run.lock:  # no state is stored that calls a step accepted, and lacks its work
            self._record(step, child, landing)
            write_patch(run, [*self.steps, self.last])
        return landing

    def _record(self, step: Step, child: RunFolder | None, landing: StepMerge) -> None:
        """The child may have been discarded since. Its work is in the landing."""
        self.landings += 1
        if child:
            step.notes = [note for note in child.spec().notes if note not in self.run.spec.notes]
            step.show(child.state_as(RelayState), Outcome.ACCEPTED if landing.has_landed else RUNNING, landing.problem)
        if landing.has_landed:
            step.state.outcome, self.measured[landing.snapshot] = Outcome.ACCEPTED, landing.checked
            self.run.state.proofs = landing.proofs
            add_commit(self.run, landing.snapshot, step.commit_message)
        else:
            step.sent_back.append(landing)
            step.state.setbacks.append(landing.problem)

    def _measured(self, tree: str, checked: Checked, baseline: Checked) -> None:
        """What the commands build and rewrite is known from the base. Results of other commands are of no use."""
        own = [result for result in checked.results if result.command in self.run.spec.required_checks]
        if [result.command for result in own] == self.run.spec.required_checks:
            self.measured[tree] = baseline.model_copy(update={"results": own})
        else:
            self.measured.pop(tree, None)

    def _review_whole(self) -> Decision:
        run, state, last = self.run, self.run.state, self.last
        state.last_review = last.state
        prepare = partial(last_review_spec, run, self.planned.criteria, self.steps, self.measured)
        child = child_of(run, "last-review/run", last.number, prepare)
        work_on(run, child, "last review", last.watch)
        done = child.state_as(RelayState)
        state.findings, state.trend, state.unsure = done.findings, done.trend, done.unsure
        if done.outcome is not Outcome.ACCEPTED:
            last.show(done, str(done.outcome))
            return self._ending([last])
        if done.snapshot != tip_of(run) and not (landing := self._land(last, child, tip_of(run))).has_landed:
            return Decision(Outcome.BLOCKED, f"The last review's work cannot be taken: {landing.problem}.")
        last.show(done, Outcome.ACCEPTED)
        state.checks, state.criteria, state.skipped = done.checks, done.criteria, done.skipped
        self._sum_up([*self.steps, last])
        if not state.files:
            return Decision(Outcome.EMPTY, f"No step changed a file. The last review says: {done.reason}")
        return Decision(done.outcome, done.reason)

    def _ending(self, stopped: list[Step]) -> Decision:
        state, stopped = self.run.state, sorted(stopped, key=lambda step: step.number)
        children = [step.runs[step.state.run or ""] for step in stopped]
        self._sum_up([*self.steps, *(step for step in stopped if step not in self.steps)])
        # The patch holds only what has landed, so nothing is reported of a draft.
        state.criteria, state.checks = (
            [],
            self.measured.get(tip_of(self.run), Checked()).results if state.landed else [],
        )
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
        self.last.state.open_findings = []  # they are the run's own
        write_patch(self.run, steps)
        for step in steps:
            for warning in (each for child in step.runs.values() for each in child.warnings):
                self.run.warn(f"{f'Step {step.number}' if step in self.steps else 'The last review'}: {warning}")
