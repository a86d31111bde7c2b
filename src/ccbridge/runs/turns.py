"""Ask one agent one question. Every attempt leaves a folder that is a complete record of it."""

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Generic

from ccbridge.agents.contract import Access, Session, Trace, Turn
from ccbridge.core.errors import TurnFailure, UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import CALLER, Usage, agent_name
from ccbridge.core.replies import InvalidReply, PlanReview, ReplyT, Review, Verification, parse_reply, schema_of
from ccbridge.core.secret_values import mask_record
from ccbridge.core.text import cut, duration, fence, one_line, reply_as_markdown
from ccbridge.runs.run import Run, Stop
from ccbridge.runs.state import ModelUsed, Pending
from ccbridge.runs.store import ANSWER
from ccbridge.system import process

MAX_PROMPT_CHARACTERS = 900_000  # Codex refuses 1,048,576
_VERDICTS = (Review, PlanReview, Verification)
_RETRY_PAUSE_SECONDS = 1
_STALE_RESET_SECONDS = 300


@dataclass
class Memory:
    """What a writer carries from turn to turn. `ask` keeps it up to date."""

    session: Session | None = None
    follow_up: str = ""  # sent in place of the prompt while there is a session
    written: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Question(Generic[ReplyT]):
    step: str
    agent: str
    purpose: str  # completes "claude is ..."
    prompt: str
    shape: type[ReplyT]
    worktree: Path
    writes: bool = False
    protected: Sequence[str] = ()
    only: str | None = None
    must_see_all: bool = False
    access: Access | None = None  # by default, the run's
    memory: Memory | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)  # copies of what the request relies on
    check: Callable[[ReplyT], None] = lambda reply: None  # raises InvalidReply
    doubt: Callable[[ReplyT], None] = lambda reply: None  # the same, but the last attempt stands regardless


def ask(run: Run, question: Question[ReplyT]) -> ReplyT:
    """A transient failure or an invalid reply gets one more attempt. A valid reply is final."""
    if question.agent == CALLER:
        return _ask_caller(run, question)
    addition, may_retry = "", True
    earlier = question.memory and question.memory.session
    while True:
        try:
            if (met := run.limits_met.get(question.agent)) and (met.resets_at or math.inf) > time.time():
                raise met  # another turn has met it, so this one need not
            return _attempt(run, _doubting(question) if may_retry else question, addition)
        except TurnFailure as failure:
            if failure.kind == "quota":
                run.limits_met[question.agent] = failure
            if failure.kind == "quota" and run.settings.wait_for_quota and failure.resets_at:
                _wait_for_quota(run, question, failure.resets_at)
            elif failure.retry and may_retry:
                may_retry = False
                process.pause(_RETRY_PAUSE_SECONDS if failure.kind == "transient" else 0, run.group)
            elif (
                earlier
                and question.memory
                and question.memory.session is earlier
                and failure.kind in ("transient", "invalid")
            ):
                question.memory.session = None  # it may be damaged, or too long
                run.emit("note", "starting again without the earlier session", question.step, question.agent)
            else:
                raise
            addition = _second_chance(failure, question.writes)


def _doubting(question: Question[ReplyT]) -> Question[ReplyT]:
    def check(reply: ReplyT) -> None:
        question.check(reply)
        question.doubt(reply)

    return replace(question, check=check)


def _wait_for_quota(run: Run, question: Question[ReplyT], resets_at: float) -> None:
    # A reset time that has passed while the limit still holds must not become a busy loop.
    moment = resets_at + 1 if resets_at > time.time() else time.time() + _STALE_RESET_SECONDS
    until = f"waiting for quota until {datetime.fromtimestamp(moment):%H:%M on %d %B}"
    run.emit("started", until, question.step, question.agent)
    run.save()
    run.sleep_until(moment)


def _ask_caller(run: Run, question: Question[ReplyT]) -> ReplyT:
    """Parks the run. `answer_run` leaves a reply and starts it again, and it replays to here."""
    where = question.worktree if run.spec.writes_code else "the project itself"
    place = f'\n"Your working folder" above is {where}. Answer with answer_run; edit no files for this.\n'
    folder = _write_request(run, question, question.prompt + place, schema_of(question.shape))
    answer, refused = run.folder.path / question.step / ANSWER, ""
    if answer.exists():
        try:
            reply = _validated(run, answer.read_text(encoding="utf-8"), question, folder)
            _write_manifest(run, question, folder, Trace(), "answered", 0)
            return reply
        except TurnFailure as failure:
            refused = str(failure.__cause__)
            answer.unlink()
    _write_manifest(run, question, folder, Trace(), "waiting", 0)
    relative = folder.relative_to(run.folder.path).as_posix()
    run.state.pending = Pending(step=question.step, folder=relative, refused=refused)
    raise Stop(Outcome.PAUSED, f"Waiting for the conversation that started the run ({question.purpose}).")


