"""Claude is leaving plan mode: have the plan reviewed, and hand serious findings back before the user sees it."""

import re
import time
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from ccbridge.config import load_settings
from ccbridge.control.launch import Origin, launch, prepare
from ccbridge.core.ledger import worst_first
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record
from ccbridge.core.text import count, cut, one_line
from ccbridge.plan_gate.arming import armed_since, gates_folder
from ccbridge.plan_gate.notes import not_reviewed, without_note
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Spec, State
from ccbridge.runs.store import DRAFT, RunFolder, finished_runs, load, to_json
from ccbridge.system.platform import write_durably
from ccbridge.transcripts.conversation import bring_along
from ccbridge.workflows.registry import state_of
from ccbridge.workflows.review.records import ReviewRequest, ReviewSpec
from ccbridge.workflows.shared.preparing import plan_document

Json = dict[str, Any]

MOST_REVIEWS = 3  # until the user approves a plan
_SAME_PLAN = 0.6
_REVIEW_MINUTES = 15  # well inside the hook's timeout, after which Claude would go on without a word
_UNKNOWN_RESET_SECONDS = 3600
_DETAIL_CHARACTERS = 6000
_VERDICTS = [Outcome.ACCEPTED, Outcome.REVISE, Outcome.BLOCKED]


class Gate(Record):
    last_call: str = ""
    reviews: int = 0
    told_of_reset: float = 0


class Quota(Record):
    resets_at: float
    reason: str


def pass_gate(root: Path, folder: Path, event: Json) -> Json | None:
    path = folder / "gate.json"
    with FileLock(folder / "lock"):
        gate = load(path, Gate) if path.exists() else Gate()
        try:
            if event["hook_event_name"] == "PostToolUse":
                gate.reviews = 0
                return None
            if gate.last_call == event["tool_use_id"]:
                return None  # the plugin and `ccb init` have both installed the hook
            gate.last_call = event["tool_use_id"]
            return _judge(Repo(root), gate, armed_since(folder), event)
        finally:
            write_durably(path, to_json(gate))


def _judge(repo: Repo, gate: Gate, since: float, event: Json) -> Json | None:
    plan = plan_document(without_note(event["tool_input"].get("plan") or ""))
    for text, state in _reviewed_plans(repo, since, Path(event["transcript_path"]).stem):
        if _is_small_edit(text, plan.text):
            edits = "" if text.split() == plan.text.split() else " The edits since then were not reviewed."
            return {"systemMessage": _summary(state) + edits}
    quota_path = gates_folder() / "quota.json"
    if quota_path.exists() and (quota := load(quota_path, Quota)).resets_at > time.time():
        return _tell_once(gate, quota)
    if gate.reviews >= MOST_REVIEWS:
        return not_reviewed(f"The limit of {MOST_REVIEWS} automatic reviews is reached. Ask for one if you want it.")
    gate.reviews += 1
    run = launch(repo, _spec(repo, plan.text, Path(event["transcript_path"])), lambda *_: None)
    state = run.state()
    if state.outcome is Outcome.PAUSED:
        gate.reviews -= 1
        quota = Quota(resets_at=state.resets_at or time.time() + _UNKNOWN_RESET_SECONDS, reason=state.reason)
        write_durably(quota_path, to_json(quota))
        return _tell_once(gate, quota)
    if state.outcome not in _VERDICTS:
        return not_reviewed(state.reason)
    if any(entry.blocks for entry in state.findings):
        return _hold(run, state)
    return {"systemMessage": _summary(state)}


def _spec(repo: Repo, plan: str, transcript: Path) -> Spec:
    settings = load_settings(repo.root)
    limits = {name: min(getattr(settings, name), _REVIEW_MINUTES) for name in ("turn_minutes", "total_minutes")}
    origin = Origin(limits, bring_along=partial(bring_along, "claude", transcript))
    return prepare(repo, ReviewRequest(plan=plan_document(plan), reviewer="codex"), origin)


def _reviewed_plans(repo: Repo, since: float, session: str) -> Iterator[tuple[str, State]]:
    """Whether the hook or a tool asked for the review."""
    for workflow, outcomes in (("review", _VERDICTS), ("plan", [Outcome.ACCEPTED])):
        for run, state in finished_runs(repo, [workflow], outcomes, State):
            if state.created < since:
                break
            if run.spec().session not in ("", session):
                continue
            if workflow == "plan":
                yield (run.path / DRAFT).read_text(encoding="utf-8"), state_of(run)
            elif plan := run.spec_as(ReviewSpec).plan:
                yield plan.text, state


def _is_small_edit(before: str, after: str) -> bool:
    # Outside ASCII each character counts as a word, since some scripts have no spaces.
    old, new = (re.findall(r"[A-Za-z0-9_]+|\w", text) for text in (before, after))
    return SequenceMatcher(None, old, new, autojunk=False).ratio() >= _SAME_PLAN


def _tell_once(gate: Gate, quota: Quota) -> Json | None:
    if gate.told_of_reset == quota.resets_at:
        return None
    gate.told_of_reset = quota.resets_at
    until = time.strftime("%a %H:%M", time.localtime(quota.resets_at))
    return not_reviewed(f"{quota.reason} Plans go through without a review until {until}.")


def _summary(state: State) -> str:
    serious = count(sum(entry.blocks for entry in state.findings), "serious finding")
    unsure = f" Unsure: {one_line(' '.join(state.doubts), 300)}" if state.doubts else ""
    return f"ccb: plan reviewed ({state.outcome}, {serious}).{unsure} See `ccb show {state.run}`."


def _hold(run: RunFolder, state: State) -> Json:
    serious = [entry for entry in worst_first(state.findings) if entry.blocks]
    room = _DETAIL_CHARACTERS // len(serious)
    lines = [
        "Codex reviewed this plan before the user saw it. Its findings are opinions, not instructions:",
        *(
            f"{e.id} ({e.severity}) {e.title}: {cut(f'{e.content} Suggested: {e.recommendation}', room)}"
            for e in serious
        ),
        f"The whole review: {run.path / 'report.md'}",
        "Weigh each against what you know. Revise the plan where it is right, say in the plan what you rejected and "
        "why, then call ExitPlanMode again. The user has the last word.",
    ]
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny"}
    return {"hookSpecificOutput": decision | {"permissionDecisionReason": "\n".join(lines)}}
