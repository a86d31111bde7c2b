"""`debate`: both open blind, then alternate until they agree on one conclusion and on who does what."""

from functools import partial
from itertools import count, cycle
from pathlib import Path

from ccbridge.config import AgentSettings, load_settings
from ccbridge.core.debate import Spoken, judge, latest, require_reason_for_change
from ccbridge.core.decide import Decision
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AGENTS
from ccbridge.core.replies import DebateTurn, Division, InvalidReply
from ccbridge.live.moderator import announce, both_attached, moderating
from ccbridge.live.slots import DEFAULT_SLOT
from ccbridge.repo.git import Repo
from ccbridge.runs.run import Run
from ccbridge.runs.turns import Question, ask
from ccbridge.workflows.debate.records import DebateRequest, DebateSpec, DebateState
from ccbridge.workflows.shared.bundle import reading_room
from ccbridge.workflows.shared.contract import Workflow
from ccbridge.workflows.shared.inputs import text_or_file
from ccbridge.workflows.shared.preparing import common_fields, with_mentions
from ccbridge.workflows.shared.prompting import Prompts, packaged_prompts

_DIVISION_TURNS = 4
PROJECT_TEMPLATES = ".ccbridge/templates"


_PACKAGED_PREFIX = "template-"


def prepare(repo: Repo, request: DebateRequest) -> DebateSpec:
    settings = load_settings(repo.root).overridden(debate_rounds=request.rounds)
    task, slot = text_or_file(request.topic, "topic")[0], request.slot or DEFAULT_SLOT
    fields = common_fields(repo, settings, request, task, request.topic)
    spec = DebateSpec(
        **fields, reviewers=list(AGENTS), focus=_template(repo, request.template) if request.template else ""
    )
    if not request.headless and both_attached(repo.root, slot):
        # An open conversation takes no schema, and has the project's instructions already.
        plain = AgentSettings(native_schema=False)
        spec = spec.changed(slot=slot, settings=settings.overridden(claude=plain, codex=plain))
    elif request.slot and not request.headless:
        raise UsageError(f"The slot `{slot}` does not have both sides open. Run `ccb start`, or debate headless.")
    return with_mentions(repo, spec, task, instructed=not spec.slot)


def _template(repo: Repo, name: str) -> str:
    own = {path.stem: path for path in (repo.root / PROJECT_TEMPLATES).glob("*.md") if not path.is_symlink()}
    if name.endswith(".md") or name in own:
        return text_or_file(str(own.get(name, name)), "template")[0]
    packaged = {
        file.removeprefix(_PACKAGED_PREFIX).removesuffix(".md"): text
        for file, text in packaged_prompts().items()
        if file.startswith(_PACKAGED_PREFIX)
    }
    if name not in packaged:
        raise UsageError(
            f"There is no template `{name}`. Choose from {', '.join(sorted({*packaged, *own}))}, "
            f"or write {PROJECT_TEMPLATES}/{name}.md."
        )
    return packaged[name]


def run_debate(run: Run[DebateSpec, DebateState]) -> Decision:
    run.state.debate, run.state.assignments, run.state.skipped = [], [], run.spec.unsent
    if run.spec.slot:
        return _moderate(run, run.spec.slot)
    with reading_room(run) as worktree:
        decision = _argue(run, worktree.path)
        return _divide(run, worktree.path, decision) if decision.outcome is Outcome.AGREED else decision


def _moderate(run: Run[DebateSpec, DebateState], slot: str) -> Decision:
    """The same debate, in the two open conversations."""
    root, ending, mode = run.repo.root, "The debate was broken off. Wait for the user.", "freeform"
    with moderating(root, slot, run.state.title, run.settings.live.nudge_seconds) as conversations:
        run.agents().update(conversations)
        run.emit("note", f"debating in the open conversations of the slot {slot}")
        try:
            decision = _argue(run, root)
            if decision.outcome is Outcome.AGREED:
                announce(root, slot, None, "task-division")
                decision = _divide(run, root, decision)
            if decision.outcome is Outcome.AGREED:
                mode = "task-division"
            tasks = "".join(f"\n- {each.agent}: {each.task}" for each in run.state.assignments)
            ending = (
                f"The debate is over: {decision.outcome}. {decision.reason}{tasks}\nTell the user, and wait for them."
            )
            return decision
        finally:
            announce(root, slot, ending, mode)


