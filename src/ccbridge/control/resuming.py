"""Make a run that has stopped ready to go on. Its finished steps will replay, and cost nothing."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ccbridge.config import Settings, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import CALLER
from ccbridge.runs.journal import Journal
from ccbridge.runs.run import answer_step
from ccbridge.runs.state import CODE_WORKFLOWS, Course, EarlierLedger, Spec, State
from ccbridge.runs.store import ANSWER, RunFolder
from ccbridge.system.platform import write_durably

_ROUND_SETTINGS = {"relay": "rounds", "codify": "rounds", "plan": "plan_rounds", "debate": "debate_rounds"}
_FOR_COMMANDS = ("copied", "writable", "pass_env", "sandbox", "shell")
_FINAL = (Outcome.ACCEPTED, Outcome.AGREED, Outcome.ANSWERED, Outcome.REVISE, Outcome.EMPTY)


def reopen(
    folder: RunFolder,
    *,
    note: str = "",
    rounds: int | None = None,
    allow: Sequence[str] = (),
    without_caller: bool = False,
    change: Callable[[Spec], None] = lambda spec: None,
    **limits: Any,
) -> None:
    """`change` may replace the writer and the commands. If it raises, the run stays as it was."""
    with folder.locked():
        spec, state, note = folder.spec(), folder.state(), note.strip()
        if state.outcome in _FINAL or state.applied:
            ending = "applied" if state.applied else state.outcome
            raise UsageError(f"Run {folder.id} is finished ({ending}). Start a new one, or pick one from `ccb runs`.")
        if without_caller and spec.host:
            # From a terminal nobody can ask the conversation, so a fresh turn of its agent stands in.
            seats = {CALLER: spec.host.side}
            spec.author, spec.triager = (seats.get(seat or "", seat) for seat in (spec.author, spec.triager))
            spec.reviewers = [seats.get(seat, seat) for seat in spec.reviewers]
            spec.host = None
        spec.settings.allow += allow
        has_new_course = _change_course(spec, change, state.rounds, bool(note))
        _keep_earlier_ledger(spec, state)
        has_word = bool(note or allow or has_new_course)
        # A dismissal is no answer to pass on. The round that it concerns is decided again.
        has_dismissed = any(each.after_reviews == len(state.trend) for each in spec.dismissed_here)
        if state.outcome is Outcome.STALLED and not (has_word or has_dismissed):
            raise UsageError(f'Run {folder.id} has stalled and needs your ruling: ccb resume {folder.id} --note "..."')
        before = spec.settings
        spec.settings = _with_rounds(spec, rounds, state.rounds).overridden(**limits)
        if state.outcome is Outcome.EXHAUSTED and spec.settings == before and not (has_new_course or has_dismissed):
            raise UsageError(f"Run {folder.id} reached a limit. Raise it: see `ccb resume --help`.")
        has_asked = state.outcome in (Outcome.BLOCKED, Outcome.STALLED)
        if note:
            spec.notes.append(f"The user was told: {state.reason}\n\nThe user answered: {note}" if has_asked else note)
        folder.save(spec)
        if state.waiting_at and has_asked and (has_word or state.outcome is Outcome.BLOCKED):
            Journal(folder.path / "journal.jsonl", state.steps).record(answer_step(state.waiting_at), {"note": note})


def _keep_earlier_ledger(spec: Spec, state: State) -> None:
    """Release 0.1 merged findings that read alike, and gave none an origin."""
    if spec.earlier_ledger or not (spec.author and state.outcome and state.trend):
        return
    if own := [entry for entry in state.findings if entry.round and not entry.origin]:
        reviewed = max(
            [e.round for e in own if e.raised_by[0] != "ccb"]
            + [remark.round for e in own for remark in e.history if remark.by in spec.reviewers],
            default=0,
        )
        entries = [entry.model_copy(deep=True) for entry in state.findings if entry.round <= reviewed]
        for entry in entries:
            entry.history = [remark for remark in entry.history if remark.round <= reviewed or remark.by == "user"]
        spec.earlier_ledger = EarlierLedger(round=reviewed, entries=entries)


def _change_course(spec: Spec, change: Callable[[Spec], None], played: int, has_note: bool) -> bool:
    earlier = spec.model_copy(deep=True)
    if spec.workflow in CODE_WORKFLOWS:
        # A failing baseline names these settings, so a user who has just set one expects it to count.
        present = load_settings(Path(spec.checkout))
        news = {
            name: value for name in _FOR_COMMANDS if (value := getattr(present, name)) != getattr(spec.settings, name)
        }
        spec.settings = spec.settings.model_copy(update=news)
        if news.get("sandbox") is False:
            spec.warnings.append("The settings now say `sandbox = false`, so commands run unconfined since the resume.")
        spec.settings.share = list(dict.fromkeys([*spec.settings.share, *(p for p in present.share if p[:1] == "~")]))
    change(spec)
    has_new_commands = _commands(spec) != _commands(earlier)
    if not has_new_commands and spec.author == earlier.author:
        return False
    author, reviewer = earlier.seats(played + 1)
    spec.courses.append(
        Course(
            after_round=played,
            earlier_author=author,
            earlier_reviewer=reviewer,
            has_new_commands=has_new_commands,
            has_note=has_note,
        )
    )
    return True


def _commands(spec: Spec) -> list[object]:
    settings = [getattr(spec.settings, name) for name in (*_FOR_COMMANDS, "share")]
    return [spec.checks, spec.checks_in, spec.setup, spec.setup_in, *settings]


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
