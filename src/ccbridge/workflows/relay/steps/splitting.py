"""The lead splits the plan, while the checks run on the untouched project."""

from collections.abc import Sequence
from functools import partial
from itertools import count

from ccbridge.core.plan_tasks import OwnTask
from ccbridge.core.replies import PlannedStep, Steps
from ccbridge.core.step_rules import held_to, require_order, tasks_of
from ccbridge.core.text import one_line
from ccbridge.runs.run import answer_step
from ccbridge.runs.turns import Question, ask
from ccbridge.workflows.relay.copies import RelayCopies

_TITLE_WIDTH = 100


def split(copies: RelayCopies, tasks: Sequence[OwnTask], *, is_preview: bool) -> tuple[Steps, bool]:
    """The steps, and whether the run must stop for the user: at a blocker, or to show them."""
    run = copies.run
    earlier: list[PlannedStep] = []
    for step in (f"split-{number}" for number in count(1)):
        reply = run.step(step, Steps, partial(_ask, copies, step, tasks, earlier))
        if not (reply.blocker or is_preview):
            return reply, False
        if not run.is_answered(step):
            return reply, True
        if not (reply.blocker or run.journal.results[answer_step(step)].get("note")):
            return reply, False
        earlier = reply.steps
    raise AssertionError("unreachable")


def _ask(copies: RelayCopies, step: str, tasks: Sequence[OwnTask], earlier: list[PlannedStep]) -> Steps:
    run, worktree, todo = copies.run, copies.writer_copy.worktree, [task for task in tasks if not task.is_done]

    def check(reply: Steps) -> None:
        reply.blocker = (reply.blocker or "").strip() or None
        if not reply.blocker:
            require_order(reply.steps)

    def doubt(reply: Steps) -> None:
        if todo and not reply.blocker:
            tasks_of(reply.steps, len(todo))

    copies.checks.show_base_unless_measuring()
    question = Question(
        step=step,
        agent=run.spec.reviewers[0],
        purpose="splitting the plan",
        prompt=copies.render("split", tasks=todo, has_done=len(todo) < len(tasks), earlier=earlier),
        shape=Steps,
        worktree=worktree.path,
        access=copies.access(),
        check=check,
        doubt=doubt,
    )
    reply = ask(run, question)
    reply.steps = [] if reply.blocker else held_to(todo, reply.steps) if todo else reply.steps
    for each in reply.steps:
        each.title, each.protected_files = (
            one_line(each.title, _TITLE_WIDTH),
            list(map(worktree.from_root, each.protected_files)),
        )
    return reply
