"""The reviewer rules again on a few findings, in the light of a rebuttal or of a test that passed."""

from collections.abc import Sequence
from functools import partial

from ccbridge.core.admission import Reader
from ccbridge.core.ledger import Entry, Ledger
from ccbridge.core.replies import InvalidReply, Review
from ccbridge.repo.worktrees import Worktree
from ccbridge.runs.run import Run
from ccbridge.runs.turns import Question, ask
from ccbridge.workflows.review.records import ReviewSpec, ReviewState
from ccbridge.workflows.shared.bundle import Request
from ccbridge.workflows.shared.findings import relative_citations, take_in
from ccbridge.workflows.shared.opinions import Opinion
from ccbridge.workflows.shared.prompting import Prompts
from ccbridge.workflows.shared.reviewable import diff_about

ReviewRun = Run[ReviewSpec, ReviewState]


def rule_again(run: ReviewRun, worktree: Worktree, ledger: Ledger, entries: Sequence[Entry], read: Reader) -> str:
    """Each goes to the reviewer that raised it. Returns what came of them, for the user."""
    spec = run.spec
    judged = {agent: [each for each in entries if spec.judge_of(each) == agent] for agent in spec.reviewers}
    opinions = run.together([partial(_ask, run, worktree, agent, own) for agent, own in judged.items() if own])
    for each in opinions:
        if each.review.verdict != "blocked":  # it could not judge, so the findings stay
            take_in(run, ledger, [each.heard], [each.agent], spec.round, read)
        is_upheld = any(entry.status == "open" for entry in judged[each.agent])
        run.state.answers.append(
            each.as_answer().model_copy(update={"verdict": "upheld" if is_upheld else "withdrawn"})
        )
    return " ".join(f"{each.id} {'stays open' if each.status == 'open' else 'is withdrawn'}." for each in entries)


def _ask(run: ReviewRun, worktree: Worktree, agent: str, entries: Sequence[Entry]) -> Opinion:
    spec, ids = run.spec, [entry.id for entry in entries]

    def require_rulings(review: Review) -> None:
        relative_citations(review.key_findings, worktree.path)
        if silent := set(ids) - {ruling.finding_id.strip().upper() for ruling in review.rulings}:
            raise InvalidReply(f"`rulings` needs an entry for {', '.join(sorted(silent))}")

    def turn() -> Review:
        diff = diff_about(run.repo, spec, (spec.target.old, spec.base.tree), [entry.file for entry in entries])
        prompt = Prompts.of(run).render("rule-again", entries=entries, diff=diff)
        return ask(run, Question(step, agent, "ruling again", prompt, Review, worktree.path, check=require_rulings))

    step = f"ruling/{agent}"
    return Opinion(agent, Request(f"on {', '.join(ids)}", "", findings=ids), run.step(step, Review, turn))
