"""`ask`: advice, read-only, from one agent or from both, blind."""

from ccbridge.core.citations import cite
from ccbridge.core.decide import Decision
from ccbridge.core.ledger import Ledger
from ccbridge.core.outcomes import Outcome
from ccbridge.core.replies import Advice
from ccbridge.repo.git import Repo
from ccbridge.runs.run import Run
from ccbridge.runs.state import Spec
from ccbridge.workflows.bundle import Bundle, Request, reading_room
from ccbridge.workflows.findings import snapshot_reader
from ccbridge.workflows.opinions import Opinion, gather_opinions
from ccbridge.workflows.prompting import Prompts


def bundle_of(repo: Repo, spec: Spec, prompts: Prompts) -> Bundle:
    return Bundle([Request("", prompts.render("ask"), [each.path for each in spec.mentioned])], list(spec.unsent))


def carry_out(run: Run) -> Decision:
    bundle, ledger = bundle_of(run.repo, run.spec, Prompts.of(run)), Ledger()
    run.state.rounds, run.state.skipped, run.state.findings = 1, bundle.skipped, ledger.entries
    opinions: list[Opinion] = []
    with reading_room(run) as worktree:
        try:
            gather_opinions(run, worktree, bundle.requests, Advice, None, opinions)
        finally:
            read = snapshot_reader(run, run.spec.base.tree)
            for each in opinions:
                run.state.answers.append(each.as_answer())
                for finding in each.review.key_findings:
                    ledger.raise_finding(cite(finding, read), each.agent, 1)
    if stuck := [each.agent for each in opinions if each.review.verdict == "blocked"]:
        return Decision(Outcome.BLOCKED, f"{' and '.join(stuck)} could not answer without more from you.")
    return Decision(Outcome.ANSWERED, "")
