"""The request, the spec and the state of `relay`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from ccbridge.agents.policy import Work
from ccbridge.core.blocks import Block, Section
from ccbridge.core.decide import Checked, CheckResult
from ccbridge.core.ledger import Proof
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AgentName, Record
from ccbridge.core.text import count
from ccbridge.system.spelling import join_command
from ccbridge.workflows.shared.contract import WorkflowRequest
from ccbridge.workflows.shared.loop_records import LoopSpec, LoopState

_FILES_SHOWN = 40
_OUTPUT_LINES_SHOWN = 12


@dataclass(frozen=True, kw_only=True)
class RelayRequest(WorkflowRequest):
    workflow: str = "relay"  # or "codify": Codex writes and Claude reviews, for two rounds at most
    task: str | None = None
    plan: str | None = None  # an accepted plan's run
    criteria: Sequence[str] = ()
    checks: Sequence[str] = ()
    setup: Sequence[str] = ()
    no_checks: bool = False
    allow: Sequence[str] = ()
    writer: AgentName | None = None
    reviewer: str | None = None
    rounds: int | None = None
    apply: bool = False
    branch: str | None = None
    is_from_agent: bool = False  # which cannot pass checks, and must ask its user for them


class Course(Record):
    """The user resumed a relay with another writer, other commands or other settings for them."""

    after_round: int
    earlier_author: str
    earlier_reviewer: str
    has_new_commands: bool
    has_note: bool


class StepOfPlan(Record):
    """What a relay is told when it is one part of a run with steps."""

    plan: str
    outline: str  # all the steps, and how each stands
    settled: list[str] = []
    proofs: list[Proof] = []  # of the steps that have landed
    is_last_review: bool = False  # of the whole change, which comes before any writer's turn
    start: str | None = None  # the work so far, if there is some
    baseline: Checked | None = None  # if the parent has measured it
    start_checked: Checked | None = None


class RelaySpec(LoopSpec):
    rounds_setting = "rounds"
    writes_code = True

    criteria: list[str] = []
    out_of_scope: list[str] = []
    checks: list[list[str]] = []
    setup: list[list[str]] = []
    checks_in: str = "."
    setup_in: str = "."
    protected: list[str] = []
    instruction: str | None = None  # given, so that no turn is spent on scoping
    needs_changing: list[str] = []  # files that the given instruction is known to concern
    must_close: list[str] = []  # findings that are the task
    reviewed_from: str | None = None  # the tree before the change that they are about
    left_open: list[str] = []  # findings that are known, and not part of it
    step: StepOfPlan | None = None
    courses: list[Course] = []
    apply: bool = False
    branch: str | None = None  # to deliver the work on, once it is accepted
    began_on: str | None = None  # the branch that was checked out, or HEAD

    def writing(self, agent: AgentName) -> list[Work]:
        return ["write code"] if agent == self.author else []

    @property
    def runs_commands(self) -> bool:
        return bool(self.checks) or self.settings.shell

    @property
    def start(self) -> str:
        return (self.step and self.step.start) or self.base.tree

    @property
    def trees(self) -> list[str]:
        return [self.base.tree, self.start, *filter(None, [self.reviewed_from])]

    @property
    def is_last_review(self) -> bool:
        return self.step is not None and self.step.is_last_review

    @property
    def tested_from(self) -> str:
        """The tree with the old tests. Each step's were tested, and ruled on, with that step."""
        return self.start if self.is_last_review else self.base.tree

    @property
    def needs_change(self) -> bool:
        """Findings can also be settled by rebutting them, and a step may only verify, or be done by another."""
        return not (self.must_close or self.step)

    @property
    def answers_for_notes(self) -> bool:
        return self.step is None or self.step.is_last_review

    @property
    def writes_checkout(self) -> bool:
        return self.apply

    @property
    def own_words(self) -> str:
        return "\n".join([super().own_words, self.step.plan if self.step else "", *self.criteria, *self.out_of_scope])

    @property
    def required_checks(self) -> list[str]:
        return list(map(join_command, self.checks))

    @property
    def earlier_proofs(self) -> list[Proof]:
        return self.step.proofs if self.step else []

    @property
    def course_changes(self) -> list[int]:
        return [course.after_round for course in self.courses]

    def seats(self, round: int) -> tuple[str, str]:
        ended = next((course for course in self.courses if round <= course.after_round), None)
        return (ended.earlier_author, ended.earlier_reviewer) if ended else super().seats(round)


class FileChange(Record):
    path: str
    status: str
    added: int
    removed: int
    renamed_from: str | None = None


class Commit(Record):
    snapshot: str
    message: str


class Committed(Record):
    """What a delivery left in the user's repository."""

    commit: str
    snapshots: list[str]  # of the run's commits at that time


