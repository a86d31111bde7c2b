"""A run in progress: what a workflow is given to do its steps with."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Generic

from pydantic import ValidationError
from typing_extensions import TypeVar

from ccbridge.agents.contract import Access, Agent
from ccbridge.checks.private_values import project_mask
from ccbridge.core.errors import Cancelled, TurnFailure
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import RecordT, Usage
from ccbridge.core.secret_values import Mask, mask_record
from ccbridge.core.text import duration, one_line
from ccbridge.repo.git import Repo
from ccbridge.runs.events import EVENTS, Event, Watcher
from ccbridge.runs.journal import Journal
from ccbridge.runs.state import ModelUsed, Spec, State
from ccbridge.runs.store import RunFolder, damaged
from ccbridge.system import process

T = TypeVar("T")
SpecT_co = TypeVar("SpecT_co", bound=Spec, default=Spec, covariant=True)
StateT_co = TypeVar("StateT_co", bound=State, default=State, covariant=True)
Connected = Callable[[], dict[str, Agent]]  # waits for the preflight

_MOST_AT_ONCE = 8
# ccb reads these back, to find files, runs and findings by them.
_NAMING_FIELDS = {
    "key",
    "path",
    "file",
    "renamed_from",
    "branch",
    "edited_tests",
    "needs_allowing",
    "copied_to",
    "log",
    "folder",
    "files",
}
_CLOCK_GLANCE_SECONDS = 60


class Stop(Exception):
    """Ends the run at once, with an outcome that is never a success."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        assert outcome.exit_code != 0
        super().__init__(reason)
        self.outcome = outcome


def record_answer(folder: RunFolder, state: State, note: str) -> None:
    """For a run that is not going, and waits for the user."""
    assert state.waiting_at
    Journal(folder.path / "journal.jsonl", state.steps).record(answer_step(state.waiting_at), {"note": note})


def answer_step(step: str) -> str:
    return f"user/{step}"


def mask_of(repo: Repo, spec: Spec) -> Mask:
    return project_mask(repo, spec.base, spec.settings.credentials(), spec.trees[0])


@dataclass(frozen=True)
class Surroundings:
    """What a worker gives a run."""

    connected: Connected
    watcher: Watcher
    work_on_child: Callable[[RunFolder, "Surroundings"], None]
    parent: "Run | None" = None  # whose time and budget it shares


