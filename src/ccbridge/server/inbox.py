"""Hand a side its unread messages. They count as read only once the result has been written out."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from ccbridge.core.errors import CcbError
from ccbridge.live.mailbox import RESULT_BYTES, Mailbox, encoded_size
from ccbridge.live.slots import INSTRUCTIONS
from ccbridge.server.wire import Wire

_LOCK_RETRY_SECONDS = 0.002
_REMEMBERED = 64


class Inbox:
    def __init__(self, box: Mailbox, side: str, wire: Wire, on_settled: Callable[[], None]) -> None:
        self.box, self.side, self.wire, self.on_settled = box, side, wire, on_settled
        self.lock = box.reading_lock(side)
        self.session = box.state()["session"]
        self._delivered: dict[Any, tuple[list[int], int | None]] = {}
        wire.on_cancelled = self._take_back

    async def take(self, request: Any, limit: int) -> dict[str, Any] | None:
        """The next batch, or None when there is no news."""
        while request not in self.wire.cancelled and self._has_news():
            if self.lock.try_acquire():
                try:
                    return self._hand_over(request, limit)
                finally:
                    if request not in self.wire.on_written:  # it failed, or another server took them
                        self.lock.release()
            await asyncio.sleep(_LOCK_RETRY_SECONDS)
        return None

    def _has_news(self) -> bool:
        state = self.box.state(self.side)
        is_new_mode, is_reset = state["mode_seen"] != state["mode_version"], state["session"] != self.session
        return is_new_mode or is_reset or bool(self.box.unread(self.side, 1))

    def _hand_over(self, request: Any, limit: int) -> dict[str, Any] | None:
        state, unread = self.box.state(self.side), self.box.unread(self.side, limit + 1)
        news: dict[str, Any] = {}
        if state["mode_seen"] != state["mode_version"]:
            news = {"mode_changed": True, "mode": state["mode"], "mode_instructions": INSTRUCTIONS[state["mode"]]}
            news["mode_meta"] = json.loads(state["meta"])
        if state["session"] != self.session:
            news["session_reset"] = True
        messages: list[dict[str, Any]] = []
        size = encoded_size(news)
        for row in unread[:limit]:
            message = self.box.as_json(row)
            size += encoded_size(message) + 2
            if messages and size > RESULT_BYTES:
                break
            messages.append(message)
        if not messages and not news:
            return None
        self.wire.on_written[request] = partial(self._settle, request, [each["id"] for each in messages], state)
        return batch_of(messages, len(unread) > len(messages)) | news

    def _settle(self, request: Any, ids: list[int], state: dict[str, Any], was_written: bool) -> None:
        try:
            if was_written:
                is_new_mode = state["mode_seen"] != state["mode_version"]
                self.box.mark(self.side, ids, mode_seen=state["mode_version"] if is_new_mode else None)
                self.session = state["session"]
                self._delivered[request] = ids, state["mode_seen"] if is_new_mode else None
                if len(self._delivered) > _REMEMBERED:
                    del self._delivered[next(iter(self._delivered))]
        except CcbError:
            pass  # they stay unread and are delivered again, so the server can go on
        finally:
            self.lock.release()
            self.on_settled()

    def _take_back(self, request: Any) -> None:
        """A client drops the answer to a request that it has cancelled, even one that is already on its way."""
        if settle := self.wire.on_written.pop(request, None):
            settle(False)
        elif request in self._delivered:
            ids, mode_seen = self._delivered.pop(request)
            self.box.mark(self.side, ids, read=False, mode_seen=mode_seen)
        self.box.ring(self.side)


def batch_of(messages: list[dict[str, Any]], has_more: bool = False) -> dict[str, Any]:
    return {"has_new": bool(messages), "messages": messages, "returned_messages": len(messages), "has_more": has_more}
