"""Before the writer is paid: the checks run on the untouched project, while the lead scopes the task."""

from concurrent.futures import wait

from ccbridge.core.mentions import find_mentions
from ccbridge.core.records import CALLER
from ccbridge.core.replies import Brief, InvalidReply
from ccbridge.core.text import some
from ccbridge.runs.turns import Question, ask
from ccbridge.workflows.relay.copies import RelayCopies

# A question waits this long for a baseline that is nearly done, so that the user can answer both at once.
_BASELINE_GRACE_SECONDS = 5


def scope_task(copies: RelayCopies) -> Brief:
    """A brief with a blocker ends the run until the user answers."""
    copies.checks.prove_runnable()
    with copies.checks.measuring_baseline() as baseline:
        step = "scope"
        brief = _scope(copies, step)
        while brief.blocker and copies.run.is_answered(step):
            step += "-again"
            brief = _scope(copies, step)
        brief.blocker = brief.blocker or _ask_to_allow(copies, brief)
        if brief.blocker:
            copies.run.emit("note", f"needs your answer: {brief.blocker}")
            wait([baseline], _BASELINE_GRACE_SECONDS)
        else:
            baseline.result()
    copies.out_of_scope = list(dict.fromkeys([*copies.out_of_scope, *brief.out_of_scope]))
    return brief


def _scope(copies: RelayCopies, step: str) -> Brief:
    run, spec = copies.run, copies.run.spec

    def require_substance(brief: Brief) -> None:
        brief.blocker = (brief.blocker or "").strip() or None
        if not brief.blocker and not ((brief.criteria or spec.criteria) and brief.next_prompt.strip()):
            raise InvalidReply("give `criteria` and `next_prompt`, or a `blocker`")

    def turn() -> Brief:
        copies.checks.show_base_unless_measuring()
        mentioned = _mentioned_protected(copies)
        question = Question(
            step=step,
            agent=spec.reviewers[0],
            purpose="scoping the task",
            prompt=copies.render("scope", mentioned=mentioned),
            shape=Brief,
            worktree=copies.writer_copy.worktree.path,
            access=copies.access(),
            check=require_substance,
        )
        return ask(run, question)

    if spec.instruction is not None:
        return Brief(criteria=[], next_prompt=spec.instruction, protected_files=spec.needs_changing, blocker=None)
    if spec.reviewers == [CALLER]:  # it has scoped the task in asking for it
        criteria = [] if spec.criteria else ["The task is done as the user asked."]
        return Brief(criteria=criteria, next_prompt="Implement the task as stated.", blocker=None)
    return run.step(step, Brief, turn)


def _mentioned_protected(copies: RelayCopies) -> list[str]:
    found, missing = find_mentions(copies.run.spec.task, copies.files())
    mentioned = [path for path in [*found, *missing] if path in copies.protection]
    if mentioned:
        copies.run.emit("note", f"the task names {some(mentioned)}: protected, unless you pass --allow")
    return mentioned


def _ask_to_allow(copies: RelayCopies, brief: Brief) -> str | None:
    named = map(copies.writer_copy.worktree.from_root, brief.protected_files)
    needed = [path for path in named if path in copies.protection]
    if not needed or copies.run.is_answered("protected"):
        return None
    copies.run.state.needs_allowing = needed
    return f"The task needs changes to protected files: {', '.join(needed)}. Allow them, or say what to do instead."
