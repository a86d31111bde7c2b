"""Run folders. Each has one writer, the holder of its lock. Damaged state is an error, never a reset."""

import json
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ccbridge.config import explain
from ccbridge.core.errors import CcbError, UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record, RecordT
from ccbridge.places import after_moves, record_owner
from ccbridge.repo.git import Repo
from ccbridge.runs.events import Event, Watcher
from ccbridge.runs.lifecycle import INTERRUPTED, RUNNING
from ccbridge.runs.state import Spec, State
from ccbridge.system.platform import patiently, remove_tree, write_durably

SpecT = TypeVar("SpecT", bound=Spec)
StateT = TypeVar("StateT", bound=State)

PATCH, DRAFT, DEBATE = "changes.patch", "draft.md", "debate.md"
ANSWER = "answer.json"
ACTIVE = "active"
_RUN_NAME = re.compile(r"\d{8}-\d+-[0-9a-f]+")
_STARTING = "starting.lock"
_LOCK_PATIENCE = 1  # seconds; a listing holds the lock for an instant


def to_json(record: Record) -> str:
    # Through `json`, which can hold a file name that is not valid UTF-8.
    return json.dumps(record.model_dump(), indent=1)


def damaged(path: Path, problem: object, remedy: str = "delete it") -> CcbError:
    if isinstance(problem, OSError) and not isinstance(problem, FileNotFoundError | IsADirectoryError):
        return CcbError(f"{path} cannot be read ({problem.strerror}). Fix that, then try again.")
    run = next((RunFolder(folder) for folder in path.parents if _RUN_NAME.fullmatch(folder.name)), None)
    remedy = f"remove the run with `ccb discard {run.id} --force`" if run else remedy
    return CcbError(f"{path} is damaged ({problem}). Restore it, or {remedy}.")


def load(path: Path, shape: type[RecordT], remedy: str = "delete it") -> RecordT:
    """A shape's default `format` is the newest that this version reads."""
    newest = shape.model_fields.get("format")
    try:
        stored = json.loads(patiently(path.read_bytes))
        if newest and not (isinstance(stored, dict) and isinstance(stored.get("format"), int)):
            raise ValueError("it names no format")
        if newest and stored["format"] > newest.default:
            raise UsageError(f"{path} was written by a newer ccb (format {stored['format']}). Upgrade ccb.")
        return shape.model_validate(stored)
    except (OSError, ValueError) as error:
        raise damaged(path, explain(error) if isinstance(error, ValidationError) else error, remedy) from error


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def id(self) -> str:
        return self.path.name.rpartition("-")[2]

    @property
    def worktrees(self) -> Path:
        """Where release 0.1 kept a run's copies. One that was killed may have left work there."""
        return self.path.parents[1] / "worktrees" / self.id

    @property
    def _mark(self) -> Path:
        return self.path.parents[1] / ACTIVE / self.id

    def stop_request(self, pid: int) -> Path:
        """Named by the worker and not by the run, since a run's steps share its worker."""
        return self.path.parents[1] / f"stop-{pid}"

    def parent(self) -> "RunFolder | None":
        """The run that it is a part of, while that is stored."""
        name = self.state().parent
        return next(map(RunFolder, self.path.parent.glob(f"[0-9]*-{name}")), None) if name else None

    def stamp_of_child(self, number: int) -> str:
        """Children are listed in their order below their parent, which so remains the latest run."""
        day, time_of_day, _ = self.path.name.split("-")
        return f"{day}-{max(int(time_of_day) - number, 0):0{len(time_of_day)}}"

    def spec(self) -> Spec:
        return self.spec_as(Spec)

    def spec_as(self, shape: type[SpecT]) -> SpecT:
        spec = load(self.path / "spec.json", shape)
        return spec.changed(checkout=self.after_moves(spec.checkout))

    def after_moves(self, path: str) -> str:
        """Where a path in the project is now."""
        return after_moves(self.path.parents[1], path)

    def state(self) -> State:
        return self.state_as(State)

    def state_as(self, shape: type[StateT]) -> StateT:
        return load(self.path / "state.json", shape)

    def leave_note(self, note: str) -> Path:
        """For the run's worker, which alone may write its other files."""
        (self.path / "notes").mkdir(exist_ok=True)
        write_durably(file := self.path / "notes" / f"{time.time_ns()}.md", note.encode(errors="replace"))
        return file

    def notes_left(self) -> list[str]:
        return [file.read_text(encoding="utf-8") for file in sorted(self.path.glob("notes/[0-9]*.md"))]

    def save(self, record: Spec | State) -> None:
        write_durably(self.path / ("spec.json" if isinstance(record, Spec) else "state.json"), to_json(record))

    @contextmanager
    def locked(self, seconds: float = _LOCK_PATIENCE) -> Iterator[None]:
        lock = FileLock(self.path / "lock")
        try:
            held = lock.acquire(timeout=seconds, poll_interval=0.01)
        except Timeout:
            raise UsageError(f"Run {self.id} is still going. Wait for it, or stop it first.") from None
        with held:
            yield

    @contextmanager
    def marked_active(self, watcher: Watcher) -> Iterator[Watcher]:
        """Lets the status line find a run without reading any state. Yields `watcher`, made to note each stage too."""
        mark = self._mark
        mark.parent.mkdir(exist_ok=True)
        mark.write_text(f"{os.getpid()} {self.state().workflow}\n", encoding="utf-8")
        busy: dict[str, str] = {}

        def note_stage(event: Event, state: State) -> None:
            if event.kind in ("started", "finished", "failed"):
                busy.pop(event.step, None)
                if event.kind == "started":
                    busy[event.step] = event.text if event.actor == "ccb" else f"{event.actor} {event.text}"
                # Appended, so that a reader never meets an empty file. A stage is not worth failing a run for.
                with suppress(OSError), mark.open("a", encoding="utf-8", errors="replace") as file:
                    file.write(", ".join(dict.fromkeys(busy.values())) + "\n")
            watcher(event, state)

        try:
            yield note_stage
        finally:
            patiently(lambda: mark.unlink(missing_ok=True))

    def is_marked_active(self) -> bool:
        """Takes no lock, so it may be asked often, and of a run that is being removed."""
        import psutil

        try:
            return psutil.pid_exists(int(self._mark.read_bytes().partition(b" ")[0]))
        except (OSError, ValueError):
            return False

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Held by whoever detaches a worker, until that has taken the run's own lock."""
        with FileLock(self.path / _STARTING):
            yield
            with suppress(OSError):  # a file that stays only costs each listing a look at it
                (self.path / _STARTING).unlink()

    def is_starting(self) -> bool:
        if not (self.path / _STARTING).exists():
            return False
        try:
            with FileLock(self.path / _STARTING, blocking=False):
                return False
        except Timeout:
            return True

    def unfinished_patches(self) -> list[Path]:
        """What writers had written when their turns were cut short, the latest last."""
        return sorted(self.path.glob("*/*/unfinished/*/changes.patch"), key=os.path.getmtime)

    def is_running(self, patience: float = 0.03) -> bool:
        if self.is_starting():
            return True
        try:
            with self.locked(patience):
                return False
        except UsageError:
            return True

    def look(self) -> tuple[State, str]:
        """The state and its status: the outcome, `running`, or `interrupted` when its worker is gone."""
        if self.is_starting():
            return self.state().model_copy(update={"outcome": None, "reason": ""}), RUNNING
        state = self.state()
        if state.outcome is None:
            if self.is_running():
                return state, RUNNING
            state = self.state()  # it may have ended just now
        return state, state.outcome or INTERRUPTED

    def remove(self) -> None:
        """Not while its lock is held: Windows cannot remove an open file."""
        remove_tree(self.worktrees)
        remove_tree(self.path)


