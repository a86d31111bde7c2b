"""From a tool's arguments to a run's spec. The other agent is the default reviewer."""

import os
from pathlib import Path

from ccbridge.agents import ADAPTERS
from ccbridge.core.errors import UsageError
from ccbridge.core.records import CALLER, agent_name, other
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Spec
from ccbridge.server.run_tools import Ask, Codify, Debate, Plan, Relay, Review, Start
from ccbridge.workflows.ask.prepare import ask_spec
from ccbridge.workflows.debate.prepare import debate_spec
from ccbridge.workflows.plan.prepare import plan_spec
from ccbridge.workflows.relay.prepare import codify_spec, relay_spec
from ccbridge.workflows.review.prepare import review_spec
from ccbridge.workflows.shared.inputs import STDIN, is_task_file, names_a_file, text_or_file
from ccbridge.workflows.shared.reading_spec import plan_document, read_plan


def build(repo: Repo, host: str, given: Start) -> Spec:
    spec = _workflow_spec(repo, host, given, [_inside(repo, name) for name in given.refs])
    # What the author has tried and confirmed is an assurance, which would blunt a verdict on its code.
    parts = {"Goal": given.goal, "Tried, confirmed and ruled out": "" if spec.judges_code else given.tried}
    spec.context = "\n\n".join(filter(None, [spec.context, *(f"{k}: {v}" for k, v in parts.items() if v)]))
    return spec


def _workflow_spec(repo: Repo, host: str, given: Start, refs: list[Path]) -> Spec:
    match given:
        case Ask():
            to = given.to or (None if given.follow_up else other(host))
            return ask_spec(repo, given.question, to=to, follow_up=given.follow_up, references=refs)
        case Review():
            return _review(repo, host, given, refs)
        case Plan():
            source = _inside(repo, given.from_file) if given.from_file else None
            writer = host if given.author == CALLER else given.author
            topic = _text(repo, given.topic)
            spec = plan_spec(repo, topic, source=source, writer=writer, rounds=given.rounds, references=refs)
            spec.author = given.author
            return spec
        case Debate():
            topic, template = _text(repo, given.topic) or "", _text(repo, given.template)
            return debate_spec(repo, topic, rounds=given.rounds, template=template, headless=True, references=refs)
        case Codify():
            return _code(repo, host, given, refs)
    raise AssertionError(given)


def _review(repo: Repo, host: str, given: Review, refs: list[Path]) -> Spec:
    if given.plan is not None and given.plan_file is not None:
        raise UsageError("Give `plan` or `plan_file`, not both.")
    plan = None if given.plan is None else plan_document(given.plan)
    spec = review_spec(
        repo,
        base=given.base,
        commit=given.commit,
        plan=read_plan(repo, _inside(repo, given.plan_file)) if given.plan_file else plan,
        paths=[repo.root / path for path in given.paths],
        reviewer=given.reviewer or other(host),
        focus=given.focus,
        references=refs,
    )
    spec.triager = CALLER if given.verify else None
    return spec


def _code(repo: Repo, host: str, given: Codify, refs: list[Path]) -> Spec:
    allow = [path if "*" in path else str(repo.root / path) for path in given.allow]
    task, shared = _text(repo, given.task), given.model_dump(include={"no_checks", "apply"})
    shared |= {"plan": given.plan_run, "allow": allow, "references": refs, "hint_settings": True}
    if isinstance(given, Relay):
        spec = relay_spec(repo, task, writer=given.writer or agent_name(host), rounds=given.rounds, **shared)
    else:
        spec = codify_spec(repo, task, writer=other(host), **shared)
        spec.reviewers = [CALLER]
    spec.criteria = list(dict.fromkeys([*spec.criteria, *given.criteria]))
    return spec


def _inside(repo: Repo, name: str) -> Path:
    """A path from a model. Some of these tools run unasked, so they read nothing outside the project."""
    path = repo.root / Path(name).expanduser()
    plans = [each.plans_folder().resolve() for each in ADAPTERS.values() if each.plans_folder]
    if not any(path.resolve().is_relative_to(folder) for folder in (repo.root, *plans)):
        raise UsageError(f"{name} is outside the project. Pass its text instead.")
    return path


def _text(repo: Repo, argument: str | None) -> str | None:
    """A task or a topic may name a file in the project, but not a task file, which can hold commands."""
    if argument == STDIN:  # here, stdin carries the protocol
        raise UsageError("`-` reads stdin, which only the command line can. Pass the text itself, or a file's path.")
    if argument is None or not (names_a_file(argument) or os.path.isfile(repo.root / argument)):
        return argument
    file = _inside(repo, argument)
    if file.suffix.lower() == ".json" and is_task_file(text_or_file(str(file), "file")[0]):
        raise UsageError("A JSON task file can carry commands, so only the user can run one, with `ccb relay`.")
    return str(file)
