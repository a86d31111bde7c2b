"""Make a run that has stopped ready to go on. Its finished steps will replay, and cost nothing."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ccbridge.config import Settings
from ccbridge.control.dismissing import with_dismissals
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.runs import lifecycle
from ccbridge.runs.journal import Journal
from ccbridge.runs.run import answer_step
from ccbridge.runs.state import Spec
from ccbridge.runs.store import ANSWER, RunFolder
from ccbridge.system.platform import write_durably
from ccbridge.workflows.registry import workflow_named
from ccbridge.workflows.shared.contract import Replacements
from ccbridge.workflows.shared.denials import honour_denials
from ccbridge.workflows.shared.loop_records import LoopSpec


@dataclass(frozen=True)
class Wishes:
    note: str = ""
    rounds: int | None = None
    allow: Sequence[str] = ()
    limits: Mapping[str, Any] = field(default_factory=dict)
    replacements: Replacements = field(default_factory=Replacements)
    without_caller: bool = False  # from a terminal nobody can ask the conversation, so a fresh turn stands in


def reopen(repo: Repo, folder: RunFolder, wishes: Wishes, check: Callable[[Spec], object] = lambda spec: None) -> None:
    """If anything is wrong, or `check` raises for the new spec, the run stays as it was."""
    with folder.locked():
        workflow, note = workflow_named(folder.state().workflow), wishes.note.strip()
        spec, state = folder.spec_as(workflow.spec), folder.state_as(workflow.state)
        lifecycle.require_resumable(state)
        if state.parent:
            raise UsageError(f"Run {folder.id} is a part of run {state.parent}. Use `ccb resume {state.parent}`.")
        if wishes.without_caller and spec.host:
            spec = spec.with_caller(spec.host.side)
        spec = with_dismissals(repo, spec, state)
        if isinstance(spec, LoopSpec):
            spec = spec.with_ledger_of(state)
        before = spec.changed(settings=spec.settings.overridden(allow=[*spec.settings.allow, *wishes.allow]))
        spec = workflow.change_course(repo, before, state, replace(wishes.replacements, has_note=bool(note)))
        has_new_course = spec is not before
        settings = _with_rounds(spec, wishes.rounds, state.rounds).overridden(**wishes.limits)
        has_word = bool(note or wishes.allow or has_new_course)
        # A dismissal is no answer to pass on. The round that it concerns is decided again.
        has_dismissed = any(each.after_reviews == state.reviews_since(0, spec) for each in spec.dismissed_here)
        if state.outcome is Outcome.STALLED and not (has_word or has_dismissed):
            raise UsageError(f'Run {folder.id} has stalled and needs your ruling: ccb resume {folder.id} --note "..."')
        if state.outcome is Outcome.EXHAUSTED and settings == spec.settings and not (has_new_course or has_dismissed):
            raise UsageError(f"Run {folder.id} reached a limit. Raise it: see `ccb resume --help`.")
        has_asked = state.outcome in lifecycle.ASKING
        told = f"The user was told: {state.reason}\n\nThe user answered: " if has_asked else ""
        spec = honour_denials(repo, spec.changed(settings=settings, notes=spec.notes + ([told + note] if note else [])))
        check(spec)
        folder.save(spec)
        if state.waiting_at and has_asked and (has_word or state.outcome is Outcome.BLOCKED):
            Journal(folder.path / "journal.jsonl", state.steps).record(answer_step(state.waiting_at), {"note": note})


def _with_rounds(spec: Spec, rounds: int | None, played: int) -> Settings:
    if rounds is None:
        return spec.settings
    if spec.rounds_setting is None:
        raise UsageError(f"A {spec.workflow} run has no round limit to raise. Drop --rounds.")
    if rounds <= played:
        raise UsageError(f"The run has played {played} already. Give --rounds as the new total, above that.")
    return spec.settings.overridden(**{spec.rounds_setting: rounds})


def take_answer(folder: RunFolder, reply: dict[str, Any], note: str | None) -> None:
    with folder.locked():
        if (pending := folder.state().pending) is None:
            raise UsageError(f"Run {folder.id} is not waiting for a reply. Call wait_for_run to see how it stands.")
        if note:
            spec = folder.spec()
            folder.save(spec.changed(notes=[*spec.notes, note]))
        write_durably(folder.path / pending.step / ANSWER, json.dumps(reply))
