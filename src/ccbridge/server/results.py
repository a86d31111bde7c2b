"""How a run stands, as a conversation is told: the result, or the question, and the calls that can follow."""

import json

from ccbridge.core.ledger import Entry, worst_first
from ccbridge.core.outcomes import Outcome
from ccbridge.core.text import cut
from ccbridge.live.mailbox import RESULT_BYTES, Mailbox, encoded_size
from ccbridge.report.describing import next_commands
from ccbridge.report.result import as_json, finding_as_json, shown_text
from ccbridge.runs.lifecycle import RUNNING, is_under_way
from ccbridge.runs.state import State
from ccbridge.runs.store import DRAFT, RunFolder
from ccbridge.server.next_calls import as_call, with_calls
from ccbridge.server.tools import Json
from ccbridge.workflows.registry import look_at

_GAPS_SHOWN = 30
_ALWAYS = {"run", "outcome", "rounds", "dir", "findings"}
_LEFT_TO_EVIDENCE = {"created", "baseline", "accounts", "compared", "models"}
_ESSENCE = {"id", "severity", "title", "file", "line", "verified", "status"}
_WEIGH = "Weigh each finding against what you know, then give the user your own conclusion, with each one's id."
_ADVICE = {
    Outcome.ACCEPTED: "Tell the user the result.",
    Outcome.AGREED: "Tell the user the conclusion and who does what.",
    Outcome.ANSWERED: "Weigh the answer, then give the user your own view and where it differs.",
    Outcome.REVISE: _WEIGH,
    Outcome.BLOCKED: "Ask the user, then pass their words to answer_run(note=...).",
    Outcome.CANCELLED: "It is stopped, with no result. answer_run would resume it.",
    Outcome.FAILED: "Nothing was judged. Tell the user why. Correct that and start anew, or retry it as it is.",
    Outcome.STALLED: "Show the user both positions, then pass their ruling to answer_run(note=...).",
}


def standing(box: Mailbox, folder: RunFolder, *, has_just_replied: bool = False) -> Json:
    state, status = look_at(folder)
    if state.pending and status != RUNNING:
        return _question(box, state, folder, has_just_replied)
    return _result(box, state, folder, status)


def _question(box: Mailbox, state: State, folder: RunFolder, has_just_replied: bool) -> Json:
    assert state.pending
    request = folder.path / state.pending.folder
    question = (request / "request.md").read_text(encoding="utf-8")
    schema = json.loads((request / "response.schema.json").read_bytes())
    result: Json = {"finished": False, "outcome": Outcome.PAUSED, "run": state.run}
    if refused := state.pending.refused:
        result["refused"] = refused
    if not (refused and has_just_replied):
        fits = encoded_size([question, schema]) < RESULT_BYTES - 1000
        result["question"] = question if fits else f"It is long. Call read_attachment(path={box.attach(question)!r})."
    return result | {
        "reply_schema": schema,
        "next": f'The run waits for YOU. Call answer_run(run="{state.run}", reply={{...}}) in that schema.',
    }


def _result(box: Mailbox, state: State, folder: RunFolder, status: str) -> Json:
    """The shape of `--json`, less what is empty or only evidence. Every finding is always listed."""
    whole = as_json(state, folder, status)
    whole |= {
        "seconds": round(state.seconds, 1),
        "reason": with_calls(state.reason),
        "warnings": list(map(with_calls, state.warnings)),
    }
    result: Json = {
        "finished": not is_under_way(state),
        **{key: value for key, value in whole.items() if key in _ALWAYS or (value and key not in _LEFT_TO_EVIDENCE)},
        "checks": [{key: each[key] for key in ("command", "summary")} for each in whole.get("checks", [])],
        "debate": [
            {key: each[key] for key in ("agent", "position", "open_issues")} for each in whole.get("debate", [])[-2:]
        ],
        "findings": [_finding(entry) for entry in worst_first(state.findings)],
        "next": _next(state, status),
    }
    if whole["draft"]:
        result["draft_text"] = shown_text(folder, DRAFT)
    if encoded_size(result) > RESULT_BYTES:
        attached = box.attach(json.dumps(result, ensure_ascii=False).encode(errors="replace"))
        gaps: Json = {key: result[key][:_GAPS_SHOWN] for key in ("warnings", "skipped", "missing") if key in result}
        result = {
            key: result[key] for key in (*_ALWAYS, "finished", "next", "applied", "draft", "checks") if key in result
        } | {
            **gaps,
            "reason": cut(" ".join([state.reason, *state.doubts, *(each.text for each in state.answers)]), 6000),
            "findings": [entry.model_dump(include=_ESSENCE) for entry in worst_first(state.findings)],
            "shortened": f"For all of it, call read_attachment(path={attached!r}).",
        }
    return {key: value for key, value in result.items() if value != [] or key in _ALWAYS}


def _finding(entry: Entry) -> Json:
    details = finding_as_json(entry) if entry.status == "open" else {}
    return entry.model_dump(include=_ESSENCE) | {
        k: v for k, v in details.items() if v and k not in ("round", "confidence")
    }


def _next(state: State, status: str) -> str:
    if status == RUNNING:
        return f'There is NO result yet. wait_for_run(run="{state.run}") waits for it.'
    advice = _ADVICE.get(state.outcome) if state.outcome else None
    if state.undelivered:
        advice = f"The work was NOT delivered: {with_calls(state.undelivered)} Tell the user."
    elif state.is_preview:
        advice = "Show the user the steps."
    commands = [part for each in next_commands(state, status) for part in each.split(" && ") if " --html " not in part]
    titles = {entry.id: entry.title for entry in state.findings}
    calls, typed = list[str](), list[str]()
    for command in commands:
        named = next((titles[word] for word in command.split() if word in titles), None)
        call = as_call(command, {"apply_run": {"title": state.title}, "dismiss": {"name": named}})
        (calls if call else typed).append(call or command)
    return " ".join(
        [
            advice or "This is not a pass. Tell the user why.",
            *([f"If they want: {'; '.join(dict.fromkeys(calls))}."] if calls else []),
            *([f"They can run: {'; '.join(typed)}"] if typed else []),
        ]
    )