def _second_chance(failure: TurnFailure, writes: bool) -> str:
    note = "\n## Second attempt\n\n"
    if writes:
        note += "Edits from your first attempt are still in the files. Read them before you edit again.\n\n"
    if failure.kind == "invalid":
        note += f"Your first reply could not be used:\n\n{fence(str(failure))}\n\n"
        note += "Give the same judgement again, in the required form. Do not soften it to fit.\n"
    return note if writes or failure.kind == "invalid" else ""


def _attempt(run: Run, question: Question[ReplyT], addition: str) -> ReplyT:
    agent = run.agents()[question.agent]
    run.require_budget()
    seconds = run.allow_seconds(run.settings.turn_minutes)
    schema = schema_of(question.shape)
    is_native = run.settings.agent(agent_name(question.agent)).native_schema
    if not is_native:
        addition += f"\nReply with only a JSON object of this schema:\n\n{fence(json.dumps(schema), 'json')}\n"
    memory = question.memory or Memory()
    folder = _write_request(run, question, (memory.follow_up if memory.session else question.prompt) + addition, schema)
    turn = Turn(
        prompt=folder / "request.md",
        schema=schema if is_native else None,
        worktree=question.worktree,
        folder=folder,
        seconds=seconds,
        writes=question.writes,
        protected=question.protected,
        only=question.only,
        must_see_all=question.must_see_all,
        is_verdict=question.shape in _VERDICTS,
        access=question.access or run.access,
        keeps_session=question.memory is not None,
        session=memory.session,
        group=run.group,
        on_progress=lambda activity: run.emit("activity", activity, question.step, question.agent),
    )
    trace, status, started = Trace(), "interrupted", time.monotonic()
    _write_manifest(run, question, folder, trace, status, 0)
    run.emit("started", question.purpose, question.step, question.agent)
    try:
        text = agent.take(turn, trace)
        memory.session, memory.follow_up = trace.session, ""  # a second attempt needs only to be told what was wrong
        reply = _validated(run, text, question, folder)
        status = "answered"
    except TurnFailure as failure:
        status = f"failed: {failure.kind}"
        run.emit("failed", str(failure), question.step, question.agent)
        if failure.kind == "timeout":
            run.allow_seconds(0)  # it may be the run's time that ran out
        raise
    finally:
        memory.written += trace.written
        _write_manifest(run, question, folder, trace, status, time.monotonic() - started)
        run.spend(question.agent, trace.usage or Usage(), ModelUsed(model=trace.model, effort=trace.effort))
    run.emit("finished", f"answered in {duration(time.monotonic() - started)}", question.step, question.agent)
    return reply


def _write_request(run: Run, question: Question[ReplyT], prompt: str, schema: dict[str, Any]) -> Path:
    for each in run.spec.instructions:  # here, since two reviewers share one prompt
        prompt = prompt.replace(f"{each.section}\n", "", 1) if each.loaded_by == question.agent else prompt
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise UsageError(
            f"The request for {question.step} has {len(prompt):,} characters; the limit is "
            f"{MAX_PROMPT_CHARACTERS:,}. Give fewer references, or split the task."
        )
    folder = run.new_attempt(question.step)
    (folder / "request.md").write_bytes(run.for_agent(prompt).encode(errors="replace"))
    (folder / "response.schema.json").write_text(json.dumps(schema, indent=1), encoding="utf-8")
    if run.spec.conversation:
        (folder / "conversation.md").write_text(run.mask(run.spec.conversation), encoding="utf-8", errors="replace")
    documents = {each.stored_name: each.text.encode(errors="replace") for each in run.spec.documents}
    for path, content in {**documents, **question.files}.items():
        (folder / "files" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "files" / path).write_bytes(run.mask.in_bytes(content))
    return folder


def _validated(run: Run, text: str, question: Question[ReplyT], folder: Path) -> ReplyT:
    try:
        reply = parse_reply(text, question.shape)
        question.check(reply)
    except InvalidReply as problem:
        text = run.mask(text)  # before a cut can halve a secret
        (folder / "response.md").write_bytes(f"Invalid: {problem}\n\n{fence(text)}\n".encode(errors="replace"))
        message = f"{question.agent}'s reply is invalid: {one_line(str(problem), 800)}. It said: {cut(text, 4000)}"
        raise TurnFailure("invalid", message, retry=True) from problem
    shown = mask_record(reply, run.mask, lambda field: True)
    (folder / "response.json").write_text(shown.model_dump_json(indent=1), encoding="utf-8")
    (folder / "response.md").write_text(reply_as_markdown(shown.model_dump()), encoding="utf-8")
    return reply


def _write_manifest(
    run: Run, question: Question[ReplyT], folder: Path, trace: Trace, status: str, seconds: float
) -> None:
    manifest = {
        "scenario": run.spec.workflow,
        "round": run.state.rounds,
        "step": question.step,
        "agent": question.agent,
        "purpose": question.purpose,
        "status": status,
        "earlier_rounds": [*run.spec.earlier_runs, *(s for s in list(run.journal.results) if s.startswith("round-"))],
        "command": list(trace.command),
        "exit_code": trace.exit_code,
        "model": trace.model,
        "effort": trace.effort,
        "usage": trace.usage and trace.usage.model_dump(),
        "seconds": round(seconds, 3),
    }
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1), encoding="utf-8")
