"""When a side may be answered for: through its client's sampling or, if nobody has it open, a headless turn."""

import os
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from ccbridge.config import LiveSettings, load_settings
from ccbridge.core.errors import CcbError
from ccbridge.core.records import AGENTS, other
from ccbridge.core.text import cut, fence
from ccbridge.live.mailbox import MODERATOR, Mailbox, Sent
from ccbridge.live.slots import INSTRUCTIONS, NAMES

CONTEXT_TURNS = 12
_TURN_CHARACTERS = 60_000


def why_not(box: Mailbox, side: str, settings: LiveSettings) -> str | None:
    peers = box.peers()
    own = [peer for peer in peers if peer["side"] == side]
    if own and not any(peer["samples"] for peer in own):
        return "this side is open, and its client offers no sampling"
    if not own and not box.option("auto_reply"):
        return "`ccb init --auto-reply` turns it on"
    if box.option("held"):
        return "held by `ccb broker stop`"
    if any(sum(peer["side"] == each for peer in peers) > 1 for each in AGENTS):
        return "the slot has several instances of one side"
    if box.side(side)["automatic_turns"] >= settings.automatic_turns:
        return f"it gave {settings.automatic_turns} replies in a row; `ccb broker start` allows more"
    return None


def auto_reply_status(box: Mailbox, side: str, settings: LiveSettings) -> dict[str, Any]:
    reason, record = why_not(box, side, settings), box.side(side)
    return {
        "auto_reply_enabled": reason is None,
        "auto_reply_disabled_reason": reason,
        "auto_reply_last_reply_at": record["last_reply_at"],
        "auto_reply_last_error": record["last_error"],
    }


def answer_if_absent(box: Mailbox, side: str) -> bool:
    """Start a worker to answer for a side that nobody has open, if the user asked for that."""
    if side not in AGENTS or not box.option("auto_reply") or box.peers(side) or not box.unread(side, 1):
        return False
    if why_not(box, side, load_settings(box.root).live):
        return False
    from ccbridge.system import process

    argv = [sys.executable, "-P", "-m", "ccbridge", "auto-reply", "--as", side, "--slot", box.slot]
    process.detach(argv, cwd=box.root, env=os.environ, log=box.folder / "auto-reply.log")
    return True


def receipt(box: Mailbox, sent: Sent) -> dict[str, Any]:
    """What a sender is told. Stored is not read: `get_history` shows the difference."""
    is_woken = any(peer["wake"] != "none" and not peer["wake_error"] for peer in sent.readers)
    result = {
        "sent": True,
        "message_id": sent.id,
        "turn": sent.turn,
        "trigger_sent": is_woken and not box.option("held"),
        "recipient_connected": bool(sent.readers),
    }
    if sent.recipient.startswith(MODERATOR):
        return result | {"note": "ccb is moderating a debate. What is not your turn reaches the other side afterwards."}
    if sent.readers:
        return result
    try:
        is_answered = answer_if_absent(box, sent.recipient)
    except CcbError as error:  # the message is stored, so this must not read as a failed send
        box.set_side(sent.recipient, last_error=str(error))
        is_answered = False
    fate = "A headless turn will answer." if is_answered else "The message is stored until it is."
    return result | {"note": f"{NAMES.get(sent.recipient, 'ccb')} is not open, so nothing was delivered yet. {fate}"}


async def answer_unread(
    box: Mailbox, side: str, settings: LiveSettings, think: Callable[[str], Awaitable[str]]
) -> None:
    """Messages count as read only once they have been answered."""
    lock = box.reading_lock(f"{side}-automatic")
    while not why_not(box, side, settings) and box.unread(side, 1):
        if not lock.try_acquire():  # its holder looks again when it has finished
            return
        try:
            unread = box.unread(side, CONTEXT_TURNS)
            answer = await think(_prompt(box, side, unread[-1]["id"])) if unread else None
            # Meanwhile the side may have read them itself, or the slot may have been reset.
            if answer is not None and [each["id"] for each in box.unread(side, 1)] == [unread[0]["id"]]:
                receipt(box, box.send(side, other(side), answer, automatic=True))
                box.mark(side, [message["id"] for message in unread])
                box.set_side(side, last_error=None)
        except CcbError as error:
            box.set_side(side, last_error=str(error))
            return
        finally:
            lock.release()


def _prompt(box: Mailbox, side: str, last: int) -> str:
    state = box.state()
    turns = box.conversation(side, last, CONTEXT_TURNS)
    said = [f"{NAMES[row['sender']]}:\n{fence(cut(box.whole_text(row), _TURN_CHARACTERS))}" for row in reversed(turns)]
    return (
        f"Write {NAMES[side]}'s next message to {NAMES[other(side)]}\n\n"
        f"You are {NAMES[side]}. Give only the message. The conversation is in {state['mode']} mode. "
        f"{INSTRUCTIONS[state['mode']]}\n\n" + "\n\n".join(said)
    )
