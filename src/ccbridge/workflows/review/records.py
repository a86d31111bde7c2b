"""The request, the spec and the state of `review`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ccbridge.agents.policy import Work
from ccbridge.core.blocks import Block, Section, Tone, items
from ccbridge.core.ledger import Entry, worst_first
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AGENTS, CALLER, AgentName, Record
from ccbridge.core.replies import Answer
from ccbridge.repo.targets import Target
from ccbridge.runs.state import Document, Said, Spec, State
from ccbridge.workflows.shared.contract import WorkflowRequest

REVIEWS = ("review", "rebut")  # a rebuttal's run carries its review on


@dataclass(frozen=True, kw_only=True)
class ReviewRequest(WorkflowRequest):
    workflow: str = "review"
    base: str | None = None
    commit: str | None = None
    staged: bool = False
    pr: int | None = None
    plan: Document | None = None
    paths: Sequence[Path] = ()
    reviewer: str | None = None
    focus: str = ""
    verify: bool = False
    triager: str | None = None  # by default, the agent that did not review
    fresh: bool = False
    prove: bool = False
    setup: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class RebutRequest(WorkflowRequest):
    workflow: str = "rebut"
    finding: str
    reason: str
    run: str | None = None


class ReviewSpec(Spec):
    target: Target
    plan: Document | None = None
    focus: str = ""
    triager: str | None = None
    reviewed_before: str | None = None  # the last review's snapshot, and the versions that it saw
    seen_before: dict[str, str] = {}
    proves: bool = False
    setup: list[list[str]] = []
    setup_in: str = "."
    rebuttal: Answer | None = None  # the user's, when the run only rules on that

    def with_caller(self, agent: str) -> Self:
        return super().with_caller(agent).changed(triager=agent if self.triager == CALLER else self.triager)

    @property
    def agents(self) -> list[AgentName]:
        rebutted = [entry for entry in self.carried if self.rebuttal and entry.id == self.rebuttal.finding_id]
        seated = list(map(self.judge_of, rebutted)) or [self.triager or "", *self.reviewers]
        return [name for name in AGENTS if name in seated]

    def judge_of(self, entry: Entry) -> str:
        """Who rules on a finding."""
        return entry.raised_by[0] if entry.raised_by[0] in self.reviewers else self.reviewers[0]

    def writing(self, agent: AgentName) -> list[Work]:
        return ["write code"] if self.proves else []

    @property
    def runs_commands(self) -> bool:
        return self.proves

    @property
    def is_strangers(self) -> bool:
        return self.target.key.startswith("pr ")

    @property
    def judges_code(self) -> bool:
        return self.plan is None

    @property
    def subject(self) -> Document | None:
        return self.plan

    @property
    def own_words(self) -> str:
        return f"{super().own_words}\n{self.focus}\n{self.rebuttal.reason if self.rebuttal else ''}"

    @property
    def trees(self) -> list[str]:
        # The old tree comes first, because the change may be what puts a secret into the project.
        return [self.target.old, self.base.tree, *filter(None, [self.reviewed_before])]


class Candidate(Record):
    """A place that may share the fault of the finding `origin`."""

    id: str
    origin: str
    file: str
    line: int
    text: str
    status: str = "unverified"
    reason: str = ""


class ReviewState(State):
    public = ("compared", "candidates", "not_covered")
    skipped_heading = "Not reviewed"

    compared: str = ""
    candidates: list[Candidate] = []
    not_covered: list[str] = []
    key: str = ""
    again: str = "ccb review"  # the command that reviews the same thing
    seen: dict[str, str] = {}  # the version of each changed path that got a verdict

    def rounds_in_words(self) -> str:
        """A review takes one, and numbers it on from the review before."""
        return f"round {self.rounds} on this work" if self.rounds > 1 else super().rounds_in_words()

    def heading_of(self, said: Said) -> str:
        is_tested = any(entry.proof and entry.round == self.rounds for entry in self.findings)
        return f"{said.agent}: {said.verdict}{', before the tests' if is_tested and said.verdict == 'revise' else ''}"

    def next_commands(self) -> list[str] | None:
        match self.outcome:
            case Outcome.EMPTY:
                return ["ccb review --commit HEAD"] if self.key.startswith("branch ") else []
            case Outcome.REVISE:
                return self._after_findings()
            case Outcome.BLOCKED if any(each.source for each in self.skipped):
                return [f"{self.again}   # once you have dealt with what was not reviewed"]
            case Outcome.BLOCKED:  # a resume would only replay the verdict
                return [f'{self.again} --context "YOUR ANSWER"']
        return None

    def _after_findings(self) -> list[str]:
        serious = [entry for entry in worst_first(self.findings) if entry.blocks]
        is_proved = any(entry.has_failing_test for entry in serious)
        commands = [f"ccb fix {self.run}"] if serious and not self.key.startswith(("plan ", "pr ")) else []
        commands.append(
            f"{self.again}{' --prove' * is_proved}   # once {'you have fixed it' if commands else 'it is fixed'}"
        )
        arguable = [entry for entry in serious if not (entry.has_failing_test or entry.is_rebutted)]
        commands += [f'ccb rebut {entry.id} --run {self.run} --reason "WHY"' for entry in arguable[:1]]
        return commands + [f'ccb dismiss {entry.id} --run {self.run} --reason "WHY"' for entry in serious[:1]]

    def describe(self, common: list[Section]) -> list[Section]:
        uncovered = items(self.not_covered, "warning")
        return [*common, ("Similar places", self._candidates()), ("Not covered by the review", uncovered)]

    def _candidates(self) -> Iterator[Block]:
        for each in self.candidates:
            reason = f". {each.reason}" if each.status in ("refuted", "unsure") else ""
            tone: Tone = "quiet" if each.status == "refuted" else "warning"
            yield Block("item", f"{each.file}:{each.line}, like {each.origin}: {each.status}{reason}", tone)


STATE = ReviewState
