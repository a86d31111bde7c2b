"""Turn what the user typed into the frozen spec of a question."""

from ccbridge.config import load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.runs.store import finished_runs
from ccbridge.workflows.ask.records import AskRequest, AskSpec, AskState, Exchange
from ccbridge.workflows.shared.preparing import chosen_reviewers, common_fields, with_mentions


def prepare(repo: Repo, request: AskRequest) -> AskSpec:
    if not request.question.strip():
        raise UsageError("The question is empty. Write it out.")
    settings = load_settings(repo.root)
    fields = common_fields(repo, settings, request, request.question)
    spec = AskSpec(**fields, reviewers=chosen_reviewers(request.to, settings))
    return with_mentions(repo, _following_up(repo, spec, request) if request.follow_up else spec, request.question)


def _following_up(repo: Repo, spec: AskSpec, request: AskRequest) -> AskSpec:
    last = next(finished_runs(repo, "ask", [Outcome.ANSWERED], AskState), None)
    if last is None:
        raise UsageError("No question has been answered here yet. Ask without --continue.")
    earlier, state = last[0].spec_as(AskSpec), last[1]
    return spec.changed(
        earlier=[*earlier.earlier, Exchange(question=earlier.task, answers=state.answers)],
        earlier_runs=[*earlier.earlier_runs, state.run],
        reviewers=spec.reviewers if request.to else earlier.reviewers,
        context="\n\n".join(dict.fromkeys(filter(None, [earlier.context, spec.context]))),
        read_from=[*spec.read_from, *earlier.read_from],
        references=list({each.path: each for each in [*earlier.references, *spec.references]}.values()),
    )
