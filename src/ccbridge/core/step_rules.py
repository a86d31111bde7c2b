"""What a split into steps must satisfy. Where a plan has its own tasks, ccb holds the lead to them."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from ccbridge.core.plan_tasks import OwnTask
from ccbridge.core.replies import InvalidReply, PlannedStep

MOST_STEPS = 100


def require_order(steps: Sequence[PlannedStep]) -> None:
    if not 0 < len(steps) <= MOST_STEPS:
        raise InvalidReply(f"give from 1 to {MOST_STEPS} `steps`, or a `blocker`")
    needs = {number: step.after for number, step in enumerate(steps, 1)}
    if unknown := sorted({each for after in needs.values() for each in after} - needs.keys()):
        raise InvalidReply(f"`after` names step {unknown[0]}, but the steps are numbered from 1 to {len(steps)}")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as cycle:
        raise InvalidReply(f"these steps wait for each other: {', '.join(map(str, cycle.args[1]))}") from None


def tasks_of(steps: Sequence[PlannedStep], count: int) -> list[list[int]]:
    """The numbers of each step's own tasks. Raises InvalidReply unless every task is in exactly one."""
    if len(steps) == count and not any(step.tasks for step in steps):
        return [[number] for number in range(1, count + 1)]
    if sorted(number for step in steps for number in step.tasks) != list(range(1, count + 1)):
        raise InvalidReply(f"each of the plan's tasks, 1 to {count}, must be in the `tasks` of exactly one step")
    if not all(step.tasks for step in steps):
        raise InvalidReply("the plan's own tasks are the steps, so each step needs at least one in `tasks`")
    return [step.tasks for step in steps]


def held_to(tasks: Sequence[OwnTask], steps: Sequence[PlannedStep]) -> list[PlannedStep]:
    """The steps with the plan's own words. If the lead has strayed from the tasks, they are taken one after another."""
    try:
        numbers = tasks_of(steps, len(tasks))
    except InvalidReply:
        return [
            PlannedStep(title=task.title, instruction=task.text, criteria=[], after=[before] if before else [])
            for before, task in enumerate(tasks)
        ]
    held = []
    for step, own in zip(steps, ([tasks[number - 1] for number in each] for each in numbers), strict=True):
        instruction = "\n\n".join([*(task.text for task in own), step.instruction]).strip()
        held.append(
            step.model_copy(update={"title": step.title if own[1:] else own[0].title, "instruction": instruction})
        )
    return held
