"""Put requests to reviewers, at once. None sees another's answer, and every reply passes the same checks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count

from ccbridge.core.admission import Heard, doubt_validations, require_reasons
from ccbridge.core.errors import TurnFailure
from ccbridge.core.ledger import Ledger
from ccbridge.core.records import CALLER, Record
from ccbridge.core.replies import Review
from ccbridge.repo.worktrees import Worktree
from ccbridge.runs.run import Run
from ccbridge.runs.state import Said
from ccbridge.runs.turns import Question, ask
from ccbridge.workflows.shared.bundle import Request, masked_copies
from ccbridge.workflows.shared.findings import relative_citations

VERDICTS = ("blocked", "revise", "approve")  # worst first
_MOST_DIVISIONS = 3


@dataclass(frozen=True)
class Opinion:
    agent: str
    request: Request
    review: Review

    @property
    def heard(self) -> Heard:
        return Heard(self.agent, self.review, self.request.findings)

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


@dataclass
class Panel:
    """Each request, put to each agent. It keeps what it was told even when a turn fails."""

    run: Run
    questions: Sequence[Question[Review]]  # one for each agent, without a prompt; `files` has those of all requests
    requests: Sequence[Request]
    ledger: Ledger | None  # None asks for advice, not a verdict
    criteria: Collection[str] = ()
    needs_reasons: bool = True  # unless the checks have given the reason to revise
    journalled_as: Callable[[str], str] = str
    _told: dict[int, list[Opinion]] = field(default_factory=dict)
    _finished: set[int] = field(default_factory=set)

    @property
    def opinions(self) -> list[Opinion]:
        """In a fixed order, so that findings get the same ids in a resumed run."""
        return [opinion for position in sorted(self._told) for opinion in self._told[position]]

    @property
    def judged(self) -> list[str]:
        """The paths whose every request got a verdict from every agent."""
        unjudged = {path for each in self.opinions if each.review.verdict == "blocked" for path in each.request.paths}
        unjudged |= {path for n, (_, each) in enumerate(self._jobs) if n not in self._finished for path in each.paths}
        return [path for each in self.opinions for path in each.request.paths if path not in unjudged]

    def hear(self) -> None:
        jobs = [partial(self._hear, position, *job) for position, job in enumerate(self._jobs)]
        if self.questions[0].agent == CALLER:  # a conversation is asked one thing at a time
            for job in jobs:
                job()
        else:
            self.run.together(jobs, finish_started=True)

    @property
    def _jobs(self) -> list[tuple[Question[Review], Request]]:
        return [(question, request) for request in self.requests for question in self.questions]

    def _hear(self, position: int, question: Question[Review], request: Request) -> None:
        for opinion in self._consult(question, request, request.name, 0):
            self._told.setdefault(position, []).append(opinion)
        self._finished.add(position)

    def _consult(self, asked: Question[Review], request: Request, name: str, divisions: int) -> Iterator[Opinion]:
        step = f"{asked.step}/{name}".rstrip("/")
        if not self.run.has(f"{step}/overflow"):
            try:
                review = self.run.step(self.journalled_as(step), asked.shape, partial(self._ask, asked, step, request))
            except TurnFailure as failure:
                may_go_on = divisions < _MOST_DIVISIONS and (not divisions or request.smaller())
                if failure.kind != "overflow" or not may_go_on:
                    raise
                self.run.step(f"{step}/overflow", Record, Record)
            else:
                yield Opinion(asked.agent, replace(request, name=name), review)
                return
        for part in request.smaller() or [replace(request, name="again")]:
            yield from self._consult(asked, part, f"{name}/{part.name}".lstrip("/"), divisions + 1)

    def _ask(self, asked: Question[Review], step: str, request: Request) -> Review:
        def check(review: Review) -> None:
            if self.ledger and self.needs_reasons:
                require_reasons(review, self.ledger, request.findings, self.criteria)

        question = replace(
            asked,
            step=step,
            purpose=f"{asked.purpose} {request.name}".strip(),
            prompt=request.prompt,
            files={path: asked.files[path] for path in request.paths if path in asked.files},
            check=check,
            doubt=lambda review: doubt_validations(review.key_findings),
            must_see_all=self.ledger is not None,
        )
        review = ask(self.run, question)
        relative_citations(review.key_findings, question.worktree)
        return review


def reading_panel(
    run: Run, worktree: Worktree, requests: Sequence[Request], shape: type[Review], ledger: Ledger | None
) -> Panel:
    """The reviewers of a run that only reads."""
    files = masked_copies(run, worktree, list(dict.fromkeys(path for each in requests for path in each.paths)))
    # A blocked verdict is final for its take. Once the user has answered it, everyone is asked anew.
    take = next(name for name in chain([""], (f"take-{n}" for n in count(2))) if not run.is_answered(f"{name}/"))
    purpose = "reviewing" if ledger else "answering"
    steps = {agent: "/".join(filter(None, [f"round-{run.spec.round}", take, agent])) for agent in run.spec.reviewers}
    questions = [Question(step, agent, purpose, "", shape, worktree.path, files=files) for agent, step in steps.items()]
    return Panel(run, questions, requests, ledger)


def as_one(opinions: Sequence[Opinion]) -> Review:
    """One reviewer's opinions of the parts of a change. A part rules only on the findings that it was shown."""
    reviews = [each.review for each in opinions]
    worst = min((review.verdict for review in reviews), key=VERDICTS.index)
    return Review(
        task_understanding=reviews[0].task_understanding,
        verdict=worst,
        result=" ".join(dict.fromkeys(review.result for review in reviews if review.verdict == worst)),
        key_findings=[finding for review in reviews for finding in review.key_findings],
        rulings=[r for e in opinions for r in e.review.rulings if r.finding_id.strip().upper() in e.request.findings],
        criteria=[criterion for review in reviews for criterion in review.criteria],
        specific_suggestions=[text for review in reviews for text in review.specific_suggestions],
        open_questions=[text for review in reviews for text in review.open_questions],
        uncertainty=" ".join(dict.fromkeys(review.uncertainty for review in reviews)).strip(),
    )
