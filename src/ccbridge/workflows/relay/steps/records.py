"""The request, the spec and the state of a run with steps."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ccbridge.core.blocks import Block, Section, Tone
from ccbridge.core.ledger import Proof
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record, Usage
from ccbridge.core.text import count, duration
from ccbridge.runs.lifecycle import ASKING, INTERRUPTED, RUNNING
from ccbridge.system.spelling import join_command
from ccbridge.workflows.relay.records import Commit, RelayRequest, RelaySpec, RelayState
from ccbridge.workflows.shared.loop_records import Played

_OUTPUT_LINES_SHOWN = 6
_PUBLIC_OF_STEP = {"title", "outcome", "run", "after", "criteria", "reason", "seconds", "usage"}


@dataclass(frozen=True, kw_only=True)
class StepsRequest(RelayRequest):
    workflow: str = "steps"
    jobs: int | None = None
    dry_run: bool = False


class StepsSpec(RelaySpec):
    dry_run: bool = False


class StepState(Record):
    """A step, over all of its runs. It is `accepted` only once it is merged and checked."""

    title: str
    after: list[int] = []
    criteria: list[str] = []
    outcome: str | None = None  # None until it starts
    run: str | None = None
    reason: str = ""
    summary: str = ""
    doing: str = ""
    seconds: float = 0
    since: float | None = None  # while it runs: when `seconds` was taken
    usage: Usage = Usage.model_construct()
    played: list[Played] = []
    open_findings: list[str] = []
    setbacks: list[str] = []  # why its merges went back
    needs_allowing: list[str] = []

    @property
    def tone(self) -> Tone:
        if self.outcome in (None, RUNNING, INTERRUPTED, Outcome.PAUSED):
            return "quiet" if self.outcome is None else "warning"
        return "good" if self.outcome == Outcome.ACCEPTED else "bad"

    @property
    def figures(self) -> str:
        if self.run is None:
            return ""
        elapsed = self.seconds + (time.time() - self.since if self.since else 0)
        cost = "" if self.usage.cost_usd is None else f", ${self.usage.cost_usd:.2f}"
        return f"run {self.run}, {duration(elapsed)}, {count(self.usage.tokens, 'token')}{cost}"


class StepsState(RelayState):
    plan_steps: list[StepState] = []
    last_review: StepState | None = None
    landed: list[Commit] = []  # in the order in which they were merged
    proofs: list[Proof] = []  # the tests of those steps' findings, which must go on passing

    @property
    def commits(self) -> list[Commit]:
        return self.landed

    @property
    def shortfall(self) -> str:
        done = [str(number) for number, step in enumerate(self.plan_steps, 1) if step.outcome == Outcome.ACCEPTED]
        if self.outcome is Outcome.ACCEPTED or not done:
            return ""
        part = f"{len(done)} of {count(len(self.plan_steps), 'step')} ({', '.join(done)})"
        return f"It holds {part}, and the last review has not accepted the whole."

    @property
    def is_preview(self) -> bool:
        return self.outcome is Outcome.ANSWERED

    @property
    def findings_run(self) -> str:
        return (self.last_review and self.last_review.run) or self.run

    @property
    def tree(self) -> list[tuple[str, StepState]]:
        """Each step under its label, and the last review once it has begun."""
        steps = [(f"{number}.", step) for number, step in enumerate(self.plan_steps, 1)]
        return [*steps, *([("Then", self.last_review)] if self.last_review else [])]

    def status_of(self, step: StepState) -> str:
        if step.outcome:
            return f"{step.outcome}{f' ({step.doing})' if step.outcome == RUNNING and step.doing else ''}"
        waited = [str(each) for each in step.after if self.plan_steps[each - 1].outcome != Outcome.ACCEPTED]
        return f"after {', '.join(waited)}" if waited else "ready"

    def follow_up(self) -> None:
        super().follow_up()
        self.waiting_at = None  # the last review's run takes it

    def as_of_now(self, seconds: float | None) -> None:
        super().as_of_now(seconds)
        for _, step in self.tree if seconds is None else ():
            step.outcome, step.since = INTERRUPTED if step.outcome == RUNNING else step.outcome, None

    def own_json(self) -> dict[str, Any]:
        steps = [step.model_dump(include=_PUBLIC_OF_STEP) for step in self.plan_steps]
        last = self.last_review and self.last_review.model_dump(include=_PUBLIC_OF_STEP)
        return super().own_json() | {"steps": steps, "last_review": last}

    def next_commands(self) -> list[str] | None:
        if self.is_preview:
            return [f"ccb resume {self.run}   # to carry these out", f'ccb resume {self.run} --note "WHAT TO CHANGE"']
        if self.outcome in ASKING and (stopped := [step for _, step in self.tree if step.tone == "bad"])[1:]:
            flags = [word for path in self.needs_allowing for word in ("--allow", path)]
            if any(step.outcome in ASKING and not step.needs_allowing for step in stopped):
                flags += ["--note", "YOUR ANSWERS"]
            if any(step.outcome == Outcome.EXHAUSTED for step in stopped):
                flags += ["--rounds", str(self.rounds + 1)]
            return [join_command(["ccb", "resume", self.run, *flags])]
        return [] if self.outcome is Outcome.EMPTY else super().next_commands()

    def describe(self, common: list[Section]) -> list[Section]:
        return [("Steps", self._steps()), *super().describe(common)]

    def _account(self) -> Iterator[Block]:
        return iter(())  # each writer's stands under its step

    def _steps(self) -> Iterator[Block]:
        for label, step in self.tree:
            yield Block(
                "item", f"{label} {step.title}: {self.status_of(step)}", "plain" if self.is_preview else step.tone
            )
            details = [step.figures, *(step.criteria if self.is_preview else ())]
            yield from (Block("detail", each, "quiet") for each in details if each)
            if step.summary:
                yield Block("detail", f"The writer says: {step.summary}")
            for round in step.played:
                for failure in round.failed:
                    yield Block("detail", f"Round {round.number}: {failure.command}: {failure.summary}", "warning")
                    if lines := failure.output.strip().splitlines()[-_OUTPUT_LINES_SHOWN:]:
                        yield Block("code", "\n".join(lines))
                if round.verdict:
                    yield Block("detail", f"Round {round.number}, {round.verdict}: {round.result}")
            yield from (Block("detail", f"It went back to its writer: {each}", "warning") for each in step.setbacks)
            if self.outcome is None and step.outcome in ASKING:  # afterwards, the run's reason has them all
                yield Block("detail", step.reason, "warning")
            yield from (Block("detail", f"Open in this step: {each}", "warning") for each in step.open_findings)
            if step.needs_allowing:
                yield Block("detail", f"It must change protected files: {', '.join(step.needs_allowing)}", "warning")
        if self.shortfall and self.files:
            yield Block("text", f"The patch is partial. {self.shortfall}", "warning")


STATE = StepsState
