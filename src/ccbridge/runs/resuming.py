"""Make a run that has stopped ready to go on. Its finished steps will replay, and cost nothing."""

import json
from collections.abc import Sequence
from typing import Any

from ccbridge.config import Settings
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import CALLER
from ccbridge.runs.journal import Journal
from ccbridge.runs.run import answer_step
from ccbridge.runs.state import Spec
from ccbridge.runs.store import ANSWER, RunFolder
from ccbridge.system import write_durably

_ROUND_SETTINGS = {"relay": "rounds", "plan": "plan_rounds", "debate": "debate_rounds"}
_FINAL = (Outcome.ACCEPTED, Outcome.AGREED, Outcome.ANSWERED, Outcome.REVISE, Outcome.EMPTY)


def reopen(
    folder: RunFolder,
    *,
    note: str = "",
    rounds: int | None = None,
    allow: Sequence[str] = (),
    without_caller: bool = False,
    **limits: Any,
) -> None:
    with folder.locked():
        spec, state = folder.spec(), folder.state()
        if state.outcome in _FINAL or state.applied:
            ending = "applied" if state.applied else state.outcome
            raise UsageError(f"Run {folder.id} is finished ({ending}). Start a new one, or pick one from `ccb runs`.")
        if state.outcome is Outcome.STALLED and not note.strip():
            raise UsageError(f'Run {folder.id} has stalled and needs your ruling: ccb resume {folder.id} --note "..."')
        before = spec.settings
        spec.settings = _with_rounds(spec, rounds, state.rounds).overridden(**limits)
        if state.outcome is Outcome.EXHAUSTED and spec.settings == before:
            raise UsageError(f"Run {folder.id} reached a limit. Raise it: see `ccb resume --help`.")
        spec.settings.allow += allow
        if note.strip():
            spec.notes.append(note.strip())
        if without_caller and spec.host:
            # From a terminal nobody can ask the conversation, so a fresh turn of its agent stands in.
            seats = {CALLER: spec.host.side}
            spec.author, spec.triager = (seats.get(seat or "", seat) for seat in (spec.author, spec.triager))
            spec.reviewers = [seats.get(seat, seat) for seat in spec.reviewers]
            spec.host = None
        folder.save(spec)
        if state.waiting_at and state.outcome in (Outcome.BLOCKED, Outcome.STALLED):
            Journal(folder.path / "journal.jsonl", state.steps).record(answer_step(state.waiting_at), {"note": note})


def take_answer(folder: RunFolder, reply: dict[str, Any], note: str | None) -> None:
    with folder.locked():
        if (pending := folder.state().pending) is None:
            raise UsageError(f"Run {folder.id} is not waiting for a reply. Call wait_for_run to see how it stands.")
        if note:
            spec = folder.spec()
            spec.notes.append(note)
            folder.save(spec)
        write_durably(folder.path / pending.step / ANSWER, json.dumps(reply))


def _with_rounds(spec: Spec, rounds: int | None, played: int) -> Settings:
    if rounds is None:
        return spec.settings
    if spec.workflow not in _ROUND_SETTINGS:
        raise UsageError(f"A {spec.workflow} run has no round limit to raise. Drop --rounds.")
    if rounds <= played:
        raise UsageError(f"The run has played {played} already. Give --rounds as the new total, above that.")
    return spec.settings.overridden(**{_ROUND_SETTINGS[spec.workflow]: rounds})
