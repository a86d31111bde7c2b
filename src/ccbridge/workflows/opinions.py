"""Put the same requests to each of a run's reviewers, at once. None sees another's answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count

from ccbridge.core.ledger import Ledger
from ccbridge.core.replies import Review
from ccbridge.repo.worktrees import Worktree
from ccbridge.runs.run import Run
from ccbridge.runs.state import Said
from ccbridge.runs.turns import Question, ask
from ccbridge.workflows.bundle import Request, masked_copies
from ccbridge.workflows.findings import relative_citations, require_reasons


@dataclass(eq=False)
class Opinion:
    agent: str
    request: Request
    review: Review

    def as_answer(self) -> Said:
        review = self.review
        return Said(
            agent=f"{self.agent} {self.request.name}".strip(),
            verdict=review.verdict,
            text=review.result,
            suggestions=review.specific_suggestions,
            questions=review.open_questions,
            uncertainty=review.uncertainty,
        )


def gather_opinions(
    run: Run,
    worktree: Worktree,
    requests: Sequence[Request],
    shape: type[Review],
    ledger: Ledger | None,
    opinions: list[Opinion],
) -> None:
    """Fills `opinions` in a fixed order, also when it raises. Without a ledger, no verdict is expected."""
    copies = masked_copies(run, worktree, list(dict.fromkeys(path for each in requests for path in each.paths)))
    jobs = [(agent, request) for request in requests for agent in run.spec.reviewers]
    # A blocked verdict is final for its take. Once the user has answered it, everyone is asked anew.
    take = next(name for name in chain([""], (f"take-{n}" for n in count(2))) if not run.is_answered(f"{name}/"))
    answered: dict[int, Opinion] = {}

    def consult(position: int, agent: str, request: Request) -> None:
        question = Question(
            step="/".join(filter(None, [f"round-{run.spec.round}", take, agent, request.name])),
            agent=agent,
            purpose=f"reviewing {request.name}".strip() if ledger else "answering",
            prompt=request.prompt,
            shape=shape,
            worktree=worktree.path,
            files={path: copies[path] for path in request.paths if path in copies},
            check=lambda review: require_reasons(review, ledger) if ledger else None,
        )

        def turn() -> Review:
            review = ask(run, question)
            relative_citations(review.key_findings, worktree.path)
            return review

        answered[position] = Opinion(agent, request, run.step(question.step, shape, turn))

    try:
        run.together([partial(consult, position, *job) for position, job in enumerate(jobs)], finish_started=True)
    finally:
        opinions += [answered[position] for position in sorted(answered)]
