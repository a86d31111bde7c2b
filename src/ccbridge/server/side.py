"""One side of a slot while its conversation is open: it listens for the bell, and wakes its host."""

import asyncio
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import mcp_types
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPDeprecationWarning, MCPError

from ccbridge.config import LiveSettings
from ccbridge.core.errors import CcbError
from ccbridge.core.records import agent_name
from ccbridge.core.text import count
from ccbridge.live.auto_reply import answer_unread, why_not
from ccbridge.live.mailbox import Mailbox
from ccbridge.live.slots import NAMES, SEND_TOOLS, server_name
from ccbridge.live.wake.choosing import choose_waker
from ccbridge.server.inbox import Inbox
from ccbridge.server.wire import Wire
from ccbridge.system.bell import Bell

_RETRY_SECONDS = 2
_FIRST_REMINDER_SECONDS = 30  # doubles for as long as the host does not fetch
_LONGEST_REMINDER_SECONDS = 240
_REMINDERS = 2  # a host can drop a notice silently, but each one that arrives costs a model turn
_PAUSE_AFTER_NOTICE_SECONDS = 0.3  # Claude drops notices that come in a burst
_SAMPLING_SECONDS = 600
_SAMPLING_TOKENS = 4000


class Side:
    def __init__(self, box: Mailbox, name: str, settings: LiveSettings, wire: Wire) -> None:
        self.box, self.name, self.settings = box, name, settings
        self.bell = Bell()
        self.waker = choose_waker(agent_name(name), box.root, settings)
        self.inbox = Inbox(box, name, wire, self._after_fetch)
        self._waiters: set[asyncio.Event] = set()
        self.look = asyncio.Event()
        self._sampler: ServerSession | None = None
        self._ignored = 0  # notices since the last fetch
        self._wake_error: str | None = None
        self._registered: tuple[Any, ...] = ()
        self._notices, self._noticed = 0, 0  # how many were sent, and the newest message that one announced
        self._quiet_until, self._reminder_seconds = 0.0, _FIRST_REMINDER_SECONDS
        box.forget_dead()
        self._register()

    def observe(self, session: ServerSession, meta: dict[str, Any]) -> None:
        """Learn the host's thread, and whether it offers sampling, from a request."""
        self.waker.observe(meta)
        offered = session.client_capabilities
        if self.settings.sampling and offered and offered.sampling is not None and session.can_send_request:
            self._sampler = session
        self._register()

    @contextmanager
    def waiting(self) -> Iterator[asyncio.Event]:
        rung = asyncio.Event()
        self._waiters.add(rung)
        try:
            yield rung
        finally:
            self._waiters.discard(rung)
            if not self.inbox.lock.held:
                self.look.set()

    async def listen(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await loop.sock_recv(self.bell, 1)
            for rung in self._waiters or [self.look]:
                rung.set()

    async def watch_unread(self) -> None:
        """Have unread messages answered or announced. Sleeps until rung, unless a reminder is due."""
        delay: float | None = None
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self.look.wait()
            self.look.clear()
            try:
                delay = await self._notify()
            except CcbError as error:
                # A host that is still starting often answers a moment later.
                delay = self._back_off() if self._wake_error else _RETRY_SECONDS
                self._wake_error = str(error)
                with suppress(CcbError):
                    self._register()

    async def _notify(self) -> float | None:
        if self._waiters or self.inbox.lock.held or not self.box.unread(self.name, 1) or self.box.option("held"):
            return None
        if self._sampler and not why_not(self.box, self.name, self.settings):
            await answer_unread(self.box, self.name, self.settings, self._sample)
        if self.waker.method == "none":
            return None
        unread = self.box.unread_summary(self.name)
        if not unread["count"] or (unread["newest"] <= self._noticed and self._ignored > _REMINDERS):
            return None
        if (left := self._quiet_until - time.monotonic()) > 0:
            return left
        self._quiet_until = time.monotonic() + self._reminder_seconds
        is_told = False
        try:
            is_told = await asyncio.to_thread(self.waker.wake, self._notice(unread["count"], unread["senders"]))
        finally:
            self._quiet_until = self._quiet_until if is_told else 0
        if not is_told:
            return _RETRY_SECONDS
        self._noticed, self._wake_error = unread["newest"], None
        self._ignored += 1
        self._register()
        await asyncio.sleep(_PAUSE_AFTER_NOTICE_SECONDS)
        return self._back_off()

    def _back_off(self) -> float:
        delay = self._reminder_seconds
        self._reminder_seconds = min(delay * 2, _LONGEST_REMINDER_SECONDS)
        return delay

    def _after_fetch(self) -> None:
        self._quiet_until, self._ignored, self._reminder_seconds = 0, 0, _FIRST_REMINDER_SECONDS
        self.look.set()

    def notice_label(self) -> str:
        """Numbered, since Claude drops a repeat."""
        self._notices += 1
        return f"[ccb notice {self._notices}]"

    def _notice(self, unread: int, senders: str) -> str:
        """Never the message itself: a host shows this text to its model as if a person or a peer had said it."""
        names = " and ".join(NAMES[sender] for sender in senders.split(","))
        server = server_name(self.box.slot)
        return (
            f"{self.notice_label()} {count(unread, 'unread message')} from {names}. Call check_messages "
            f"on the {server} MCP server, and answer with its {SEND_TOOLS[self.name]} tool if an answer is needed."
        )

    async def _sample(self, prompt: str) -> str:
        assert self._sampler
        message = mcp_types.SamplingMessage(role="user", content=mcp_types.TextContent(type="text", text=prompt))
        try:
            with warnings.catch_warnings(action="ignore", category=MCPDeprecationWarning):
                request = self._sampler.create_message([message], max_tokens=_SAMPLING_TOKENS)
            answer = await asyncio.wait_for(request, _SAMPLING_SECONDS)
        except (MCPError, TimeoutError, ValueError) as error:
            raise CcbError(f"Sampling failed: {str(error) or 'no answer in time'}") from error
        return str(getattr(answer.content, "text", ""))

    def _register(self) -> None:
        current = (self.waker.method, self._wake_error, self._sampler is not None)
        if current != self._registered:
            self.box.join(self.name, self.bell, *current)
            self._registered = current
