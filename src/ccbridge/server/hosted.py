"""Starting, answering and stopping a run from a conversation."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ccbridge.checks.shell import parse_command
from ccbridge.config import load_settings
from ccbridge.control.background import detach_worker, is_awaited
from ccbridge.control.delivery import finish_interrupted_apply
from ccbridge.control.launch import Origin, prepare, refuse_nesting
from ccbridge.control.resuming import Wishes, reopen, take_answer, tell_running
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.runs.lifecycle import ASKING, RUNNING
from ccbridge.runs.state import Host
from ccbridge.runs.store import RunFolder, find_run, list_runs
from ccbridge.server.commands import approved_commands
from ccbridge.server.consent import can_ask, require_consent
from ccbridge.server.following import follow, followed_runs
from ccbridge.server.requests import allowed_paths, request_from
from ccbridge.server.run_arguments import (
    AnswerArguments,
    DebateArguments,
    RunArguments,
    StartArguments,
    WaitArguments,
    WritingArguments,
)
from ccbridge.server.tools import Call, Json
from ccbridge.system.spelling import join_command
from ccbridge.transcripts.conversation import bring_along
from ccbridge.transcripts.finding import find_transcript
from ccbridge.workflows.plan.records import PlanRequest
from ccbridge.workflows.registry import spec_of
from ccbridge.workflows.relay.records import RelaySpec
from ccbridge.workflows.review.records import ReviewRequest
from ccbridge.workflows.shared.contract import WorkflowRequest
from ccbridge.workflows.shared.freezing import freeze
from ccbridge.workflows.shared.inputs import allowed_pattern


async def start(call: Call, given: WaitArguments) -> Json:
    refuse_nesting()
    side, repo = call.side, Repo(call.side.box.root)
    request = request_from(repo, Host(side=side.name, slot=side.box.slot), given)
    if isinstance(given, WritingArguments):
        request = replace(request, **await approved_commands(call, given))
    await _ask_if_it_acts(call, request)

    def launch() -> RunFolder:
        warnings = list(filter(None, [finish_interrupted_apply(repo)]))
        origin = Origin(host=Host(side=side.name, slot=side.box.slot), warnings=warnings)
        if isinstance(given, StartArguments):
            origin = replace(origin, goal=given.goal, tried=given.tried)
        if transcript := find_transcript(side.name, side.box.root, dict(call.context.meta or {})):
            origin = replace(origin, bring_along=partial(bring_along, side.name, transcript))
        else:
            warnings.append("This conversation's transcript was not found, so only the arguments were sent.")
        return freeze(repo, prepare(repo, request, origin))

    if isinstance(given, DebateArguments) and given.live:  # this conversation must be free to speak
        turns = "It has begun. End your turn now: your part will come as a message, and so will the result."
        return await _carry_out(call, repo, launch, 0, is_live=True) | {"next": turns}
    return await _carry_out(call, repo, launch, given.wait_seconds)


async def _ask_if_it_acts(call: Call, request: WorkflowRequest) -> None:
    if isinstance(request, PlanRequest) and request.out:
        await require_consent(call, f"write the plan into {request.out}", otherwise="Leave `out` out.")
    if isinstance(request, ReviewRequest) and request.prove:
        setup = [join_command(parse_command(each)) for each in load_settings(call.side.box.root).setup_steps]
        code = f"pull request {request.pr}" if request.pr else "the project"
        action = (
            f"run tests that the reviewer writes{', after this setup' * bool(setup)}, in a sandboxed copy of {code}"
        )
        await require_consent(call, action, setup, "Leave `prove` out.")


async def _carry_out(
    call: Call, repo: Repo, ready: Callable[[], RunFolder], seconds: float | None, *, is_live: bool = False
) -> Json:
    began = time.monotonic()

    async def launch() -> RunFolder:
        folder = await asyncio.to_thread(ready)
        (followed := follow(call.side, folder)).hold()
        followed.is_own, followed.is_told_otherwise = True, is_live
        await asyncio.to_thread(detach_worker, repo, folder)
        if call.is_cancelled:
            followed.stop()
        return folder

    # Shielded, so that Esc at this moment finds a run to stop, and not half of one.
    folder = await asyncio.shield(launch())
    return await follow(call.side, folder).result_within(call, seconds, began, is_its_cause=True)


async def wait(call: Call, given: RunArguments) -> Json:
    followed = follow(call.side, find(call, given.run))
    return await followed.result_within(call, given.wait_seconds, time.monotonic(), is_its_cause=False)


async def answer(call: Call, given: AnswerArguments) -> Json:
    refuse_nesting()
    repo, folder = Repo(call.side.box.root), find(call, given.run)
    if given.reply is not None:
        if _would_apply_for_another(call, folder):
            await require_consent(call, f"go on with run {folder.id}, which applies its work to your files")
        take_answer(folder, given.reply, given.note)
        return await _carry_out(call, repo, lambda: folder, given.wait_seconds)
    if folder.state().pending:
        raise UsageError(f"Run {folder.id} waits for your `reply`. wait_for_run repeats its question.")
    wishes = Wishes(
        given.note or "", given.rounds, [allowed_pattern(repo, each) for each in allowed_paths(repo, given.allow)]
    )
    await _ask_if_unapproved(call, folder, given)
    if tell_running(folder, wishes):
        return await wait(call, given.model_copy(update={"wait_seconds": given.wait_seconds or 0})) | {"noted": True}
    return await _carry_out(call, repo, partial(reopen, repo, folder, wishes), given.wait_seconds)


async def _ask_if_unapproved(call: Call, folder: RunFolder, given: AnswerArguments) -> None:
    """This tool needs no approval, so it only passes the user's answer to work that they approved in a conversation."""
    spec, (state, status) = spec_of(folder.parent() or folder), folder.look()
    is_answer = spec.host and given.note and not (given.allow or given.rounds) and status in (*ASKING, RUNNING)
    if (is_answer and not _would_apply_for_another(call, folder)) or not (
        spec.writes_code or spec.runs_commands or state.outcome is Outcome.CANCELLED
    ):
        return
    details = [*([f"with the note: {given.note}"] if given.note else []), *(f"it may change {p}" for p in given.allow)]
    if isinstance(spec, RelaySpec):
        details += [f"runs {join_command(each)}" for each in [*spec.setup, *spec.checks]]
        details += ["applies the work to your files"] if spec.apply else []
        details += [f"commits it on the branch {spec.branch}"] if spec.branch else []
    otherwise = f"Run {folder.id} is not waiting for your note. The user can run: ccb resume {folder.id}"
    await require_consent(call, f"go on with the {state.workflow} run {folder.id} ({state.title})", details, otherwise)


def _would_apply_for_another(call: Call, folder: RunFolder) -> bool:
    """The user approved that in another conversation, and not on this one's word."""
    whole = folder.parent() or folder
    return can_ask(call) and spec_of(whole).writes_checkout and not follow(call.side, whole).is_own


async def cancel(call: Call, given: RunArguments) -> Json:
    folder = find(call, given.run)
    followed = follow(call.side, folder := folder.parent() or folder)
    return await followed.cancel()


def find(call: Call, run: str | None) -> RunFolder:
    """By default the latest of this conversation's, or else of one that has closed."""
    repo = Repo(call.side.box.root)
    if run is not None:
        return find_run(repo, run)
    if own := followed_runs(repo):
        return own[0]
    for folder in list_runs(repo):
        host = folder.spec().host
        if host and (host.side, host.slot) == (call.side.name, call.side.box.slot) and not is_awaited(folder):
            return folder
    raise UsageError("No run was started from this side. Pass `run`, an id from `ccb runs`.")
