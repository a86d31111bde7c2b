"""A run with steps: the lead splits the plan while the checks are measured, and the schedule does the rest."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from ccbridge.core.decide import Decision
from ccbridge.core.outcomes import Outcome
from ccbridge.core.plan_tasks import own_tasks
from ccbridge.core.text import some
from ccbridge.repo.git import Repo
from ccbridge.workflows.relay.copies import RelayCopies
from ccbridge.workflows.relay.run import WORKFLOW as RELAY
from ccbridge.workflows.relay.steps.progress import StepsRun
from ccbridge.workflows.relay.steps.records import StepsRequest, StepsSpec, StepsState
from ccbridge.workflows.relay.steps.schedule import Schedule
from ccbridge.workflows.relay.steps.splitting import split
from ccbridge.workflows.shared.contract import Workflow

NIGHT_MINUTES = 720


def prepare(repo: Repo, request: StepsRequest) -> StepsSpec:
    spec = StepsSpec(**dict(RELAY.prepare(repo, request)), dry_run=request.dry_run)
    minutes = None if "total_minutes" in spec.settings.model_fields_set else NIGHT_MINUTES
    return spec.changed(settings=spec.settings.overridden(jobs=request.jobs, total_minutes=minutes))


def run_steps(run: StepsRun) -> Decision:
    state, tasks = run.state, own_tasks(run.spec.task)
    state.no_checks, state.skipped = not run.spec.checks, [*run.spec.base.withheld, *run.spec.base.left_out]
    if tasks and all(task.is_done for task in tasks):
        return Decision(Outcome.EMPTY, "Every task of the plan is ticked. Clear the boxes of those that remain.")
    if done := [task.title for task in tasks if task.is_done]:
        run.warn(f"Skipped, because the plan ticks {'them' if done[1:] else 'it'}: {some(done)}")
    with RelayCopies(run) as copies:
        if not run.spec.dry_run:  # which runs nothing of the project's
            copies.checks.prove_runnable()
        with nullcontext() if run.spec.dry_run else copies.checks.measuring_baseline() as measuring:
            planned, must_stop = split(copies, tasks, is_preview=run.spec.dry_run)
            schedule = Schedule(run, planned, copies.protection)
            if must_stop:
                return schedule.before_starting()
            if measuring:
                measuring.result()
        if not measuring:
            copies.checks.prove_runnable()
            with copies.checks.measuring_baseline() as measuring:
                measuring.result()
    return schedule.work(copies.checks.baseline)


_RELAY: Workflow[Any, Any, Any] = RELAY
WORKFLOW = replace(_RELAY, spec=StepsSpec, state=StepsState, prepare=prepare, run=run_steps)