class Run(Generic[SpecT_co, StateT_co]):
    def __init__(
        self, folder: RunFolder, repo: Repo, spec: SpecT_co, state: StateT_co, surroundings: "Surroundings"
    ) -> None:
        self.folder, self.repo = folder, repo
        self.surroundings, self.parent = surroundings, surroundings.parent
        self._agents: dict[str, Agent] | None = None
        self.spec = spec
        self.state: Final = state
        self.settings = self.spec.settings
        self.credentials = self.settings.credentials()
        self.mask = mask_of(repo, self.spec)
        self.access = Access()  # for a question that names none
        self.journal = Journal(folder.path / "journal.jsonl", self.state.steps)
        self.group = process.Group()
        self.lock = threading.RLock()
        # A run and its children share these: the queue for checks, and each agent's usage limit once it is met.
        self.check_queue: threading.Lock = self.parent.check_queue if self.parent else threading.Lock()
        self.limits_met: dict[str, TurnFailure] = self.parent.limits_met if self.parent else {}
        self._slept_until = 0.0
        self._started = time.monotonic() - self.state.seconds

    def agents(self) -> dict[str, Agent]:
        """Their preflight runs while the first request is prepared. It raises here, before anything is spent."""
        with self.lock:
            if self._agents is None:
                self._agents = dict(self.surroundings.connected())
                for name, agent in self._agents.items():
                    self.state.accounts[name] = agent.account
                    if not self.parent:
                        self.emit("note", f"{name} {agent.version} is paid by {agent.account}")
            return self._agents

    def step(self, name: str, shape: type[RecordT], work: Callable[[], RecordT]) -> RecordT:
        """Do the work once, ever: a finished step is answered from the journal."""
        if self.has(name):
            try:
                return shape.model_validate(self.journal.results[name])
            except ValidationError as error:
                raise damaged(self.journal.path, f"step {name} cannot be read") from error
        process.raise_if_cancelled(self.group)
        result = work()
        self.journal.record(name, result.model_dump())
        self.save()
        return result

    def amend(self, **fields: Any) -> None:
        """Stores what could not be known when the spec was frozen."""
        self.spec = self.spec.changed(**fields)
        self.folder.save(self.spec)

    def untaken_notes(self, *, of_parent: bool = True) -> list[str]:
        """What the user has said to it, or to its parent, and no request has held yet."""
        inherited = [*self.parent.spec.notes, *self.parent.folder.notes_left()] if self.parent and of_parent else []
        return [note for note in dict.fromkeys([*inherited, *self.folder.notes_left()]) if note not in self.spec.notes]

    def take_notes(self) -> None:
        if self.parent:
            self.parent.take_notes()
        with self.lock:
            if notes := self.untaken_notes():
                self.amend(notes=[*self.spec.notes, *notes])
                if not self.parent:
                    self.emit("note", f"taking your note: {notes[-1]}")

    def has(self, step: str) -> bool:
        return step in self.journal.results

    @contextmanager
    def aside(self, job: Callable[[process.Group], T]) -> Iterator[Future[T]]:
        """Run a job during the block. If it has not finished by the end, it is stopped."""
        group = process.Group()
        with ThreadPoolExecutor(1) as pool:
            try:
                yield pool.submit(job, group)
            finally:
                group.cancel()

    def is_answered(self, step: str) -> bool:
        """Whether the user has resumed the run from here. If not, the workflow stops, and `resume` will."""
        answered = self.has(answer_step(step))
        self.state.waiting_at = None if answered else step
        return answered

    def together(self, jobs: Sequence[Callable[[], T]], *, finish_started: bool = False) -> list[T]:
        """Run jobs at the same time. The first failure stops the others, unless they are worth finishing."""
        if len(jobs) == 1:
            return [jobs[0]()]
        with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
            futures = [pool.submit(job) for job in jobs]
            if wait(futures, return_when=FIRST_EXCEPTION).not_done:
                pool.shutdown(wait=False, cancel_futures=True)
                if not finish_started:
                    self.group.cancel()
        errors = [error for future in futures if not future.cancelled() and (error := future.exception())]
        if errors:
            raise min(errors, key=lambda error: isinstance(error, Cancelled))
        return [future.result() for future in futures]

    def allow_seconds(self, minutes: float) -> float:
        """How long the next step may take. Raises when the run's own time is up."""
        if self.parent:
            return self.parent.allow_seconds(minutes)
        limit = self.settings.total_minutes * 60
        left = limit - (time.monotonic() - self._started)
        if left <= 0:
            self.state.limit_flag = f"--minutes {self.settings.total_minutes * 2:g}"
            raise Stop(Outcome.EXHAUSTED, f"The run used all of its {duration(limit)}.")
        return min(minutes * 60, left)

    def spend(self, agent: str, usage: Usage, used: ModelUsed) -> None:
        with self.lock:
            earlier = self.state.models.get(agent, used)
            self.state.models[agent] = earlier.model_copy(update=used.model_dump(exclude_none=True))
            self.state.usage[agent] = self.state.usage.get(agent, Usage()) + usage
        if self.parent:
            self.parent.spend(agent, usage, used)
            self.parent.save()

    def require_budget(self) -> None:
        """A turn under way is never cut off for its price: that would waste all of it."""
        if self.parent:
            self.parent.require_budget()
            return
        spent, tokens, cost = self.state.total_usage, self.settings.max_tokens, self.settings.max_cost
        if tokens and spent.tokens >= tokens:
            self.state.limit_flag = f"--max-tokens {spent.tokens * 2}"
            raise Stop(Outcome.EXHAUSTED, f"The run has used {spent.tokens:,} tokens; its budget is {tokens:,}.")
        if cost and spent.cost_usd and spent.cost_usd >= cost:
            self.state.limit_flag = f"--max-cost {spent.cost_usd * 2:.2g}"
            raise Stop(Outcome.EXHAUSTED, f"The run has cost ${spent.cost_usd:.2f}; its budget is ${cost:g}.")

    def sleep_until(self, moment: float) -> None:
        """By the wall clock, which also runs while a laptop sleeps. The wait is not charged to the run's time."""
        began = time.monotonic()
        try:
            while (left := moment - time.time()) > 0:
                process.pause(min(left, _CLOCK_GLANCE_SECONDS), self.group)
        finally:
            for run in filter(None, [self, self.parent]):
                with run.lock:  # turns that wait side by side are credited once
                    run._started += max(time.monotonic() - max(began, run._slept_until), 0)
                    run._slept_until = time.monotonic()

    def new_attempt(self, step: str) -> Path:
        """A folder that no attempt has used, so that an old output is never read again."""
        parent = self.folder.path / step
        folder = parent / f"attempt-{len(list(parent.glob('attempt-*'))) + 1}"
        folder.mkdir(parents=True)
        return folder

    def emit(self, kind: Any, text: str, step: str = "", actor: str = "ccb") -> None:
        event = Event(time=time.time(), kind=kind, step=step, actor=actor, text=one_line(self.mask(text), 400))
        with self.lock:
            with (self.folder.path / EVENTS).open("a", encoding="utf-8") as log:
                log.write(event.model_dump_json() + "\n")
            self.surroundings.watcher(event, self.shown_state())

    def warn(self, text: str) -> None:
        text = self.mask(text)
        with self.lock:
            if text not in self.state.warnings:
                self.state.warnings.append(text)
                self.emit("note", text)

    def note_masked(self, path: str) -> None:
        if path not in self.state.masked:
            self.state.masked.append(path)

    def for_agent(self, text: str) -> str:
        """Masked, except for what the user wrote, wherever that is repeated."""
        return self.mask(text, self.spec.own_words)

    def shown_state(self) -> StateT_co:
        """The only form in which the state leaves the run, so that no way of showing it needs a mask of its own."""
        return mask_record(self.state, self.mask, lambda field: field not in _NAMING_FIELDS)

    def save(self) -> None:
        with self.lock:
            self.state.seconds = time.monotonic() - self._started
            self.state.steps = len(self.journal.results)
            self.folder.save(self.shown_state())
