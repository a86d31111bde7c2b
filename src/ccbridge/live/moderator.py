"""An open conversation as an agent, so that a live debate is the same workflow as a headless one."""

import select
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ccbridge.agents.contract import Agent, Trace, Turn
from ccbridge.core.errors import TurnFailure, UsageError
from ccbridge.core.records import AGENTS
from ccbridge.core.text import duration
from ccbridge.live.mailbox import MODERATOR, Mailbox
from ccbridge.live.slots import NAMES, SEND_TOOLS
from ccbridge.places import mailbox_path
from ccbridge.system import process
from ccbridge.system.bell import Bell

_POLL_SECONDS = 0.25  # how soon a cancellation is noticed; an answer rings the bell
_NUDGE = "The debate awaits your turn. Send it as the `turn` argument of `{}`."


def both_attached(root: Path, slot: str) -> bool:
    if not mailbox_path(root).exists():
        return False
    with Mailbox(root, slot) as box:
        return all(box.peers(side) for side in AGENTS)


@contextmanager
def moderating(root: Path, slot: str, topic: str, nudge_seconds: float) -> Iterator[dict[str, Agent]]:
    """While it lasts, what either side sends comes to ccb and not to the other."""
    with Mailbox(root, slot) as box, Bell() as bell:
        box.forget_dead()
        if box.peers(MODERATOR):
            raise UsageError(f"A debate is going on in the slot `{slot}`. Wait for it, or add --headless.")
        box.join(MODERATOR, bell, "none")
        try:
            box.set_mode("debate", {"topic": topic}, MODERATOR)
            yield {side: LiveAgent(root, slot, side, nudge_seconds) for side in AGENTS}
        finally:
            box.leave(bell.name)
            box.forward_diverted()


def announce(root: Path, slot: str, text: str | None, mode: str) -> None:
    with Mailbox(root, slot) as box:
        box.set_mode(mode, None, MODERATOR)
        if text:
            for side in AGENTS:
                box.send(MODERATOR, side, text)


class LiveAgent:
    account, version = "its open conversation", "(live)"

    def __init__(self, root: Path, slot: str, side: str, nudge_seconds: float) -> None:
        self.root, self.slot, self.side, self.nudge_seconds = root, slot, side, nudge_seconds

    def take(self, turn: Turn, trace: Trace) -> str:
        how = f"Send that object as the `turn` argument of one `{SEND_TOOLS[self.side]}` call. Prose is not a turn."
        inbox = f"{MODERATOR}/{self.side}"
        with Mailbox(self.root, self.slot) as box, Bell() as bell:
            box.join(MODERATOR, bell, "none")
            try:
                asked = [box.send(MODERATOR, self.side, f"{turn.prompt.read_text(encoding='utf-8')}\n{how}").id]
                started = nudged = time.monotonic()
                while not (answers := [each for each in box.unread(inbox, -1) if each["id"] > asked[0]]):
                    process.raise_if_cancelled(turn.group)
                    if time.monotonic() - started > turn.seconds:
                        silence = f"{NAMES[self.side]} did not answer in {duration(turn.seconds)}."
                        raise TurnFailure("timeout", f"{silence} Look at its terminal, then `ccb resume`.")
                    if time.monotonic() - nudged > self.nudge_seconds:
                        nudged = time.monotonic()
                        asked.append(box.send(MODERATOR, self.side, _NUDGE.format(SEND_TOOLS[self.side])).id)
                        turn.on_progress("nudged after a silence")
                    select.select([bell], [], [], _POLL_SECONDS)
                    bell.drain()
                box.mark(inbox, [answers[0]["id"]])
                box.mark(self.side, asked[1:])  # a nudge read now would draw a second answer
                return box.whole_text(answers[0])
            finally:
                box.leave(bell.name)
