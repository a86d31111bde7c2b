"""What every run stores, in `spec.json` and `state.json`. Each workflow adds its own fields in a subclass."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, ClassVar, Protocol, Self

from pydantic import ConfigDict, field_validator

from ccbridge.agents.policy import Work
from ccbridge.config import Settings
from ccbridge.core.blocks import Block, Section
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AGENTS, CALLER, AgentName, Record, RecordT, Usage
from ccbridge.core.text import count, fence, some
from ccbridge.repo.snapshots import Skipped, Snapshot

FORMAT = 1


class Document(Record):
    path: str
    text: str

    @property
    def stored_name(self) -> str:
        """Where a copy goes: a file from outside the repository must not land outside the run's folder."""
        path = PurePath(self.path)
        return "/".join(["outside", *path.parts[1:]]) if path.anchor else self.path


class Instruction(Document):
    scope: list[str] = []  # patterns for the paths that it applies to; none means all
    imported_by: str = ""
    loaded_by: str = ""  # the agent whose CLI sends this text by itself

    @property
    def applies_to(self) -> str:
        return some([pattern.removeprefix("/") for pattern in self.scope], 12)

    @property
    def section(self) -> str:
        """As it stands in a prompt."""
        owner = "The user's own conventions" if PurePath(self.path).anchor else "Project conventions"
        scope = f" (only for {self.applies_to})" if self.scope else ""
        return f"\n## {owner}: {self.path}{scope}\n\n{fence(self.text)}"


class Said(Record):
    """An agent's answer or conclusion, apart from its findings."""

    agent: str
    verdict: str
    text: str
    suggestions: list[str]
    questions: list[str]
    uncertainty: str


class ModelUsed(Record):
    """None stands for the CLI's own default."""

    model: str | None = None
    effort: str | None = None


class Host(Record):
    """The open conversation that started a run."""

    side: str
    slot: str


class Pending(Record):
    """A question that the run has put to its caller."""

    step: str
    folder: str
    refused: str = ""  # what was wrong with the last answer


class DismissedHere(Record):
    """One of the run's own findings, dismissed while the run stood still."""

    id: str
    title: str
    reason: str
    round: int
    after_reviews: int


class Spec(Record):
    """What a run was asked to do. Only a resume or a dismissal stores a changed one."""

    model_config = ConfigDict(frozen=True, extra="allow")  # read as this class, it keeps its workflow's own fields
    rounds_setting: ClassVar[str | None] = None  # what `resume --rounds` raises
    writes_code: ClassVar[bool] = False

    format: int = FORMAT
    workflow: str
    checkout: str
    settings: Settings
    base: Snapshot
    task: str
    author: str | None = None
    reviewers: list[str]
    instructions: list[Instruction] = []
    other_instructions: list[Instruction] = []  # for paths that the work may come to touch
    references: list[Document] = []
    context: str = ""
    notes: list[str] = []  # from the user, on resuming
    read_from: list[str] = []  # the files that held the task and the context
    denied: list[str] = []  # patterns that an agent's own settings keep from it
    warnings: list[str] = []
    prompts: dict[str, str] = {}  # file name to SHA-256
    parent: str | None = None  # the run that this one is a part of
    # The files that the task names.
    mentioned: list[Document] = []
    missing: list[str] = []
    unsent: list[Skipped] = []
    # The conversation that started the run.
    host: Host | None = None
    session: str = ""
    conversation: str = ""
    transcript: str = ""  # if the agents may open it
    # Where its ledger starts.
    round: int = 1
    earlier_runs: list[str] = []
    carried: list[Entry] = []
    last_finding: int = 0
    dismissed: list[Entry] = []
    dismissed_here: list[DismissedHere] = []

    @field_validator("settings", mode="before")
    @classmethod
    def _read_leniently(cls, table: Any) -> Any:
        return Settings.without_unknown(table)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def with_caller(self, agent: str) -> Self:
        """The same, with this agent in each seat that the calling conversation had."""
        reviewers = [agent if seat == CALLER else seat for seat in self.reviewers]
        return self.changed(author=agent if self.author == CALLER else self.author, reviewers=reviewers, host=None)

    def with_earlier_words(self, edit: "RecordEdit") -> Self:
        """The same, with an edit to all that it quotes of earlier runs."""
        return self.changed(carried=list(map(edit, self.carried)), dismissed=list(map(edit, self.dismissed)))

    @property
    def agents(self) -> list[AgentName]:
        return [name for name in AGENTS if name in (self.author, *self.reviewers)]

    @property
    def readers(self) -> list[str]:
        """Its agents, and the one whose conversation started it."""
        return [*self.agents, *([self.host.side] if self.host else [])]

    @property
    def headless_agents(self) -> list[AgentName]:
        return self.agents

    def writing(self, agent: AgentName) -> list[Work]:
        """What the agent has to do besides answering."""
        return []

    @property
    def runs_commands(self) -> bool:
        return False

    @property
    def writes_checkout(self) -> bool:
        return False

    @property
    def answers_for_notes(self) -> bool:
        """Whether it must see to all that the user says while it runs. One step of many need not."""
        return True

    @property
    def judges_code(self) -> bool:
        return self.writes_code

    @property
    def subject(self) -> Document | None:
        """The plan that the run is about, if it is about one."""
        return None

    @property
    def documents(self) -> list[Document]:
        return [*self.instructions, *self.references, *filter(None, [self.subject])]

    @property
    def own_words(self) -> str:
        """What the user wrote for the agents. A secret in it is meant for them."""
        return "\n".join([self.task, self.context, *self.notes])

    @property
    def trees(self) -> list[str]:
        """Those that it reads. The first holds what the project has made public."""
        return [self.base.tree]


