"""Make a run that has stopped ready to go on. Its finished steps will replay, and cost nothing."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ccbridge.config import Settings
from ccbridge.control.dismissing import with_dismissals
from ccbridge.control.run_settings import CHOICES, with_flags
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.runs import lifecycle
from ccbridge.runs.journal import children_of
from ccbridge.runs.run import record_answer
from ccbridge.runs.state import Spec, State
from ccbridge.runs.store import ANSWER, RunFolder, find_run
from ccbridge.system.platform import write_durably
from ccbridge.workflows.registry import spec_of, state_of, workflow_named
from ccbridge.workflows.shared.contract import Replacements
from ccbridge.workflows.shared.denials import honour_denials
from ccbridge.workflows.shared.loop_records import LoopSpec, LoopState

_FOLLOW_UP_ROUNDS = 2


@dataclass(frozen=True)
class Wishes:
    note: str = ""
    rounds: int | None = None
    allow: Sequence[str] = ()
    limits: Mapping[str, Any] = field(default_factory=dict)
    replacements: Replacements = field(default_factory=Replacements)
    without_caller: bool = False  # from a terminal nobody can ask the conversation, so a fresh turn stands in


@dataclass
class _Reopened:
    """What a resume would make of one run. Nothing is stored until all that it concerns are known to be right."""

    folder: RunFolder
    spec: Spec
    state: State
    note: str
    is_follow_up: bool
    is_answered: bool
    complaint: str  # why going on would only bring the same ending

    def store(self) -> None:
        self.folder.save(self.spec)
        if self.is_follow_up:
            self.state.follow_up()
        if self.state.waiting_at and self.is_answered:
            record_answer(self.folder, self.state, self.note)
        if self.is_follow_up:
            self.folder.save(self.state)


def reopen(
    repo: Repo, folder: RunFolder, wishes: Wishes, check: Callable[[Spec], object] = lambda spec: None
) -> RunFolder:
    """Returns the run to work on: for a child, its parent. If anything is wrong, or `check` raises, nothing changes."""
    named, parent = folder, folder.state().parent
    if parent and (wishes.replacements.checks or wishes.replacements.setup):
        raise UsageError(f"All parts of a run have the same commands. Replace them with `ccb resume {parent}`.")
    folder = find_run(repo, parent) if parent else folder
    with folder.locked():
        own = _reopened(
            repo, folder, Wishes(limits=wishes.limits, without_caller=wishes.without_caller) if parent else wishes
        )
        if parent:
            own.is_answered, parts = False, [_reopened(repo, named, wishes, may_follow_up=False)]
        else:
            parts = [_passed_on(repo, child, own, wishes) for child in _open_children(own)]
        if own.complaint and all(part.complaint for part in parts):
            raise UsageError(own.complaint)
        check(own.spec)
        for each in [*parts, own]:
            each.store()
    return folder


def _open_children(parent: _Reopened) -> list[RunFolder]:
    children = children_of(parent.folder)
    if parent.is_follow_up:  # unless the parent plays rounds itself, its last child does
        return [child for child in children if child.id == parent.state.findings_run]
    return [child for child in children if not lifecycle.is_finished(child.state())]


def _passed_on(repo: Repo, child: RunFolder, parent: _Reopened, wishes: Wishes) -> _Reopened:
    spec = spec_of(child)
    rounds = wishes.rounds if spec.rounds_setting and (wishes.rounds or 0) > child.state().rounds else None
    replacements = wishes.replacements if spec.writes_code else Replacements()
    limits = {name: value for name, value in wishes.limits.items() if name not in CHOICES}  # it has the parent's agents
    part = _reopened(repo, child, replace(wishes, rounds=rounds, replacements=replacements, limits=limits))
    part.spec = part.spec.changed(notes=spec.notes)  # it will take the parent's, which has all the questions
    # Resuming after a pause or a crash is no answer to a question that a step has asked.
    part.is_answered &= parent.state.outcome in lifecycle.ASKING or bool(wishes.note.strip() or wishes.allow)
    return part


def _reopened(repo: Repo, folder: RunFolder, wishes: Wishes, *, may_follow_up: bool = True) -> _Reopened:
    spec, state, note = spec_of(folder), state_of(folder), wishes.note.strip()
    if not (is_follow_up := may_follow_up and bool(note) and lifecycle.is_open_to_follow_up(state)):
        lifecycle.require_resumable(state)
    if wishes.without_caller and spec.host:
        spec = spec.with_caller(spec.host.side)
    spec = with_dismissals(repo, spec, state)
    if isinstance(spec, LoopSpec) and isinstance(state, LoopState):
        spec = spec.with_ledger_of(state)
    before = spec.changed(settings=spec.settings.overridden(allow=[*spec.settings.allow, *wishes.allow]))
    replacements = replace(wishes.replacements, has_note=bool(note))
    spec = workflow_named(spec.workflow).change_course(repo, before, state, replacements)
    has_new_course, rounds = spec is not before, wishes.rounds
    if is_follow_up and rounds is None and spec.rounds_setting:
        rounds = max(getattr(spec.settings, spec.rounds_setting), state.rounds + _FOLLOW_UP_ROUNDS)
    settings = with_flags(_with_rounds(spec, rounds, state.rounds), spec.headless_agents, wishes.limits)
    has_word = bool(note or wishes.allow or has_new_course)
    # A dismissal is no answer to pass on. The round that it concerns is decided again.
    has_dismissed = any(each.after_reviews == state.reviews_since(0, spec) for each in spec.dismissed_here)
    complaint = ""
    if state.outcome is Outcome.STALLED and not (has_word or has_dismissed):
        complaint = f'Run {folder.id} has stalled and needs your ruling: ccb resume {folder.id} --note "..."'
    if state.outcome is Outcome.EXHAUSTED and settings == spec.settings and not (has_new_course or has_dismissed):
        complaint = f"Run {folder.id} reached a limit. Raise it: see `ccb resume --help`."
    has_asked = state.outcome in lifecycle.ASKING
    told = f"The user was told: {state.reason}\n\nThe user answered: " if has_asked else ""
    told = "After the work was accepted, the user asked: " if is_follow_up else told
    spec = honour_denials(repo, spec.changed(settings=settings, notes=spec.notes + ([told + note] if note else [])))
    is_answered = is_follow_up or state.is_preview or (has_asked and (has_word or state.outcome is Outcome.BLOCKED))
    return _Reopened(folder, spec, state, note, is_follow_up, is_answered, complaint)


def _with_rounds(spec: Spec, rounds: int | None, played: int) -> Settings:
    if rounds is None:
        return spec.settings
    if spec.rounds_setting is None:
        raise UsageError(f"A {spec.workflow} run has no round limit to raise. Drop --rounds.")
    if rounds <= played:
        raise UsageError(f"The run has played {played} already. Give --rounds as the new total, above that.")
    return spec.settings.overridden(**{spec.rounds_setting: rounds})


def tell_running(folder: RunFolder, wishes: Wishes) -> bool:
    """Leaves a note for a run's next turn. False if the run is not going, or if more than a note is wished."""
    is_only_note = wishes.note.strip() and wishes.rounds is None and not (wishes.allow or any(wishes.limits.values()))
    if not (is_only_note and wishes.replacements == Replacements() and folder.look()[1] == lifecycle.RUNNING):
        return False
    file = folder.leave_note(note := wishes.note.strip())
    if folder.look()[1] == lifecycle.RUNNING or note in folder.spec().notes:
        return True
    file.unlink()  # it has ended just now
    return False


def take_answer(folder: RunFolder, reply: dict[str, Any], note: str | None) -> None:
    with folder.locked():
        if (pending := folder.state().pending) is None:
            raise UsageError(f"Run {folder.id} is not waiting for a reply. Call wait_for_run to see how it stands.")
        if note:
            spec = folder.spec()
            folder.save(spec.changed(notes=[*spec.notes, note]))
        write_durably(folder.path / pending.step / ANSWER, json.dumps(reply))