class RelayState(LoopState):
    public = (
        "criteria",
        "checks",
        "baseline",
        "no_checks",
        "trend",
        "unsure",
        "summary",
        "files",
        "edited_tests",
        "applied",
        "branch",
        "partial",
    )
    writes_code = True

    baseline: list[CheckResult] = []
    no_checks: bool = False
    summary: str = ""
    commit_message: str = ""
    files: list[FileChange] = []
    edited_tests: list[str] = []
    needs_allowing: list[str] = []  # protected files that the task must change
    needs_other_setup: bool = False  # it fails on the untouched project
    promised_branch: str | None = None  # to be made once the work is accepted
    applied_tree: str | None = None  # the snapshot that was last applied to the checkout
    branch: str | None = None
    branched: Committed | None = None  # where ccb left that branch
    committed: Committed | None = None  # by `apply --commit`
    partial: bool = False  # the last delivery held only the accepted part of the run

    @property
    def commits(self) -> list[Commit]:
        """The work from the run's base on. The last one's snapshot is the run's."""
        return [Commit(snapshot=self.snapshot, message=self.commit_message or self.title)] if self.snapshot else []

    @property
    def shortfall(self) -> str:
        """If the patch holds only the accepted part of an unfinished run: a sentence that says which part."""
        return ""

    @property
    def has_patch(self) -> bool:
        return bool(self.files)

    @property
    def patch_tree(self) -> str | None:
        return commits[-1].snapshot if (commits := self.commits) else None

    @property
    def is_on_branch(self) -> bool:
        """Whether ccb has put the present work there."""
        return self.branched is not None and self.branched.snapshots[-1] == self.patch_tree

    @property
    def delivery_trees(self) -> list[str]:
        """Those that a later delivery may read."""
        earlier = [each.snapshots[-1] for each in (self.branched, self.committed) if each]
        return [*(each.snapshot for each in self.commits), *earlier, *filter(None, [self.applied_tree])]

    def commits_after(self, earlier: Committed | None) -> list[Commit]:
        """Those that it lacks. The last one is always among them, since it says where the work ends."""
        commits, had = self.commits, earlier.snapshots if earlier else []
        if had and had[-1] == self.patch_tree:
            return commits[-1:]
        same = takewhile(lambda pair: pair[0].snapshot == pair[1], zip(commits[:-1], had, strict=False))
        return commits[len(list(same)) :]

    def committed_as(self, commit: str) -> Committed:
        return Committed(commit=commit, snapshots=[each.snapshot for each in self.commits])

    def follow_up(self) -> None:
        super().follow_up()
        if self.applied:  # and its snapshot is still the one that was delivered
            self.applied, self.applied_tree = False, self.applied_tree or self.snapshot

    def next_commands(self) -> list[str] | None:
        if self.applied:
            return []
        if self.outcome is Outcome.ACCEPTED and self.parent:
            return [f"ccb show {self.parent}"]
        if self.outcome is Outcome.ACCEPTED and self.files:
            return self._ways_to_take()
        if self.outcome is Outcome.STALLED and (contested := [each.id for each in self.findings if each.is_contested]):
            dismiss = f'ccb dismiss {contested[0]} --run {self.run} --reason "WHY" && ccb resume {self.run}'
            return [f'ccb resume {self.run} --note "The test is right"', f"{dismiss}   # if the test is wrong"]
        if self.outcome is Outcome.BLOCKED and self.needs_allowing:
            flags = [word for path in self.needs_allowing for word in ("--allow", path)]
            return [join_command(["ccb", "resume", self.run, *flags])]
        if self.outcome is Outcome.FAILED and self.needs_other_setup and not self.parent:
            resume = f"ccb resume {self.run}"
            return [f'{resume} --setup "COMMAND"   # or "" for none', f"{resume}   # if the cause lay elsewhere"]
        return None

    def _ways_to_take(self) -> list[str]:
        apply = ["ccb", "apply", self.run]
        if self.branch and self.is_on_branch:
            return [join_command(["git", "log", "--stat", self.branch, "--"]), f"ccb show {self.run} --format md"]
        if self.branch and not self.undelivered:
            return [join_command([*apply, "--branch", self.branch])]
        return [join_command([*apply, "--commit"] if self.committed else apply)]

    def deliveries(self) -> Iterator[Block]:
        if self.branch:
            yield Block("item", f"{'on' if self.is_on_branch else 'earlier work is on'} the branch {self.branch}")
        elif self.promised_branch and self.outcome is not Outcome.ACCEPTED:
            yield Block("item", f"the branch {self.promised_branch} is made once all of the work is accepted")
        if self.committed:
            yield Block("item", f"committed as {self.committed.commit[:10]}")
        if self.partial:
            yield Block("item", "the last delivery was partial: only the steps accepted by then", "warning")

    def describe(self, common: list[Section]) -> list[Section]:
        own = [("Criteria", self._criteria()), ("Checks", self._checks()), ("Changes", self._changes())]
        return [*super().describe(common), *own]

    def _criteria(self) -> Iterator[Block]:
        for criterion in self.criteria:
            if not self.trend:
                yield Block("item", f"{criterion.id} not judged yet: {criterion.text}", "quiet")
                continue
            mark = "met" if criterion.met else "not met"
            yield Block("item", f"{criterion.id} {mark}: {criterion.text}", "good" if criterion.met else "bad")
            if not criterion.met and criterion.evidence:
                yield Block("detail", criterion.evidence, "quiet")

    def _checks(self) -> Iterator[Block]:
        if self.no_checks and not self.checks:
            yield Block("item", "None was run (--no-checks): only the review speaks for this work.", "warning")
        for result in self.checks:
            yield Block("item", f"{result.command}: {result.summary}", "good" if result.passed else "bad")
            if not result.passed and result.output.strip():
                yield Block("code", "\n".join(result.output.strip().split("\n")[-_OUTPUT_LINES_SHOWN:]))

    def _account(self) -> Iterator[Block]:
        if self.summary:
            yield Block("text", f"The writer says: {self.summary}")

    def _changes(self) -> Iterator[Block]:
        yield from self._account()
        for position, file in enumerate(self.files):
            status = f"renamed from {file.renamed_from}" if file.renamed_from else file.status
            lines = f"+{file.added} -{file.removed}"
            if file.path in self.edited_tests:
                what = (
                    "a test that one step added and another edited"
                    if status == "added"
                    else f"an existing test, {status}"
                )
                yield Block("item", f"{file.path} ({what}) {lines}", "warning")
            elif position < _FILES_SHOWN:
                yield Block("item", f"{file.path} ({status}) {lines}")
        if len(self.files) > _FILES_SHOWN:
            yield Block("item", f"{count(len(self.files), 'file')} in all; `ccb diff` shows them", "quiet")


STATE = RelayState
