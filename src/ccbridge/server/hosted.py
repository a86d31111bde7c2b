"""A run as its host sees it: started with the conversation, awaited for as long as the host allows."""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ccbridge.control.background import awaited, cancel_run, detach_worker
from ccbridge.control.delivery import finish_interrupted_apply
from ccbridge.control.launch import Origin, prepare, refuse_nesting
from ccbridge.control.resuming import Wishes, reopen, take_answer
from ccbridge.core.errors import CcbError, UsageError
from ccbridge.core.ledger import Entry, worst_first
from ccbridge.core.outcomes import Outcome
from ccbridge.core.text import cut
from ccbridge.live.mailbox import MODERATOR, RESULT_BYTES, encoded_size
from ccbridge.repo.git import Repo
from ccbridge.report.describing import next_commands
from ccbridge.report.result import as_json, finding_as_json, shown_text
from ccbridge.runs.events import EventReader
from ccbridge.runs.lifecycle import is_under_way
from ccbridge.runs.state import Host, State
from ccbridge.runs.store import DRAFT, RunFolder, find_run, list_runs
from ccbridge.server.requests import request_from
from ccbridge.server.run_arguments import AnswerArguments, RunArguments, StartArguments
from ccbridge.server.tools import Call, Json
from ccbridge.transcripts.conversation import bring_along
from ccbridge.transcripts.finding import find_transcript
from ccbridge.workflows.registry import look_at
from ccbridge.workflows.shared.freezing import freeze

# Claude moves a call to the background at 120 s. Codex tells its model "still running" at 30 s.
HOST_SECONDS = {"claude": 100.0, "codex": 25.0}
_GLANCE_SECONDS = 0.03
_WATCH_SECONDS = 2
_GAPS_SHOWN = 30
_watched: dict[str, asyncio.Task[None]] = {}
_ALWAYS = {"run", "outcome", "rounds", "dir", "findings"}
_LEFT_TO_EVIDENCE = {"created", "baseline", "accounts"}
_ESSENCE = {"id", "severity", "title", "file", "line", "verified", "status"}
_WEIGH = "Weigh each finding against what you know, then give the user your own conclusion, not the raw list."
_ADVICE = {
    Outcome.ACCEPTED: "Tell the user the result.",
    Outcome.AGREED: "Tell the user the conclusion and who does what.",
    Outcome.ANSWERED: "Weigh the answer, then give the user your own view and where it differs.",
    Outcome.REVISE: _WEIGH,
    Outcome.BLOCKED: "Ask the user, then pass their words to answer_run(note=...).",
    Outcome.STALLED: "Show the user both positions, then pass their ruling to answer_run(note=...).",
}


async def start(call: Call, given: StartArguments) -> Json:
    began, side = time.monotonic(), call.side

    def launch() -> RunFolder:
        refuse_nesting()
        repo = Repo(side.box.root)
        warnings = list(filter(None, [finish_interrupted_apply(repo)]))
        origin = Origin(
            host=Host(side=side.name, slot=side.box.slot), goal=given.goal, tried=given.tried, warnings=warnings
        )
        if transcript := find_transcript(side.name, side.box.root, dict(call.context.meta or {})):
            origin = replace(origin, bring_along=partial(bring_along, side.name, transcript))
        else:
            warnings.append("This conversation's transcript was not found, so only the arguments were sent.")
        folder = freeze(repo, prepare(repo, request_from(repo, side.name, given), origin))
        detach_worker(repo, folder)
        return folder

    return await result_within(call, await asyncio.to_thread(launch), given.wait_seconds, began)


async def answer(call: Call, arguments: AnswerArguments) -> Json:
    refuse_nesting()
    repo, folder = Repo(call.side.box.root), find(call, arguments.run)
    if arguments.reply is not None:
        take_answer(folder, arguments.reply, arguments.note)
    elif not arguments.note:
        raise UsageError("Give `reply`, or the user's `note`.")
    elif folder.state().outcome not in (Outcome.BLOCKED, Outcome.STALLED) or folder.spec().host is None:
        # This tool is pre-approved, so it must not revive a run that was cancelled, or that no host began.
        raise UsageError(f"Run {folder.id} is not waiting for your note. The user can run `ccb resume {folder.id}`.")
    else:
        reopen(repo, folder, Wishes(arguments.note))
    await asyncio.to_thread(detach_worker, repo, folder)
    return await result_within(call, folder, arguments.wait_seconds)


async def cancel(call: Call, arguments: RunArguments) -> Json:
    folder = find(call, arguments.run)
    with awaited(folder):
        await asyncio.to_thread(cancel_run, folder)
    return await result_within(call, folder, 0)