def _argue(run: Run[DebateSpec, DebateState], worktree: Path) -> Decision:
    turns, rounds = run.state.debate, run.settings.debate_rounds
    run.state.rounds, run.state.speaker = 1, "both"
    run.save()
    turns += run.together([partial(_speak, run, worktree, agent, 1) for agent in AGENTS], finish_started=True)
    owed = 0  # turns that must be taken before the next judgement
    for position, agent in zip(count(len(AGENTS)), cycle(AGENTS)):
        # Asked at every turn: with a higher limit, a replay would not stop where the user once answered.
        if run.is_answered(f"turn-{position}"):
            owed = len(AGENTS)  # both get to hear what the user said
        if owed <= 0 and (decision := judge(turns, rounds)).outcome:
            run.state.speaker = ""
            return decision
        run.state.rounds, run.state.speaker = position // len(AGENTS) + 1, agent
        run.save()
        turns.append(_speak(run, worktree, agent, run.state.rounds))
        owed -= 1
    raise AssertionError("unreachable")


def _speak(run: Run[DebateSpec, DebateState], worktree: Path, agent: str, round: int) -> Spoken:
    previous = latest(run.state.debate).get(agent)
    question = Question(
        step=f"round-{round}/{agent}",
        agent=agent,
        purpose="opening" if round == 1 else f"arguing, round {round}",
        prompt=Prompts.of(run).render("debate", agent=agent, turns=run.state.debate),
        shape=DebateTurn,
        worktree=worktree,
        check=lambda turn: require_reason_for_change(turn, previous),
        doubt=_require_one_meaning if run.spec.slot else lambda turn: None,
    )
    turn = run.step(question.step, DebateTurn, lambda: ask(run, question))
    run.emit("note", f"{turn.debate_status}: {turn.position}", actor=agent)
    return Spoken(round=round, agent=agent, **dict(turn))


def _require_one_meaning(turn: DebateTurn) -> None:
    """A conversation has no schema to hold it, and may list "None remaining." as an issue."""
    if turn.debate_status == "converged" and turn.open_issues:
        raise InvalidReply("`converged` needs `open_issues` to be []. If something still divides you, say `continue`")


def _divide(run: Run[DebateSpec, DebateState], worktree: Path, agreement: Decision) -> Decision:
    """One side analyses and assigns. It stands once the other confirms it; an amendment goes back."""

    def require_tasks(division: Division) -> None:
        if not division.assignments and not (division.confirmed and proposal):
            raise InvalidReply("`assignments` needs at least one task")

    proposal: Division | None = None
    for number, agent in zip(count(1), cycle(AGENTS)):
        question = Question(
            step=f"division-{number}/{agent}",
            agent=agent,
            purpose="confirming the tasks" if proposal else "dividing the tasks",
            prompt=Prompts.of(run).render("divide", agent=agent, conclusion=agreement.reason, proposal=proposal),
            shape=Division,
            worktree=worktree,
            check=require_tasks,
        )
        reply = run.step(question.step, Division, partial(ask, run, question))
        if proposal and reply.confirmed and reply.assignments in ([], proposal.assignments):
            return agreement
        proposal, run.state.assignments = reply, reply.assignments
        if number % _DIVISION_TURNS == 0 and not run.is_answered(question.step):
            return Decision(Outcome.BLOCKED, f"They agree that: {agreement.reason} But not on who does what.")
    raise AssertionError("unreachable")


WORKFLOW = Workflow(DebateSpec, DebateState, prepare, run_debate)
