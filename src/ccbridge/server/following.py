"""The runs that this conversation waits for. Each result goes to it, and to no other."""

import asyncio
import json
import time
from contextlib import ExitStack, suppress

from ccbridge.control.background import awaited, cancel_run, post_ending
from ccbridge.core.errors import CcbError
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.runs.events import EventReader
from ccbridge.runs.lifecycle import RUNNING
from ccbridge.runs.store import RunFolder, list_runs
from ccbridge.server.results import standing
from ccbridge.server.side import Side
from ccbridge.server.tools import Call, Json
from ccbridge.workflows.registry import spec_of

# Claude moves a call to the background at 120 s. Codex tells its model "still running" at 30 s.
HOST_SECONDS = {"claude": 100.0, "codex": 25.0}
_GLANCE_SECONDS = 0.03
_WATCH_SECONDS = 0.25
_RETRY_SECONDS, _WAKE_TRIES = 2, 3
_DEBATED = (Outcome.AGREED, Outcome.BLOCKED)  # a live debate's moderator announces these


class Followed:
    """While one is held, the run's worker leaves no message about its ending, which any window could take."""

    def __init__(self, side: Side, folder: RunFolder) -> None:
        self._side, self._folder, self._held = side, folder, ExitStack()
        self._telling: asyncio.Task[None] | None = None
        self._waiting = 0
        self.is_own = False  # this conversation started or resumed it
        self.is_told_otherwise = False

    def hold(self) -> None:
        self._held.enter_context(awaited(self._folder))

    async def result_within(self, call: Call, seconds: float | None, began: float, *, is_its_cause: bool) -> Json:
        allowed = HOST_SECONDS[self._side.name]
        deadline = began + (allowed if seconds is None else min(seconds, allowed))
        folder, events, shown, doing = self._folder, EventReader(self._folder.path), 0, "starting"
        self.hold()
        self._stop_telling()
        self._waiting += 1
        try:
            while folder.is_running(patience=0) and time.monotonic() < deadline:
                if news := events.read():
                    shown, doing = shown + 1, f"{news[-1].actor}: {news[-1].text}"
                    await call.context.session.report_progress(shown, None, doing)
                await asyncio.sleep(_GLANCE_SECONDS)
        except asyncio.CancelledError:
            # Esc at a mere wait stops only the waiting, unless the run would go on to write the user's files.
            if call.is_cancelled and (is_its_cause or spec_of(folder).writes_checkout):
                self.stop()
            elif call.is_cancelled:
                self._tell_later()
            raise
        finally:
            self._waiting -= 1
        state, status = folder.look()
        if status != RUNNING:
            self._held.close()
            return standing(self._side.box, folder, has_just_replied=is_its_cause)
        self._tell_later()
        wait = f'wait_for_run(run="{folder.id}") waits for it.'
        woken = "Do not poll. Tell the user that it is running, and end your turn: the result will come to you."
        advice = woken if self._side.waker.outlasts_turn else wait
        advice += " If accepted it will be applied; only cancel_run stops that." * spec_of(folder).writes_checkout
        return {"finished": False, "outcome": RUNNING, "run": folder.id, "workflow": state.workflow, "doing": doing} | {
            "next": f"There is NO result yet. {advice}"
        }

    async def cancel(self) -> Json:
        self.hold()
        self._stop_telling()
        with self._held:
            await asyncio.to_thread(cancel_run, self._folder)
        return standing(self._side.box, self._folder)

    def stop(self) -> None:
        """For a call that was cancelled, and so cannot wait."""

        async def quietly() -> None:
            with suppress(CcbError):  # it has ended meanwhile
                await self.cancel()

        self._stopping = asyncio.create_task(quietly())

    def _stop_telling(self) -> None:
        if self._telling:
            self._telling.cancel()
            self._telling = None

    def _tell_later(self) -> None:
        self._stop_telling()
        self._telling = asyncio.create_task(self._tell())

    async def _tell(self) -> None:
        side, folder = self._side, self._folder
        with suppress(CcbError, OSError):  # it may have been discarded
            while folder.is_running(patience=0):
                await asyncio.sleep(_WATCH_SECONDS)
            is_told = self._waiting or (self.is_told_otherwise and folder.state().outcome in _DEBATED)
            if not is_told and not await self._wake():
                post_ending(side.box, side.name, folder)
        self._held.close()

    async def _wake(self) -> bool:
        side, folder = self._side, self._folder
        if not side.waker.outlasts_turn or side.box.option("held"):
            return False
        result = json.dumps(standing(side.box, folder), ensure_ascii=False).encode(errors="replace").decode()
        notice = f"{side.notice_label()} News of run {folder.id}, which this window started or waited for."
        with suppress(CcbError):
            for _ in range(_WAKE_TRIES):  # after /new it never works, and the next conversation must get a message
                if await asyncio.to_thread(side.waker.hand_over, notice, folder.id, result):
                    return True
                await asyncio.sleep(_RETRY_SECONDS)
        return False


_followed: dict[str, Followed] = {}  # the latest comes last


def follow(side: Side, folder: RunFolder) -> Followed:
    _followed[folder.id] = _followed.pop(folder.id) if folder.id in _followed else Followed(side, folder)
    return _followed[folder.id]


def followed_runs(repo: Repo) -> list[RunFolder]:
    """The latest first, and those that this conversation started before those that it only waited for."""
    stored = {folder.id: folder for folder in list_runs(repo)}
    runs = sorted(_followed, key=lambda run: _followed[run].is_own)
    return [stored[run] for run in reversed(runs) if run in stored]
