"""From a tool's arguments to a workflow's request. The other agent is the default reviewer."""

import os
from pathlib import Path
from typing import Any

from ccbridge.agents import ADAPTERS
from ccbridge.core.errors import UsageError
from ccbridge.core.records import CALLER, agent_name, other
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Host
from ccbridge.server import run_arguments as tool
from ccbridge.workflows.ask.records import AskRequest
from ccbridge.workflows.debate.records import DebateRequest
from ccbridge.workflows.fix.records import FixRequest
from ccbridge.workflows.plan.records import PlanRequest
from ccbridge.workflows.relay.records import RelayRequest
from ccbridge.workflows.relay.steps.records import StepsRequest
from ccbridge.workflows.review.records import RebutRequest, ReviewRequest
from ccbridge.workflows.shared.contract import WorkflowRequest
from ccbridge.workflows.shared.inputs import STDIN, is_task_file, names_a_file, text_or_file
from ccbridge.workflows.shared.preparing import plan_document, read_plan


def request_from(repo: Repo, caller: Host, given: tool.WaitArguments) -> WorkflowRequest:
    if isinstance(given, tool.RebutArguments):
        return RebutRequest(finding=given.finding, reason=given.reason, run=given.run)
    assert isinstance(given, tool.StartArguments)
    host = caller.side
    shared: dict[str, Any] = {"references": [_inside(repo, name) for name in given.refs]}
    match given:
        case tool.AskArguments():
            to = given.to or (None if given.follow_up else other(host))
            return AskRequest(question=given.question, to=to, follow_up=given.follow_up, **shared)
        case tool.ReviewArguments():
            return _review(repo, host, given, shared)
        case tool.PlanArguments():
            return PlanRequest(
                topic=_text(repo, given.topic),
                source=_inside(repo, given.from_file) if given.from_file else None,
                writer=host if given.author == CALLER else given.author,
                is_drafted_by_caller=given.author == CALLER,
                rounds=given.rounds,
                out=_inside(repo, given.out, may_be_a_plan=False) if given.out else None,
                **shared,
            )
        case tool.DebateArguments():
            topic, template = _text(repo, given.topic) or "", _text(repo, given.template)
            shared |= {"slot": caller.slot} if given.live else {"headless": True}
            return DebateRequest(topic=topic, rounds=given.rounds, template=template, **shared)
        case tool.WritingArguments():
            return _relay(repo, host, given, shared)
    raise AssertionError(given)


def _review(repo: Repo, host: str, given: tool.ReviewArguments, shared: dict[str, Any]) -> ReviewRequest:
    if given.plan is not None and given.plan_file is not None:
        raise UsageError("Give `plan` or `plan_file`, not both.")
    plan = None if given.plan is None else plan_document(given.plan)
    return ReviewRequest(
        plan=read_plan(repo, _inside(repo, given.plan_file)) if given.plan_file else plan,
        paths=[repo.root / path for path in given.paths],
        reviewer=given.reviewer or other(host),
        triager=CALLER,
        **given.model_dump(include={"base", "commit", "staged", "pr", "focus", "verify", "prove"}) | shared,
    )


def _relay(repo: Repo, host: str, given: tool.WritingArguments, shared: dict[str, Any]) -> RelayRequest:
    shared |= given.model_dump(include={"no_checks", "apply", "branch", "criteria", "rounds", "only"})
    shared |= {"allow": allowed_paths(repo, given.allow), "is_from_agent": True}
    if isinstance(given, tool.FixArguments):
        return FixRequest(review=given.run, writer=given.writer or agent_name(host), **shared)
    assert isinstance(given, tool.CodifyArguments)
    shared |= {"task": _text(repo, given.task), "plan": given.plan_run}
    if not isinstance(given, tool.RelayArguments):
        return RelayRequest(workflow="codify", writer=other(host), reviewer=CALLER, **shared)
    shared["writer"] = given.writer or agent_name(host)
    if given.steps:
        return StepsRequest(jobs=given.jobs, dry_run=given.dry_run, **shared)
    if given.jobs or given.dry_run:
        raise UsageError("`jobs` and `dry_run` are about a plan's steps. Add steps=true, or drop them.")
    return RelayRequest(**shared)


def allowed_paths(repo: Repo, given: list[str]) -> list[str]:
    return [path if "*" in path else str(repo.root / path) for path in given]


def _inside(repo: Repo, name: str, *, may_be_a_plan: bool = True) -> Path:
    """A path from a model. Some of these tools run unasked, so they read nothing outside the project."""
    path = repo.root / Path(name).expanduser()
    plans = [each.plans_folder().resolve() for each in ADAPTERS.values() if each.plans_folder and may_be_a_plan]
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
