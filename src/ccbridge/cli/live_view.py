"""The terminal's view of a run: finished steps scroll by, above a panel that shows the present."""

import time
from contextlib import suppress
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.spinner import Spinner
from rich.text import Text

from ccbridge.core.text import count, duration, one_line
from ccbridge.runs.events import Event
from ccbridge.runs.state import State
from ccbridge.workflows.relay.steps.records import StepsState, StepState
from ccbridge.workflows.shared.loop_records import LoopState

_MARKS = {"finished": ("✓", "green"), "failed": ("✗", "red"), "note": ("·", "dim"), "began": ("·", "dim")}
_COLOURS = {"good": "green", "bad": "red", "warning": "cyan", "quiet": "dim"}
_FINDINGS_SHOWN = 5
_TITLE_WIDTH, _STATUS_WIDTH = 36, 44


class _Live(Live):
    def print(self, line: Text) -> None:
        """rich counts the lines to erase before it writes, so a redraw in between would cost a line."""
        with self._lock:
            self.console.print(line)


class LiveView:
    def __init__(self, started: float) -> None:
        self._state: State | None = None
        self._busy: dict[str, tuple[Event, str]] = {}
        self._started = started
        self._spinner = Spinner("dots")
        self._live = _Live(console=Console(stderr=True), get_renderable=self._panel, transient=True)

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):  # the terminal may have been closed
            self._live.stop()

    def watch(self, event: Event, state: State) -> None:
        self._state = state
        if event.kind == "started":
            self._busy[event.step] = (event, "")
        elif event.kind == "activity":
            self._busy[event.step] = (self._busy.get(event.step, (event, ""))[0], event.text)
        else:
            start, _ = self._busy.pop(event.step, (None, ""))
            text = _joined(start.text, event.text) if start and event.actor != "ccb" else event.text
            line = Text.assemble(_MARKS[event.kind], " ", (f"{event.actor:<6} ", "bold"), text)
            with suppress(OSError):
                self._live.print(line)

    def _panel(self) -> RenderableType:
        state, now = self._state, time.time()
        if state is None:
            return Text("Getting ready…", style="dim")
        frame = self._spinner.frames[int(now * 8) % len(self._spinner.frames)]
        rows = [
            Text.assemble(
                (f"{frame} ", "cyan"), (f"{start.actor} ", "bold"), start.text,
                (f"  {duration(now - start.time)}  {activity}", "dim"), no_wrap=True, overflow="ellipsis",
            )
            for start, activity in list(self._busy.values())
        ]  # fmt: skip
        if isinstance(state, StepsState) and state.plan_steps:
            is_in_steps = any(step.since for _, step in state.tree)  # each then says what it is doing
            rows = [*(_step_row(state, *each) for each in state.tree), *([] if is_in_steps else rows)]
        for result in state.checks if isinstance(state, LoopState) else ():
            rows.append(Text(one_line(f"{result.command}: {result.summary}"), "green" if result.passed else "red"))
        unresolved = [entry for entry in state.findings if entry.status == "open"]
        for entry in unresolved[:_FINDINGS_SHOWN]:
            rows.append(Text(one_line(f"{entry.id} {entry.severity}: {entry.title}"), "yellow"))
        for name, account in state.accounts.items():
            tokens = state.usage[name].tokens if name in state.usage else 0
            rows.append(Text(one_line(f"{name}: {count(tokens, 'token')}, paid by {account}"), "dim"))
        title = (
            f"{state.workflow} {state.run} · {_written(state)} · "
            f"{count(len(unresolved), 'open finding')} · {duration(now - self._started)}"
        )
        return Panel(Group(*rows), title=Text(title), title_align="left", border_style="dim")


def _joined(doing: str, result: str) -> str:
    """In a part of a run, both begin with its label."""
    for part in doing.split(": "):
        if not result.startswith(f"{part}: "):
            break
        result = result.removeprefix(f"{part}: ")
    return f"{doing}: {result}"


def _step_row(state: StepsState, label: str, step: StepState) -> Text:
    verdicts = " → ".join(round.verdict or "no review" for round in step.played)
    figures = (f"  {', '.join(filter(None, [step.figures, verdicts]))}", "dim")
    title, status = one_line(f"{label} {step.title}", _TITLE_WIDTH), one_line(state.status_of(step), _STATUS_WIDTH)
    return Text.assemble(title, "  ", (status, _COLOURS[step.tone]), figures, no_wrap=True, overflow="ellipsis")


def _written(state: State) -> str:
    if isinstance(state, StepsState):
        return f"{sum(step.tone == 'good' for step in state.plan_steps)} of {count(len(state.plan_steps), 'step')}"
    return f"{count(state.rounds, 'round')} written"
