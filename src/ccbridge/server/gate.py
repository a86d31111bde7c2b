"""The tool that ends the automatic review of plans. Only Claude has the hook that it stops."""

from ccbridge.config import SETTINGS_FILE, load_settings
from ccbridge.core.errors import CcbError, UsageError
from ccbridge.plan_gate.arming import disarm
from ccbridge.server.tools import Arguments, Call, Json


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
