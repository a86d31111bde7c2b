"""A run as a step of another. It has a folder and a journal of its own, and its parent's agents, time and budget."""

from collections.abc import Callable
from dataclasses import replace

from ccbridge.core.errors import Cancelled
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record
from ccbridge.runs.events import Event, Watcher
from ccbridge.runs.lifecycle import is_finished
from ccbridge.runs.run import Run, Stop
from ccbridge.runs.state import Spec, State
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.shared.denials import honour_denials
from ccbridge.workflows.shared.freezing import freeze


class Child(Record):
    child: str  # its folder's name


def child_of(run: Run, step: str, number: int, prepare: Callable[[], Spec]) -> RunFolder:
    """It is made once, unless the user discards it."""

    def create() -> Child:
        spec = prepare().changed(parent=run.state.run, conversation=run.spec.conversation)
        spec = honour_denials(run.repo, spec, beside=run.spec)
        return Child(child=freeze(run.repo, spec, run.folder.stamp_of_child(number)).path.name)

    while not (path := run.folder.path.with_name(run.step(step, Child, create).child)).exists():
        step += "-again"
    return RunFolder(path)


def work_on(run: Run, child: RunFolder, label: str, watcher: Watcher = lambda event, state: None) -> State:
    """Until it ends. One that still waits for the user only replays, at no cost, to the same ending."""

    def forward(event: Event, state: State) -> None:
        watcher(event, state)
        if event.kind != "began":
            run.emit(event.kind, f"{label}: {event.text}", f"{child.id}/{event.step}", event.actor)

    if not is_finished(child.state()):
        spec = child.spec()
        child.save(spec.changed(settings=spec.settings.overridden(wait_for_quota=run.settings.wait_for_quota)))
        own = replace(run.surroundings, connected=run.agents, watcher=forward, parent=run)
        run.surroundings.work_on_child(child, own)
    return child.state()


def stop_with(run: Run, child: State) -> None:
    """Ends the parent too, if the child was cut short."""
    if child.outcome is Outcome.CANCELLED:
        raise Cancelled
    if child.outcome in (Outcome.PAUSED, Outcome.FAILED, Outcome.EXHAUSTED):
        run.state.resets_at = child.resets_at
        raise Stop(child.outcome, child.reason)
