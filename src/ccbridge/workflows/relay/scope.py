"""Before the writer is paid: the checks run on the untouched project, while the lead scopes the task."""

from concurrent.futures import wait

from ccbridge.core.mentions import find_mentions
from ccbridge.core.records import CALLER
from ccbridge.core.replies import Brief, InvalidReply
from ccbridge.core.text import some
from ccbridge.runs.turns import Question, ask
from ccbridge.workflows.relay.copies import Site

# A question waits this long for a baseline that is nearly done, so that the user can answer both at once.
_BASELINE_GRACE_SECONDS = 5


def prepare(site: Site) -> Brief:
    """A brief with a blocker ends the run until the user answers."""
    site.checks.prove_runnable()
    with site.checks.measuring_baseline() as baseline:
        step = "scope"
        brief = _scope(site, step)
        while brief.blocker and site.run.is_answered(step):
            step += "-again"
            brief = _scope(site, step)
        brief.blocker = brief.blocker or _ask_to_allow(site, brief)
        if brief.blocker:
            site.run.emit("note", f"needs your answer: {brief.blocker}")
            wait([baseline], _BASELINE_GRACE_SECONDS)
        else:
            baseline.result()
    site.out_of_scope = list(dict.fromkeys([*site.out_of_scope, *brief.out_of_scope]))
    return brief


def _scope(site: Site, step: str) -> Brief:
    run, spec = site.run, site.run.spec

    def require_substance(brief: Brief) -> None:
        brief.blocker = (brief.blocker or "").strip() or None
        if not brief.blocker and not ((brief.criteria or spec.criteria) and brief.next_prompt.strip()):
            raise InvalidReply("give `criteria` and `next_prompt`, or a `blocker`")

    def turn() -> Brief:
        site.checks.show_base_unless_measuring()
        mentioned = _mentioned_protected(site)
        question = Question(
            step=step,
            agent=spec.reviewers[0],
            purpose="scoping the task",
            prompt=site.render("scope", mentioned=mentioned),
            shape=Brief,
            worktree=site.desk.worktree.path,
            access=site.access(),
            check=require_substance,
        )
        return ask(run, question)

    if spec.reviewers == [CALLER]:  # it has scoped the task in asking for it
        criteria = [] if spec.criteria else ["The task is done as the user asked."]
        return Brief(criteria=criteria, next_prompt="Implement the task as stated.", blocker=None)
    return run.step(step, Brief, turn)


def _mentioned_protected(site: Site) -> list[str]:
    found, missing = find_mentions(site.run.spec.task, site.files())
    mentioned = [path for path in [*found, *missing] if path in site.protection]
    if mentioned:
        site.run.emit("note", f"the task names {some(mentioned)}: protected, unless you pass --allow")
    return mentioned


def _ask_to_allow(site: Site, brief: Brief) -> str | None:
    named = [path.removeprefix(f"{site.desk.worktree.path}/").removeprefix("./") for path in brief.protected_files]
    needed = [path for path in named if path in site.protection]
    if not needed or site.run.is_answered("protected"):
        return None
    site.run.state.needs_allowing = needed
    return f"The task needs changes to protected files: {', '.join(needed)}. Allow them, or say what to do instead."
