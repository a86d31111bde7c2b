"""What a checkout's runs do from now on, as lines. It only reads, and looks at no run while none is active."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ccbridge.core.errors import CcbError
from ccbridge.core.outcomes import Outcome
from ccbridge.runs.events import EVENTS, Event, EventReader
from ccbridge.runs.lifecycle import RUNNING
from ccbridge.runs.state import State
from ccbridge.runs.store import ACTIVE, RunFolder
from ccbridge.workflows.registry import state_of
from ccbridge.workflows.shared.loop_records import LoopState

_MARKS = {"began": "▶", "started": "…", "finished": "✓", "failed": "✗", "note": "·"}
_FILE_CLOCK_LAG = 0.02  # seconds by which a file's time can precede its last event's


class News(NamedTuple):
    run: str
    text: str
    time: float | None = None  # None for now
    colour: str | None = None


class RunsFollower:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._markers: tuple[int, list[str]] | None = None
        self._damaged: set[RunFolder] = set()
        self._following: dict[RunFolder, _RunFollower] = {}
        self._told = {each: _changed_at(each.path / EVENTS) for each in self._folders() if not each.is_marked_active()}

    def read(self) -> Iterator[News]:
        self._find_runs()
        for folder, follower in list(self._following.items()):
            try:
                yield from follower.read()
            except (CcbError, OSError) as error:  # one run must not end the watch
                follower.has_ended = True
                self._damaged.add(folder)
                yield News(folder.id, str(error) if folder.path.exists() else "■ removed", colour="red")
            if follower.has_ended:
                self._told[folder] = follower.read_up_to
                del self._following[folder]
                self._markers = None  # it may have been resumed already

    def _find_runs(self) -> None:
        active = self._home / ACTIVE
        # The folder's time also tells of a run that began and ended between two looks.
        markers = _changed_at(active), os.listdir(active) if active.exists() else []
        if markers == self._markers:
            return
        self._markers, folders = markers, self._folders()
        marked = {each.id for each in folders if each.id in markers[1] and each.is_marked_active()}
        for folder in folders:
            with suppress(CcbError, OSError):  # `ccb runs` names a damaged run
                told = self._told.get(folder, 0)
                is_due = folder.id in marked or _changed_at(folder.path / EVENTS) != told
                if is_due and folder not in self._following and not folder.state().parent:
                    self._following[folder] = _RunFollower(folder, told / 1e9 + _FILE_CLOCK_LAG)

    def _folders(self) -> list[RunFolder]:
        return [each for each in map(RunFolder, sorted(self._home.glob("runs/[0-9]*"))) if each not in self._damaged]


class _RunFollower:
    """One run, from its latest start to its ending."""

    def __init__(self, folder: RunFolder, since: float) -> None:
        self._folder, self._since, self._events = folder, since, EventReader(folder.path)
        self._states = {folder: 0}  # its own and its parts', with the time of the last one read
        self._steps: set[str] = set()
        self._judged: set[News] = set()
        self._doing: dict[str, str] = {}
        self.has_ended, self.read_up_to = False, 0

    def read(self) -> Iterator[News]:
        # Asked first, so that all that came before the ending is read below.
        state, status = (None, RUNNING) if self._folder.is_marked_active() else self._folder.look()
        self.read_up_to = _changed_at(self._folder.path / EVENTS)
        events = self._events.read()
        began = max((number for number, event in enumerate(events) if event.kind == "began"), default=0)
        for event in events[began:]:
            self._find_part(event.step.partition("/")[0])
            if event.kind != "activity" and event.time > self._since:
                yield self._told(event)
        for folder, seen in self._states.items():
            if (changed := _changed_at(folder.path / "state.json")) != seen or state:
                self._states[folder] = changed
                fresh = [news for news in _judgements(state_of(folder)) if news not in self._judged]
                self._judged.update(fresh)
                yield from fresh
        if state and status != RUNNING:
            self.has_ended = True
            yield _ending(state, status)

    def _find_part(self, name: str) -> None:
        """A part's events come through its parent, under its id. Its findings do not."""
        if name.isalnum() and name not in self._steps:
            self._steps.add(name)
            self._states |= {RunFolder(path): 0 for path in self._folder.path.parent.glob(f"[0-9]*-{name}")}

    def _told(self, event: Event) -> News:
        text = event.text
        if event.kind == "started":
            self._doing[event.step] = text
        elif event.actor != "ccb" and event.kind != "note" and event.step in self._doing:
            text = f"{self._doing.pop(event.step)}: {text}"
        actor = "" if event.actor == "ccb" else f"{event.actor}: "
        colour = "red" if event.kind == "failed" else None
        return News(self._folder.id, f"{_MARKS[event.kind]} {actor}{text}", event.time, colour)


def _judgements(state: State) -> Iterator[News]:
    for played in state.played if isinstance(state, LoopState) else ():
        if played.verdict:
            yield News(state.run, f"round {played.number}, {played.verdict}: {played.result}")
    for said in state.answers:
        yield News(state.run, f"{state.heading_of(said)}: {said.text}")
    for entry in state.findings:
        colour = "yellow" if entry.status == "open" else None
        yield News(state.run, f"{entry.id} {entry.severity}, {entry.status}: {entry.title}", colour=colour)


def _ending(state: State, status: str) -> News:
    is_success = isinstance(status, Outcome) and status.exit_code == 0 and not state.undelivered
    undelivered = state.undelivered and f"Not delivered: {state.undelivered}"
    words = [f"■ {state.workflow} {status}.", undelivered, state.reason, *state.doubts]
    return News(state.run, " ".join(filter(None, words)), colour="green" if is_success else "red")


def _changed_at(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return 0
