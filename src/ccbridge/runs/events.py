"""What a run is doing, as it happens. Progress lines and the live view are both drawn from these."""

from collections.abc import Callable
from typing import Literal

from ccbridge.core.records import Record
from ccbridge.runs.state import State


class Event(Record):
    time: float
    kind: Literal["started", "activity", "finished", "failed", "note"]
    step: str = ""
    actor: str = "ccb"
    text: str


Watcher = Callable[[Event, State], None]
