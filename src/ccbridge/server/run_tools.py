"""The tools that start and steer runs. They call the same code as the commands, and carry no commands.

The workflows are imported on first use: most conversations never start a run.
"""

import asyncio
from typing import TYPE_CHECKING

from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.server.run_arguments import (
    AnswerArguments,
    AskArguments,
    CodifyArguments,
    DebateArguments,
    PlanArguments,
    RelayArguments,
    ReviewArguments,
    RunArguments,
    StartArguments,
)
from ccbridge.server.tools import Call, Json, Tool

if TYPE_CHECKING:
    from ccbridge.runs.store import RunFolder


async def _start(call: Call, arguments: StartArguments) -> Json:
    from ccbridge.server import hosted

    return await hosted.start(call, arguments)


async def ask(call: Call, arguments: AskArguments) -> Json:
    """Get the other agent's advice. It can read the project, and is told what this conversation is about."""
    return await _start(call, arguments)


async def review(call: Call, arguments: ReviewArguments) -> Json:
    """Have the other agent review a plan or, by default, the branch with all uncommitted work."""
    return await _start(call, arguments)


async def plan(call: Call, arguments: PlanArguments) -> Json:
    """Harden a design: the author drafts and answers while the other agent attacks, until ccb ends it."""
    return await _start(call, arguments)


async def relay(call: Call, arguments: RelayArguments) -> Json:
    """Have a task implemented, checked and reviewed unattended in a copy of the project. Checks come from ccb.toml."""
    return await _start(call, arguments)


async def codify(call: Call, arguments: CodifyArguments) -> Json:
    """Have the other agent implement a task in a copy of the project. You review it, for two rounds at most."""
    return await _start(call, arguments)


async def debate(call: Call, arguments: DebateArguments) -> Json:
    """Have a fresh Claude and a fresh Codex argue a question to one conclusion."""
    return await _start(call, arguments)


async def wait_for_run(call: Call, arguments: RunArguments) -> Json:
    """Get a run's result, waiting a while for it. Also picks up a run from an earlier conversation."""
    from ccbridge.server.hosted import result_within

    return await result_within(call, _find(call, arguments.run), arguments.wait_seconds)


async def answer_run(call: Call, arguments: AnswerArguments) -> Json:
    """Give a run the `reply` that it asked you for, or the user's `note`, and go on with it."""
    from ccbridge.control.background import detach_worker
    from ccbridge.control.launch import refuse_nesting
    from ccbridge.control.resuming import Wishes, reopen, take_answer
    from ccbridge.repo.git import Repo
    from ccbridge.server.hosted import result_within

    refuse_nesting()
    repo, folder = Repo(call.side.box.root), _find(call, arguments.run)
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


async def cancel_run(call: Call, arguments: RunArguments) -> Json:
    """Stop a run. What it has done is kept."""
    from ccbridge.control import stopping
    from ccbridge.control.background import awaited
    from ccbridge.server.hosted import result_within

    folder = _find(call, arguments.run)
    with awaited(folder):
        await asyncio.to_thread(stopping.cancel_run, folder)
    return await result_within(call, folder, 0)


def _find(call: Call, run: str | None) -> "RunFolder":
    from ccbridge.repo.git import Repo
    from ccbridge.runs.store import find_run, list_runs

    repo = Repo(call.side.box.root)
    if run is not None:
        return find_run(repo, run)
    for folder in list_runs(repo):
        if (host := folder.spec().host) and (host.side, host.slot) == (call.side.name, call.side.box.slot):
            return folder
    raise UsageError("No run was started from this side. Pass `run`, an id from `ccb runs`.")


def run_tools() -> dict[str, Tool]:
    return {
        **{each.__name__: Tool(each) for each in (ask, review, plan, debate, answer_run, cancel_run)},
        **{each.__name__: Tool(each, "acts") for each in (relay, codify)},
        "wait_for_run": Tool(wait_for_run, "reads"),
    }
