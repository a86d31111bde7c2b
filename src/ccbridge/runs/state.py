"""What a run stores: `spec.json`, frozen at the start, and `state.json`, what it has found so far."""

from typing import Literal

from ccbridge.config import Settings
from ccbridge.core.decide import CheckResult, Criterion
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record, Usage
from ccbridge.repo.snapshots import Skipped, Snapshot

FORMAT = 1

Workflow = Literal["relay", "codify"]


class Document(Record):
    path: str
    text: str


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
    prompts: dict[str, str] = {}  # file name to SHA-256


class FileChange(Record):
    path: str
    status: str
    added: int
    removed: int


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
    warnings: list[str] = []
    resets_at: float | None = None
    applied: bool = False

    @property
    def total_usage(self) -> Usage:
        return sum(self.usage.values(), Usage())