class RecordEdit(Protocol):
    def __call__(self, record: RecordT, /) -> RecordT: ...


class State(Record):
    """What a run has found so far. `lifecycle` moves it from status to status."""

    model_config = ConfigDict(extra="allow")
    public: ClassVar[tuple[str, ...]] = ()  # the fields that a workflow adds to `--json`
    writes_code: ClassVar[bool] = False
    skipped_heading: ClassVar[str] = "Not shown to the agents"

    format: int = FORMAT
    run: str
    workflow: str
    title: str
    created: float
    parent: str | None = None
    outcome: Outcome | None = None
    reason: str = ""
    seconds: float = 0
    rounds: int = 0
    accounts: dict[str, str] = {}
    models: dict[str, ModelUsed] = {}
    usage: dict[str, Usage] = {}
    answers: list[Said] = []
    findings: list[Entry] = []
    skipped: list[Skipped] = []
    masked: list[str] = []
    missing: list[str] = []
    warnings: list[str] = []
    resets_at: float | None = None
    applied: bool = False
    copied_to: list[str] = []
    undelivered: str = ""  # why --apply or --out could not be done
    # For ccb alone.
    pid: int | None = None
    steps: int = 0
    starts: int = 0
    snapshot: str | None = None
    pending: Pending | None = None
    waiting_at: str | None = None  # the step after which the user's word is needed
    limit_flag: str = ""  # what raises the limit that ended the run, unless that was its rounds

    @property
    def doubts(self) -> list[str]:
        """What the reviewers could not establish. No format may show a verdict without it."""
        return [f"{each.agent}: {each.uncertainty.strip()}" for each in self.answers if each.uncertainty.strip()]

    @property
    def total_usage(self) -> Usage:
        return sum(self.usage.values(), Usage())

    def reviews_since(self, round: int, spec: Spec) -> int:
        """How many of its reviews a dismissal, made now, of a finding from that round comes after."""
        return int(round == spec.round)

    @property
    def has_patch(self) -> bool:
        return False

    @property
    def takes_follow_ups(self) -> bool:
        """Whether a note can set it going again once it is accepted."""
        return False

    @property
    def is_preview(self) -> bool:
        """Whether it has only shown what it would do, and can go on to do that."""
        return False

    @property
    def findings_run(self) -> str:
        """The run in which its findings are settled."""
        return self.run

    def follow_up(self) -> None:
        """Makes an accepted run one that has yet to end."""
        self.outcome, self.reason = None, ""

    def as_of_now(self, seconds: float | None) -> None:
        """For showing. `seconds` have passed since it was stored, if its worker is alive."""
        self.seconds += seconds or 0

    def own_json(self) -> dict[str, Any]:
        return self.model_dump(include=set(self.public))

    def rounds_in_words(self) -> str:
        return count(self.rounds, "round")

    def deliveries(self) -> Iterator[Block]:
        """Where its work has gone, apart from the checkout's files."""
        return iter(())

    def heading_of(self, said: Said) -> str:
        return said.agent

    def describe(self, common: list[Section]) -> list[Section]:
        """The report's sections, given those of the answers and findings."""
        return common

    def next_commands(self) -> list[str] | None:
        """What to type after this outcome. None leaves it to the usual ways of resuming."""
        return None
