"""What a run stores: `spec.json`, frozen at the start, and `state.json`, what it has found so far."""

from pathlib import PurePath
from typing import Literal

from ccbridge.config import Settings
from ccbridge.core.debate import Spoken
from ccbridge.core.decide import CheckResult, Criterion
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AGENTS, AgentName, Record, Usage
from ccbridge.core.replies import Assignment
from ccbridge.repo.snapshots import Skipped, Snapshot
from ccbridge.repo.targets import Target

FORMAT = 1

Workflow = Literal["relay", "codify", "review", "ask", "plan", "debate", "reply"]
CODE_WORKFLOWS = ("relay", "codify")


class Document(Record):
    path: str
    text: str

    @property
    def stored_name(self) -> str:
        """Where a copy goes: a file from outside the repository must not land outside the run's folder."""
        path = PurePath(self.path)
        return "/".join(["outside", *path.parts[1:]]) if path.anchor else self.path


class Said(Record):
    """An agent's answer or conclusion, apart from its findings."""

    agent: str
    verdict: str
    text: str
    suggestions: list[str]
    questions: list[str]
    uncertainty: str


class Exchange(Record):
    question: str
    answers: list[Said]


class Candidate(Record):
    """A place that may share the fault of the finding `origin`."""

    id: str
    origin: str
    file: str
    line: int
    text: str
    status: str = "unverified"
    reason: str = ""


class Host(Record):
    """The open conversation that started a run."""

    side: str
    slot: str


class Pending(Record):
    """A question that the run has put to its caller."""

    step: str
    folder: str
    refused: str = ""  # what was wrong with the last answer


class Course(Record):
    """The user resumed a relay with another writer, other commands or other settings for them."""

    after_round: int
    earlier_author: str
    earlier_reviewer: str
    has_new_commands: bool
    has_note: bool


class DismissedHere(Record):
    """One of the run's own findings, dismissed while the run stood still."""

    id: str
    title: str
    reason: str
    round: int
    after_reviews: int


class EarlierLedger(Record):
    """The findings of a run that another version began. Its rules may have numbered them otherwise."""

    round: int  # they stood so after its review
    entries: list[Entry]


class Spec(Record):
    format: int = FORMAT
    workflow: Workflow
    checkout: str
    settings: Settings
    base: Snapshot
    task: str
    author: str | None = None
    reviewers: list[str]
    criteria: list[str] = []
    out_of_scope: list[str] = []
    instructions: list[Document] = []
    references: list[Document] = []
    checks: list[list[str]] = []
    setup: list[list[str]] = []
    checks_in: str = "."
    setup_in: str = "."
    protected: list[str] = []
    context: str = ""
    conversation: str = ""
    notes: list[str] = []  # from the user, on resuming
    courses: list[Course] = []
    slot: str | None = None  # of a debate held in open conversations
    host: Host | None = None
    transcript: str = ""  # of that conversation, if the agents may open it
    read_from: list[str] = []  # the files that held the task and the context
    session: str = ""  # of the conversation that came along
    apply: bool = False
    out: str | None = None
    dismissed: list[Entry] = []
    dismissed_here: list[DismissedHere] = []
    earlier_ledger: EarlierLedger | None = None
    warnings: list[str] = []
    # Files that a plan or a question names.
    mentioned: list[Document] = []
    missing: list[str] = []
    denied: list[str] = []  # patterns that an agent's own settings keep from it
    unsent: list[Skipped] = []
    earlier: list[Exchange] = []
    # A review's subject, and what it takes over from the last review of that.
    target: Target | None = None
    plan: Document | None = None
    focus: str = ""
    triager: str | None = None
    round: int = 1
    earlier_runs: list[str] = []
    carried: list[Entry] = []
    last_finding: int = 0
    reviewed_before: str | None = None
    seen_before: dict[str, str] = {}
    prompts: dict[str, str] = {}  # file name to SHA-256

    @property
    def documents(self) -> list[Document]:
        return [*self.instructions, *self.references, *filter(None, [self.plan])]

    @property
    def own_words(self) -> str:
        """What the user wrote for the agents. A secret in it is meant for them."""
        asked = [each.question for each in self.earlier]
        return "\n".join([self.task, self.context, self.focus, *self.notes, *self.criteria, *self.out_of_scope, *asked])

    def seats(self, round: int) -> tuple[str, str]:
        """The author and the reviewer of that round."""
        ended = next((course for course in self.courses if round <= course.after_round), None)
        return (ended.earlier_author, ended.earlier_reviewer) if ended else (self.author or "", self.reviewers[0])

    @property
    def judges_code(self) -> bool:
        return self.workflow in CODE_WORKFLOWS or (self.workflow == "review" and self.plan is None)

    @property
    def agents(self) -> list[AgentName]:
        return [name for name in AGENTS if name in (self.author, self.triager, *self.reviewers)]


class FileChange(Record):
    path: str
    status: str
    added: int
    removed: int
    renamed_from: str | None = None


class State(Record):
    format: int = FORMAT
    run: str
    workflow: Workflow
    title: str
    created: float
    seconds: float = 0
    pid: int | None = None
    outcome: Outcome | None = None
    reason: str = ""
    rounds: int = 0
    steps: int = 0
    starts: int = 0
    pending: Pending | None = None
    accounts: dict[str, str] = {}
    usage: dict[str, Usage] = {}
    findings: list[Entry] = []
    criteria: list[Criterion] = []
    trend: list[int] = []
    baseline: list[CheckResult] = []
    checks: list[CheckResult] = []
    no_checks: bool = False
    snapshot: str | None = None
    summary: str = ""
    files: list[FileChange] = []
    edited_tests: list[str] = []
    skipped: list[Skipped] = []
    seen: dict[str, str] = {}  # by a review: the version of each changed path that got a verdict
    masked: list[str] = []
    missing: list[str] = []
    key: str = ""
    compared: str = ""
    again: str = "ccb review"  # the command that reviews the same thing
    copied_to: list[str] = []
    answers: list[Said] = []
    candidates: list[Candidate] = []
    debate: list[Spoken] = []
    speaker: str = ""
    assignments: list[Assignment] = []
    waiting_at: str | None = None  # the step after which the user's word is needed
    unsure: str = ""  # what the last review of a relay or a plan could not establish
    not_covered: list[str] = []
    warnings: list[str] = []
    needs_allowing: list[str] = []  # protected files that the task must change
    limit_flag: str = ""  # what raises the limit that ended the run, unless that was its rounds
    resets_at: float | None = None
    applied: bool = False
    undelivered: str = ""  # why --apply or --out could not be done

    @property
    def doubts(self) -> list[str]:
        """What the reviewers could not establish. No format may show a verdict without it."""
        said = [f"{each.agent}: {each.uncertainty.strip()}" for each in self.answers if each.uncertainty.strip()]
        return [*said, *filter(None, [self.unsure])]

    @property
    def total_usage(self) -> Usage:
        return sum(self.usage.values(), Usage())
