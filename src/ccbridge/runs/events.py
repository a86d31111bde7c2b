"""What a run is doing, as it happens. Progress lines and the live view are both drawn from these."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ccbridge.core.records import Record
from ccbridge.runs.state import State

EVENTS = "events.jsonl"


class Event(Record):
    time: float
    kind: Literal["started", "activity", "finished", "failed", "note", "began"]  # `began`: a worker took the run
    step: str = ""
    actor: str = "ccb"
    text: str


Watcher = Callable[[Event, State], None]


class EventReader:
    """Follows a run's events from another process."""

    def __init__(self, run_folder: Path) -> None:
        self._path, self._position = run_folder / EVENTS, 0

    def read(self) -> list[Event]:
        """The whole lines that are new. Progress is not state, so a line that a crash has torn is passed over."""
        events = []
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._position)
            while (line := file.readline()).endswith(b"\n"):
                self._position += len(line)
                with suppress(ValueError):
                    events.append(Event.model_validate_json(line))
        return events