def create_run(repo: Repo, spec: Spec, title: str, files: dict[str, str], stamp: str | None = None) -> RunFolder:
    """`stamp` starts the folder's name, and so decides its place among the others."""
    taken = {folder.id for folder in list_runs(repo)}
    while (run_id := os.urandom(3).hex()) in taken:
        pass
    name = f"{stamp or format(datetime.now(UTC), '%Y%m%d-%H%M%S%f')}-{run_id}"
    # Built under a hidden name, so that a listing never meets half a run.
    draft = RunFolder(repo.home / "runs" / f".{name}")
    for relative, text in files.items():
        (draft.path / relative).parent.mkdir(parents=True, exist_ok=True)
        (draft.path / relative).write_bytes(text.encode(errors="replace"))
    record_owner(repo.home, repo.root)
    draft.save(spec)
    draft.save(State(run=run_id, workflow=spec.workflow, title=title, created=time.time(), parent=spec.parent))
    return RunFolder(patiently(lambda: draft.path.rename(draft.path.with_name(name))))


def trees_of(spec: Spec, state: State, steps: Iterable[Mapping[str, Any]]) -> list[str]:
    """All that a resume, an apply or the next review may read."""
    proofs = [
        tree
        for entry in [*spec.carried, *state.findings]
        if entry.proof
        for tree in (entry.proof.tree, entry.proof.passed_on)
    ]
    named = [*spec.trees, state.snapshot, *proofs]
    return [tree for tree in [*named, *(step.get("snapshot") for step in steps)] if tree]


def runs_left_behind(repo: Repo) -> str:
    """A hint, when this project has runs under a path that is gone and ccb cannot tell that the folder moved here."""
    for runs in repo.home.parent.glob("*/runs"):
        with suppress(CcbError, ValueError):
            spec = RunFolder(max(runs.glob("[0-9]*"))).spec()
            if not os.path.exists(spec.checkout) and spec.base.head and repo.present([spec.base.head]):
                return (
                    f" This project has runs from {spec.checkout}, which is gone. "
                    "If you moved that folder here, move it back to use them."
                )
    return ""


def list_runs(repo: Repo) -> list[RunFolder]:
    """Newest first."""
    return [RunFolder(path) for path in sorted((repo.home / "runs").glob("[0-9]*"), reverse=True)]


def finished_runs(
    repo: Repo, workflows: Collection[str], outcomes: Sequence[Outcome], shape: type[StateT]
) -> Iterator[tuple[RunFolder, StateT]]:
    for folder in list_runs(repo):
        with suppress(CcbError):  # `ccb runs` names a damaged run; it must not stop new ones
            state = folder.state_as(shape)
            if state.workflow in workflows and state.outcome in outcomes:
                yield folder, state


def find_run(repo: Repo, prefix: str | None, fits: Callable[[State], bool] | None = None) -> RunFolder:
    """The run with this id or, without one, the latest that fits."""
    runs = list_runs(repo)
    if not runs:
        raise UsageError(
            f"{repo.root} has no runs yet. Start one, for example with `ccb review`.{runs_left_behind(repo)}"
        )
    if prefix is None:
        return next((run for run in runs if fits is None or fits(run.state())), runs[0])
    matches = [run for run in runs if run.id.startswith(prefix)]
    if len(matches) != 1:
        raise UsageError(f"{'Several runs start' if matches else 'No run starts'} with `{prefix}`. See `ccb runs`.")
    return matches[0]
