"""What every adapter promises: one fresh, confined process per turn, ending in text or a named failure."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ccbridge.agents.policy import Obstacle
from ccbridge.config import AgentSettings
from ccbridge.core.records import Record, Usage
from ccbridge.system.cancellation import Group

# In place of the vendor's system prompt, most of which is about editing and about talking with a person.
READER_PROMPT = Path(__file__).with_name("reader.md")


class Session(Record):
    """A writer's conversation, as it stood when a turn ended."""

    id: str
    transcript: str
    spent: Usage  # in all its turns


@dataclass(frozen=True)
class ToolServer:
    """A stdio MCP server of ccb's, whose tools need no approval."""

    argv: Sequence[str]
    tools: Sequence[str]
    seconds: float  # for one call


@dataclass(frozen=True)
class Access:
    """What a turn may reach, beyond reading its worktree."""

    unreadable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    read_only: Sequence[Path] = ()  # although inside a writable folder
    variables: Mapping[str, str | None] = field(default_factory=dict)  # for an agent's own shell; None removes one
    server: ToolServer | None = None


@dataclass(frozen=True)
class Restrictions:
    """What the user's settings forbid an agent. ccb's tools must not be a way around them."""

    unreadable: Sequence[str] = ()  # patterns in the project
    uneditable: Sequence[str] = ()
    unreadable_outside: Sequence[str] = ()  # absolute globs
    commands: Sequence[str] = ()  # globs for a whole command


@dataclass(frozen=True)
class InstructionFiles:
    """The instructions that a CLI loads by itself in the user's own conversations."""

    # Of each group, the first name that exists. One that ends in a slash is a folder of rules.
    in_each_folder: Sequence[Sequence[str]]
    personal: Sequence[Path]  # files, or folders of rules
    loads_personal: bool = False  # in ccb's turns too
    looks_above: bool = False  # the project's root
    excluded: Sequence[str] = ()  # absolute globs
    imports: Callable[[str], list[str]] = lambda text: []
    hops: int = 0  # how far imports are followed
    paths: Callable[[str], list[str]] = lambda text: []  # the globs that a rule limits itself to


@dataclass(frozen=True)
class Turn:
    prompt: Path  # sent on stdin
    schema: dict[str, Any] | None  # None when the prompt itself carries the schema
    worktree: Path
    folder: Path  # new for each attempt; the raw logs go here
    seconds: float
    writes: bool = False
    protected: Sequence[str] = ()  # gitignore-style patterns that a writer may not edit
    only: str | None = None  # the one file that a writer may edit
    access: Access = field(default_factory=Access)
    must_see_all: bool = False  # fails as `overflow` if it outgrows its context, `refused` if it may read nothing
    is_verdict: bool = False
    keeps_session: bool = False
    session: Session | None = None  # the one to go on with
    group: Group | None = None
    on_progress: Callable[[str], None] = lambda activity: None


@dataclass
class Trace:
    """What an attempt did and spent. It is filled in as the turn goes, so a failed turn has one too."""

    command: Sequence[str] = ()
    exit_code: int | None = None
    model: str | None = None
    effort: str | None = None
    usage: Usage | None = None  # of this turn alone
    written: list[str] = field(default_factory=list)  # with the agent's own file tools
    session: Session | None = None


class Agent(Protocol):
    """A CLI that has shown that it can do a turn."""

    account: str  # who pays, in a few words; never a secret
    version: str

    def take(self, turn: Turn, trace: Trace) -> str:
        """The final answer's text, not yet validated. Raises `TurnFailure` or `Cancelled`."""


class Connection(NamedTuple):
    settings: AgentSettings
    checkout: Path
    is_untracked: Callable[[str], bool]  # if so, the user wrote that settings file, and its commands may run
    check_sandbox: bool = True


class Adapter(NamedTuple):
    """What a CLI offers before it is connected."""

    connect: Callable[[Connection], Agent]  # calls no model; raises `UsageError`
    home: Callable[[], Path]
    private_paths: Callable[[], list[Path]]  # where it keeps keys and conversations
    key_variables: Callable[[], list[str]]  # they hold credentials although their names may not say so
    restrictions: Callable[[Path], Restrictions]  # in this checkout
    instruction_files: Callable[[Callable[[str], str]], InstructionFiles]  # given a reader of the project's settings
    obstacles: Callable[[], Iterable[Obstacle]]  # in an administrator's policy
    has_own_shell: bool
    denies_quotes: bool  # its deny rules also bind what ccb and other agents quote to it
    plans_folder: Callable[[], Path] | None = None
