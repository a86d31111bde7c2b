"""How a server wakes its own idle agent: natively where that is possible, unless the settings say otherwise."""

import json
import os
from pathlib import Path

from ccbridge.config import LiveSettings
from ccbridge.core.errors import CcbError
from ccbridge.core.records import AgentName
from ccbridge.live.wake.keys import SendKeys
from ccbridge.live.wake.waker import TIMEOUT_SECONDS, HttpPost, Waker, as_data
from ccbridge.system import platform


def choose_waker(side: AgentName, root: Path, settings: LiveSettings) -> Waker:
    choice = settings.claude_wake if side == "claude" else settings.codex_wake
    if choice == "none":
        return Waker()
    if choice == "http_post":
        return HttpPost(settings.wake_url)
    if choice == "mux_send_keys":
        return SendKeys(side)
    fallback = SendKeys(side) if os.environ.get("TMUX_PANE") else Waker()
    if side == "codex":
        from ccbridge.live.wake.codex import codex_waker  # loads psutil, which a Claude side does not need

        return codex_waker(root, fallback)
    inbox = os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET")
    return ClaudeInbox(inbox, os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN", "")) if inbox else fallback


class ClaudeInbox(Waker):
    """The socket that Claude Code offers to its own children. It sends no receipt."""

    method = "claude_inbox"

    def __init__(self, address: str, token: str) -> None:
        self._address, self._token = address, token

    @property
    def outlasts_turn(self) -> bool:
        return not os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")  # `claude -p` exits with its turn

    def hand_over(self, notice: str, run: str, result: str) -> bool:
        return self.wake(as_data(notice, result))

    def wake(self, notice: str) -> bool:
        lines = [
            {"type": "auth", "token": self._token},
            {"type": "user", "message": {"role": "user", "content": notice}},
        ]
        data = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
        try:
            platform.write_to_local_socket(self._address, data, TIMEOUT_SECONDS)
        except OSError as error:
            raise CcbError(f"Claude Code's inbox did not take the notice: {error}. Restart Claude Code.") from error
        return True
