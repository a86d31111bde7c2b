"""Answer a slot's messages with headless, read-only turns, for a side that nobody has open."""

import asyncio
from pathlib import Path

from ccbridge.config import load_settings
from ccbridge.control.launch import launch, prepare
from ccbridge.core.errors import CcbError
from ccbridge.live.auto_reply import answer_unread
from ccbridge.live.mailbox import Mailbox
from ccbridge.repo.git import Repo
from ccbridge.workflows.ask.records import AskRequest


def stand_in(root: Path, side: str, slot: str) -> None:
    async def think(prompt: str) -> str:
        repo = Repo(root)
        spec = prepare(repo, AskRequest(workflow="reply", question=prompt, to=side))
        state = launch(repo, spec, lambda event, state: None).state()
        if not state.answers:
            raise CcbError(f"Run {state.run} {state.outcome}: {state.reason}")
        return "\n\n".join([state.answers[0].text, *state.answers[0].questions])

    with Mailbox(root, slot) as box:
        asyncio.run(answer_unread(box, side, load_settings(root).live, think))
