"""The tools that start and steer runs. They call the same code as the commands, and carry no commands.

The workflows are imported on first use: most conversations never start a run.
"""

from ccbridge.config import SETTINGS_FILE, load_settings
from ccbridge.core.errors import CcbError, UsageError
from ccbridge.plan_gate.arming import disarm
from ccbridge.server import run_arguments
from ccbridge.server.run_arguments import AnswerArguments, RunArguments, StartArguments
from ccbridge.server.tools import Arguments, Call, Json, Tool


async def _start(call: Call, arguments: StartArguments) -> Json:
    from ccbridge.server import hosted

    return await hosted.start(call, arguments)


async def wait_for_run(call: Call, arguments: RunArguments) -> Json:
    """Get a run's result, waiting a while for it. Also picks up a run from an earlier conversation."""
    from ccbridge.server import hosted

    return await hosted.result_within(call, hosted.find(call, arguments.run), arguments.wait_seconds)


async def answer_run(call: Call, arguments: AnswerArguments) -> Json:
    """Give a run the `reply` that it asked you for, or the user's `note`, and go on with it."""
    from ccbridge.server import hosted

    return await hosted.answer(call, arguments)


async def cancel_run(call: Call, arguments: RunArguments) -> Json:
    """Stop a run. What it has done is kept."""
    from ccbridge.server import hosted

    return await hosted.cancel(call, arguments)


async def stop_plan_reviews(call: Call, arguments: Arguments) -> Json:
    """Stop having this conversation's plans reviewed: the task is delivered, the topic changed or the user said so."""
    from ccbridge.transcripts.finding import find_transcript

    root = call.side.box.root
    if load_settings(root).review_plans == "always":
        raise UsageError(f"Plans are always reviewed here. The user can change `review_plans` in {SETTINGS_FILE}.")
    # A transcript is named after its session. The server's own session id is out of date after /clear.
    transcript = find_transcript("claude", root, dict(call.context.meta or {}))
    if transcript is None:
        raise CcbError("This conversation's transcript was not found, so plans are still reviewed. /clear ends that.")
    disarm(transcript.stem)
    return {"plans_are_reviewed": False}


def run_tools(side: str) -> dict[str, Tool]:
    tools = {
        "ask": Tool(_start, shape=run_arguments.AskArguments),
        "review": Tool(_start, shape=run_arguments.ReviewArguments),
        "plan": Tool(_start, shape=run_arguments.PlanArguments),
        "debate": Tool(_start, shape=run_arguments.DebateArguments),
        "answer_run": Tool(answer_run),
        "cancel_run": Tool(cancel_run),
        "relay": Tool(_start, "acts", run_arguments.RelayArguments),
        "codify": Tool(_start, "acts", run_arguments.CodifyArguments),
        "wait_for_run": Tool(wait_for_run, "reads"),
    }
    if side == "claude":  # only Claude has the hook that this one stops
        tools["stop_plan_reviews"] = Tool(stop_plan_reviews)
    return tools
