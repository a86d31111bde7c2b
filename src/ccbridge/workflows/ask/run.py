"""`ask`: advice, read-only, from one agent or from both, blind."""

from ccbridge.config import load_settings
from ccbridge.core.decide import Decision
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.replies import Advice
from ccbridge.repo.git import Repo
from ccbridge.repo.targets import Target
from ccbridge.runs.run import Run
from ccbridge.runs.state import Document
from ccbridge.runs.store import finished_runs
from ccbridge.workflows.ask.records import AskRequest, AskSpec, AskState, Exchange
from ccbridge.workflows.shared.bundle import Bundle, Request, reading_room
from ccbridge.workflows.shared.contract import Workflow
from ccbridge.workflows.shared.findings import apply_dismissals, open_ledger, snapshot_reader, take_in
from ccbridge.workflows.shared.opinions import reading_panel
from ccbridge.workflows.shared.preparing import chosen_reviewers, common_fields, with_mentions
from ccbridge.workflows.shared.prompting import Prompts
from ccbridge.workflows.shared.reviewable import diff_about

_FOLLOWED = (Outcome.ANSWERED, Outcome.ACCEPTED, Outcome.REVISE, Outcome.BLOCKED)


class _Followed(AskSpec):
    """A question's spec, or as much of a review's as a question needs."""

    target: Target | None = None
    plan: Document | None = None


def prepare(repo: Repo, request: AskRequest) -> AskSpec:
    if not request.question.strip():
        raise UsageError("The question is empty. Write it out.")
    settings = load_settings(repo.root)
    fields = common_fields(repo, settings, request, request.question)
    spec = AskSpec(**fields, reviewers=chosen_reviewers(request.to, settings))
    return with_mentions(repo, _following_up(repo, spec, request) if request.follow_up else spec, request.question)


def _following_up(repo: Repo, spec: AskSpec, request: AskRequest) -> AskSpec:
    runs = finished_runs(repo, ("ask", "review", "rebut"), _FOLLOWED, AskState)
    last = next((each for each in runs if each[1].workflow != "ask" or each[1].outcome is Outcome.ANSWERED), None)
    if last is None:
        raise UsageError("There is no answer or review here to follow. Ask without --continue.")
    earlier, state = last[0].spec_as(_Followed), last[1]
    exchange, compared = Exchange(question=earlier.task, answers=state.answers), earlier.compared
    if earlier.target:
        exchange.question, compared = f"Review {earlier.target.description}", (earlier.target.old, earlier.base.tree)
        exchange.findings = [entry for entry in state.findings if entry.status != "noted"]
    documents = [*earlier.references, *filter(None, [earlier.plan]), *spec.references]
    return spec.changed(
        earlier=[*earlier.earlier, exchange],
        compared=compared,
        base=spec.base if earlier.base.is_checkout else earlier.base,
        earlier_runs=[*earlier.earlier_runs, state.run],
        reviewers=spec.reviewers if request.to else earlier.reviewers,
        context="\n\n".join(dict.fromkeys(filter(None, [earlier.context, spec.context]))),
        read_from=[*spec.read_from, *earlier.read_from],
        references=list({each.path: each for each in documents}.values()),
    )


def bundle_of(repo: Repo, spec: AskSpec, prompts: Prompts | None = None) -> Bundle:
    prompts = prompts or Prompts(spec)
    diff = diff_about(repo, spec, spec.compared, None) if spec.compared else ""
    return Bundle(
        [Request("", prompts.render("ask", diff=diff), [each.path for each in spec.mentioned])], list(spec.unsent)
    )


def run_ask(run: Run[AskSpec, AskState]) -> Decision:
    bundle, ledger = bundle_of(run.repo, run.spec, Prompts.of(run)), open_ledger(run)
    run.state.rounds, run.state.skipped = 1, bundle.skipped
    with reading_room(run) as worktree:
        panel = reading_panel(run, worktree, bundle.requests, Advice, None)
        try:
            panel.hear()
        finally:
            opinions, read = panel.opinions, snapshot_reader(run, run.spec.base.tree)
            run.state.answers += [each.as_answer() for each in opinions]
            take_in(run, ledger, [each.heard for each in opinions], run.spec.reviewers, 1, read)
            apply_dismissals(run, ledger, 1)
    if stuck := [each.agent for each in opinions if each.review.verdict == "blocked"]:
        return Decision(Outcome.BLOCKED, f"{' and '.join(stuck)} could not answer without more from you.")
    return Decision(Outcome.ANSWERED, "")


WORKFLOW = Workflow(AskSpec, AskState, prepare, run_ask, preview=bundle_of)
