"""Codex resumes only threads in its own folder. A writer's thread is there only while a turn runs."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ccbridge.agents.codex.settings import codex_home
from ccbridge.agents.contract import Turn
from ccbridge.agents.installed import state_folder
from ccbridge.places import state_home

Delete = Callable[[str], bool]  # has Codex delete a thread, and says whether it is gone
_MARKS = "threads"


class Thread(ExitStack):
    """On exit, the thread is moved to the turn's folder."""

    def __init__(self, turn: Turn, delete: Delete) -> None:
        super().__init__()
        self._turn, self._delete = turn, delete
        self.id: str | None = None
        self.transcript: Path | None = None

    def restore(self) -> None:
        if session := self._turn.session:
            self.started(session.id)
            kept = Path(session.transcript)
            # Codex files a thread under the date in its name: rollout-YYYY-MM-DDT...
            day = codex_home().joinpath("sessions", *kept.name.partition("T")[0].split("-")[1:])
            day.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(kept, day / kept.name)

    def started(self, thread_id: str) -> None:
        """A locked mark names the thread, so that a later ccb can delete it if this one is killed."""
        if thread_id != self.id:
            self.id, mark = thread_id, state_folder(_MARKS) / thread_id
            self.enter_context(FileLock(mark.with_suffix(".lock")))
            mark.touch()
            self.callback(self._take_out, mark)

    def _take_out(self, mark: Path) -> None:
        for rollout in _rollouts(mark.name):
            self.transcript = self._turn.folder.absolute() / "session" / rollout.name
            self.transcript.parent.mkdir(exist_ok=True)
            shutil.copyfile(rollout, self.transcript)
        _forget(mark, self._delete)


def delete_abandoned_threads(delete: Delete) -> None:
    for mark in (state_home() / _MARKS).glob("*"):
        with suppress(Timeout):
            if not mark.suffix:
                with FileLock(mark.with_suffix(".lock"), blocking=False):
                    _forget(mark, delete)
            elif not mark.with_suffix("").exists():
                with FileLock(mark, blocking=False), suppress(OSError):
                    mark.unlink()


def _forget(mark: Path, delete: Delete) -> None:
    if not delete(mark.name):  # Codex had not indexed it
        for rollout in _rollouts(mark.name):
            rollout.unlink()
    mark.unlink(missing_ok=True)


def _rollouts(thread_id: str) -> list[Path]:
    return list(codex_home().glob(f"sessions/*/*/*/rollout-*-{thread_id}.jsonl"))