def find(call: Call, run: str | None) -> RunFolder:
    repo = Repo(call.side.box.root)
    if run is not None:
        return find_run(repo, run)
    for folder in list_runs(repo):
        if (host := folder.spec().host) and (host.side, host.slot) == (call.side.name, call.side.box.slot):
            return folder
    raise UsageError("No run was started from this side. Pass `run`, an id from `ccb runs`.")


async def result_within(call: Call, folder: RunFolder, seconds: float | None, began: float | None = None) -> Json:
    allowed = HOST_SECONDS[call.side.name]
    deadline = (began or time.monotonic()) + (allowed if seconds is None else min(seconds, allowed))
    events, shown, doing = EventReader(folder.path), 0, "starting"
    with awaited(folder):
        while folder.is_running(patience=0) and time.monotonic() < deadline:
            if news := events.read():
                shown, doing = shown + 1, f"{news[-1].actor}: {news[-1].text}"
                await call.context.session.report_progress(shown, None, doing)
            await asyncio.sleep(_GLANCE_SECONDS)
    state, status = look_at(folder)
    if status == "running":
        if folder.id not in _watched:
            _watched[folder.id] = asyncio.create_task(_tell_if_killed(call, folder))
        return {
            "finished": False,
            "outcome": "running",
            "run": state.run,
            "doing": doing,
            "next": f'There is NO result yet. Call wait_for_run(run="{state.run}"), or go on: you will be told.',
        }
    return _question(call, state, folder) if state.pending else _result(state, folder, status)


async def _tell_if_killed(call: Call, folder: RunFolder) -> None:
    """A worker tells its host of every ending but its own death."""
    with suppress(CcbError, OSError):
        while folder.is_running(patience=0):
            await asyncio.sleep(_WATCH_SECONDS)
        if folder.look()[1] == "interrupted":
            news = f"Run {folder.id} was interrupted. The user can go on with `ccb resume {folder.id}`."
            call.side.box.send(MODERATOR, call.side.name, news)
    del _watched[folder.id]


def _question(call: Call, state: State, folder: RunFolder) -> Json:
    assert state.pending
    request = folder.path / state.pending.folder
    question = (request / "request.md").read_text(encoding="utf-8")
    schema = json.loads((request / "response.schema.json").read_bytes())
    result: Json = {"finished": False, "outcome": Outcome.PAUSED, "run": state.run}
    if state.pending.refused:
        result["refused"] = state.pending.refused
    elif encoded_size([question, schema]) < RESULT_BYTES - 1000:
        result["question"] = question
    else:
        result["question"] = f"It is long. Read it with read_attachment(path={call.side.box.attach(question)!r})."
    return result | {
        "reply_schema": schema,
        "next": f'The run waits for YOU. Call answer_run(run="{state.run}", reply={{...}}) in that schema.',
    }


def _result(state: State, folder: RunFolder, status: str) -> Json:
    """The shape of `--json`, less what is empty or only evidence. Every finding is always listed."""
    whole = as_json(state, folder, status)
    advice = _ADVICE.get(state.outcome) if state.outcome else None
    if state.undelivered:
        advice = f"The work was NOT delivered: {state.undelivered} Tell the user."
    commands = "; ".join(next_commands(state, status))
    result: Json = {
        "finished": not is_under_way(state),
        **{key: value for key, value in whole.items() if key in _ALWAYS or (value and key not in _LEFT_TO_EVIDENCE)},
        "checks": [{key: each[key] for key in ("command", "summary")} for each in whole.get("checks", [])],
        "debate": [
            {key: each[key] for key in ("agent", "position", "open_issues")} for each in whole.get("debate", [])[-2:]
        ],
        "findings": [_finding(entry) for entry in worst_first(state.findings)],
        "next": f"{advice or 'This is not a pass. Tell the user why.'} {commands and f'They can run: {commands}'}",
    }
    if whole["draft"]:
        result["draft_text"] = shown_text(folder, DRAFT)
    if encoded_size(result) > RESULT_BYTES:
        gaps: Json = {key: result[key][:_GAPS_SHOWN] for key in ("warnings", "skipped", "missing") if key in result}
        result = {key: result[key] for key in (*_ALWAYS, "finished", "next", "applied", "draft") if key in result} | {
            **gaps,
            "reason": cut(" ".join([state.reason, *state.doubts, *(each.text for each in state.answers)]), 6000),
            "findings": [entry.model_dump(include=_ESSENCE) for entry in worst_first(state.findings)],
            "shortened": f"The details are in {folder.path / 'report.md'}",
        }
    return {key: value for key, value in result.items() if value != [] or key in _ALWAYS}


def _finding(entry: Entry) -> Json:
    details = finding_as_json(entry) if entry.status == "open" else {}
    return entry.model_dump(include=_ESSENCE) | {
        k: v for k, v in details.items() if v and k not in ("round", "confidence")
    }
