"""How the steps stand: their runs, what has landed, and the patch that holds it. All of it comes from the journal."""

import time
from collections.abc import Sequence

from ccbridge.checks.mixing import edited_tests
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Usage
from ccbridge.core.replies import PlannedStep
from ccbridge.repo.changes import file_diffs, make_patch
from ccbridge.runs.events import Event
from ccbridge.runs.lifecycle import RUNNING
from ccbridge.runs.run import Run
from ccbridge.runs.state import State
from ccbridge.runs.store import PATCH
from ccbridge.system.platform import write_durably
from ccbridge.workflows.relay.records import Commit, RelayState
from ccbridge.workflows.relay.steps.landing import StepMerge
from ccbridge.workflows.relay.steps.records import StepsSpec, StepsState, StepState
from ccbridge.workflows.relay.writer import counted

StepsRun = Run[StepsSpec, StepsState]


class Step:
    def __init__(self, run: StepsRun, number: int, planned: PlannedStep) -> None:
        self.run, self.number, self.planned = run, number, planned
        self.state = StepState(title=planned.title, after=planned.after, criteria=planned.criteria)
        self.runs: dict[str, RelayState] = {}  # one more each time that its merge goes back
        self.sent_back: list[StepMerge] = []
        self.notes: list[str] = []  # that the user gave to this step alone
        self.notes_offered = 0  # of the parent's, while it waited for an answer
        self._doing: dict[str, str] = {}

    @property
    def next_run(self) -> str:
        return f"step-{self.number}/run-{len(self.sent_back) + 1}"

    @property
    def has_landed(self) -> bool:
        return self.state.outcome == Outcome.ACCEPTED

    @property
    def summary(self) -> str:
        return " ".join(each.summary for each in self.runs.values() if each.summary)

    @property
    def commit_message(self) -> str:
        return next((each.commit_message for each in self.runs.values() if each.commit_message), self.planned.title)

    def watch(self, event: Event, child: State) -> None:
        assert isinstance(child, RelayState)
        if event.kind == "started":
            self._doing[event.step] = f"{event.actor}: {event.text}"
        elif event.kind in ("finished", "failed"):
            self._doing.pop(event.step, None)
        if event.kind != "activity":
            self.show(child, RUNNING, next(reversed(self._doing.values()), ""))
            self.run.save()

    def show(self, child: RelayState, outcome: str, doing: str = "") -> None:
        with self.run.lock:
            state, self.runs[child.run] = self.state, child
            runs = list(self.runs.values())
            stored = sum(each.seconds for each in runs)
            # A run's own figure is that of its last save, so the clock that is running is the better one.
            state.seconds = max(stored, state.seconds + (time.time() - state.since if state.since else 0))
            state.since = time.time() if outcome == RUNNING else None
            state.run, state.outcome, state.doing = child.run, outcome, doing
            state.reason = "" if outcome == RUNNING else child.reason
            state.usage = sum((each.total_usage for each in runs), Usage())
            rounds = [round for each in runs for round in each.played]
            state.played = [round.model_copy(update={"number": number}) for number, round in enumerate(rounds, 1)]
            state.open_findings = [
                f"{each.id} {each.severity}: {each.title}{f' ({each.place})' if each.file else ''}"
                for each in child.findings
                if each.status == "open"
            ]
            state.needs_allowing, state.summary = child.needs_allowing, self.summary
            self.run.state.rounds = max(self.run.state.rounds, child.rounds)


def add_commit(run: StepsRun, snapshot: str, message: str) -> None:
    if snapshot != tip_of(run):
        run.state.landed.append(Commit(snapshot=snapshot, message=message))


def tip_of(run: StepsRun) -> str:
    """The work of all steps that have landed."""
    return run.state.landed[-1].snapshot if run.state.landed else run.spec.base.tree


def write_patch(run: StepsRun, steps: Sequence[Step]) -> None:
    """It holds accepted work only, and is written after each step, so that no ending can lose one."""
    base, tip, state = run.spec.base.tree, tip_of(run), run.state
    diffs = file_diffs(run.repo, base, tip)
    write_durably(run.folder.path / PATCH, make_patch(run.repo, base, tip))
    with run.lock:
        state.snapshot, state.files = tip, list(map(counted, diffs))
        state.edited_tests = edited_tests(run.repo, base, tip, [diff.change for diff in diffs])
        # Also those that one step wrote and another edited.
        runs = [each for step in steps if step.has_landed for each in step.runs.values()]
        state.edited_tests = sorted({*state.edited_tests, *(path for each in runs for path in each.edited_tests)})
        state.summary = " ".join(step.summary for step in steps if step.has_landed and step.summary)
        run.save()
