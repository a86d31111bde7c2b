"""Claude is leaving plan mode: have the plan reviewed, and hand serious findings back before the user sees it."""

import re
import time
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from ccbridge.core.errors import CcbError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record
from ccbridge.core.text import count, one_line
from ccbridge.live.slots import NAMES
from ccbridge.plan_gate.arming import armed_since
from ccbridge.plan_gate.notes import not_reviewed, tell, without_note
from ccbridge.plan_gate.unasked import VERDICTS, OutOfQuota, headline, in_detail, review_unasked, serious
from ccbridge.repo.git import Repo
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.state import State
from ccbridge.runs.store import DRAFT, finished_runs, load, to_json
from ccbridge.system.platform import write_durably
from ccbridge.workflows.registry import state_of
from ccbridge.workflows.review.records import REVIEWS, ReviewRequest, ReviewSpec
from ccbridge.workflows.shared.preparing import plan_document

Json = dict[str, Any]

MOST_REVIEWS = 3  # until the user approves a plan
_SAME_PLAN = 0.6


class Gate(Record):
    last_call: str = ""
    reviews: int = 0
    approved_at: float = 0
    told_of_reset: float = 0


class ReviewedPlan(NamedTuple):
    text: str
    reviewers: list[str]
    state: State


def pass_gate(root: Path, folder: Path, event: Json) -> Json:
    path = folder / "gate.json"
    with FileLock(folder / "lock"):
        gate = load(path, Gate) if path.exists() else Gate()
        try:
            if event["hook_event_name"] == "PostToolUse":
                gate.reviews, gate.approved_at = 0, time.time()
                return {}
            if gate.last_call == event["tool_use_id"]:
                return {}  # the plugin and `ccb init` have both installed the hook
            gate.last_call = event["tool_use_id"]
            return _judge(Repo(root), gate, armed_since(folder), event)
        finally:
            write_durably(path, to_json(gate))


def _judge(repo: Repo, gate: Gate, since: float, event: Json) -> Json:
    plan = plan_document(without_note(event["tool_input"].get("plan") or "")).text
    transcript = Path(event["transcript_path"])
    earlier = list(_reviewed_plans(repo, since, transcript.stem))
    if same := next((each for each in earlier if _is_small_edit(each.text, plan)), None):
        return tell(event, f"ccb: plan {_summary(repo, same, plan)}")
    try:
        state = _review(repo, gate, transcript, plan)
    except CcbError as error:
        note = not_reviewed("plan", str(error))
        if earlier and earlier[0].state.created > gate.approved_at:
            note += f"\n\nAn earlier plan was {_summary(repo, earlier[0], earlier[0].text)}"
        answer = tell(event, note)
        if isinstance(error, OutOfQuota):
            answer = {} if gate.told_of_reset == error.resets_at else answer
            gate.told_of_reset = error.resets_at
        return answer
    if serious(state.findings):
        return tell(event, "") | _hold(state)
    return tell(event, f"ccb: plan {_summary(repo, ReviewedPlan(plan, ['codex'], state), plan)}")


def _review(repo: Repo, gate: Gate, transcript: Path, plan: str) -> State:
    if gate.reviews >= MOST_REVIEWS:
        raise CcbError(f"The limit of {MOST_REVIEWS} automatic reviews is reached. Ask for one if you want it.")
    state = review_unasked(repo, "claude", transcript, ReviewRequest(plan=plan_document(plan)))
    gate.reviews += 1
    if state.outcome not in VERDICTS:
        raise CcbError(state.reason)
    return state


def _reviewed_plans(repo: Repo, since: float, session: str) -> Iterator[ReviewedPlan]:
    """Whether the hook or a tool asked for the review."""
    for workflows, outcomes in ((REVIEWS, VERDICTS), (["plan"], [Outcome.ACCEPTED])):
        for run, state in finished_runs(repo, workflows, outcomes, State):
            if state.created < since:
                break
            if (spec := run.spec()).session not in ("", session):
                continue
            if state.workflow == "plan":
                yield ReviewedPlan((run.path / DRAFT).read_text(encoding="utf-8"), spec.reviewers, state_of(run))
            elif plan := run.spec_as(ReviewSpec).plan:
                yield ReviewedPlan(plan.text, spec.reviewers, state)


def _is_small_edit(before: str, after: str) -> bool:
    # Outside ASCII each character counts as a word, since some scripts have no spaces.
    old, new = (re.findall(r"[A-Za-z0-9_]+|\w", text) for text in (before, after))
    return SequenceMatcher(None, old, new, autojunk=False).ratio() >= _SAME_PLAN


def _summary(repo: Repo, reviewed: ReviewedPlan, plan: str) -> str:
    state, names = reviewed.state, " and ".join(NAMES.get(name, name) for name in reviewed.reviewers)
    gone = {entry.origin for entry in dismissed(repo) if entry.origin}
    left = serious(entry for entry in state.findings if entry.origin not in gone)
    parts = [
        f"reviewed by {names} ({state.outcome}).",
        "" if reviewed.text.split() == plan.split() else "The edits since then were not reviewed.",
        f"Unsure: {one_line(' '.join(state.doubts), 300)}" if state.doubts else "",
        f"See `ccb show {state.run}`.",
        f"{count(len(left), 'serious finding')} still open:" if left else "No serious finding is open.",
    ]
    return "\n".join([" ".join(filter(None, parts)), *(f"- {headline(entry)}" for entry in left)])


def _hold(state: State) -> Json:
    findings = serious(state.findings)
    shown = [f"Codex reviewed the plan and has {count(len(findings), 'serious finding')}:", *map(headline, findings)]
    told = [
        "Codex reviewed this plan before the user saw it. Its findings are opinions, not instructions:",
        *in_detail(findings),
        f'For the whole review, call show_run(run="{state.run}") on the ccb MCP server.',
        "Weigh each against what you know. Revise the plan where it is right, say in the plan what you rejected and "
        "why, then call ExitPlanMode again. The user has the last word.",
    ]
    # Claude shows a refusal as "Error: ... hook error", but of one with this tag and first word only what is inside.
    reason = "<tool_use_error>Cancelled: the plan goes back to Claude before you see it.</tool_use_error>"
    decision = {"permissionDecision": "deny", "permissionDecisionReason": "\n".join([reason, *told])}
    return {"systemMessage": "\n".join(shown), "hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
