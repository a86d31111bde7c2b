"""Waking by typing. A stray Enter approves a pending command, so any doubt means not now."""

import os
import re
import time
from dataclasses import dataclass

from ccbridge.core.errors import CcbError
from ccbridge.core.records import AgentName
from ccbridge.live.mux import mux
from ccbridge.live.wake.waker import TIMEOUT_SECONDS, Waker
from ccbridge.system import process

_MARK = {"claude": "❯", "codex": "›"}
_STYLE = re.compile(r"\x1b\[[\d;:]*m")
_PLACEHOLDER = re.compile(r"\x1b\[(?:0;)?2m.*")  # Dim, unlike anything typed.
_BUSY = re.compile(r"esc to (interrupt|cancel)", re.IGNORECASE)


@dataclass(frozen=True)
class Screen:
    """A pane's lines, with their styles, and its cursor."""

    lines: list[str]
    column: int
    row: int

    def prompt(self, side: AgentName) -> str | None:
        """What is typed in the prompt, without white space. None unless the cursor is in an idle prompt."""
        plain = [_STYLE.sub("", line) for line in self.lines]
        start = next((row for row in range(self.row, -1, -1) if plain[row][:1].strip()), None)
        if start is None or not plain[start].startswith(_MARK[side]) or _BUSY.search("\n".join(plain)):
            return None
        below = range(self.row + 1, len(plain))
        end = None
        if plain[start - 1].startswith("─"):
            end = next((row for row in below if plain[row].startswith("─")), None)
        elif side == "codex":  # 0.173 draws no rules around its prompt, and 0.177 does
            end = next((row for row in below if not plain[row].strip()), None)
        # A dialog's text field looks like the prompt, but a hint below it says how to leave.
        if end is None or any(word.lower() == "esc" for line in plain[end:] for word in line.split()):
            return None
        typed = "".join(_STYLE.sub("", _PLACEHOLDER.sub("", line)) for line in self.lines[start:end])
        text = "".join(typed.split()).removeprefix(_MARK[side])
        # Codex drops its placeholder for any draft, even one that starts with empty lines.
        untouched = end == start + 1 and (side == "claude" or _PLACEHOLDER.search(self.lines[start]))
        return text if text or (untouched and self.column == 2) else None


class SendKeys(Waker):
    method = "mux_send_keys"

    def __init__(self, side: AgentName) -> None:
        self._side = side
        self._pane = os.environ.get("TMUX_PANE", "")

    def wake(self, notice: str) -> bool:
        if not self._pane:
            raise CcbError("`mux_send_keys` needs a tmux or psmux pane. Use `ccb start`, or the wake method `auto`.")
        line = " ".join(notice.split())
        if self._prompt() != "":
            return False
        # Pasted, because typed letters are a dialog's hotkeys.
        buffer = f"ccb-{os.getpid()}"
        mux("set-buffer", "-b", buffer, "--", line)
        mux("paste-buffer", "-p", "-d", "-b", buffer, "-t", self._pane)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self._prompt() != line.replace(" ", ""):
            if time.monotonic() > deadline:
                raise CcbError("The pane changed while the notice was pasted. Send or clear what is in its prompt.")
            process.pause(0.05)
        mux("send-keys", "-t", self._pane, "Enter")
        return True

    def _prompt(self) -> str | None:
        import psutil

        state = "#{pane_pid} #{pane_in_mode} #{cursor_x} #{cursor_y}"
        shown = mux("display-message", "-p", "-t", self._pane, state, ";", "capture-pane", "-pe", "-t", self._pane)
        first, *lines = shown.split("\n")
        pid, scrolling, column, row = map(int, first.split())
        hosts = psutil.Process().parents()
        if pid not in (host.pid for host in hosts):
            raise CcbError(f"The agent does not run in pane {self._pane}. Open it with `ccb start`.")
        if scrolling or any(host.status() == psutil.STATUS_STOPPED for host in hosts):
            return None
        return Screen(lines, column, row).prompt(self._side)
