"""Claude and Codex side by side in a multiplexer, above `ccb watch`.

Each session has a multiplexer server of its own. So the agents get the caller's environment and not that of
an older server, and no command can reach another project's session or one of the user's.
"""

import hashlib
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from ccbridge.agents.codex.settings import override
from ccbridge.agents.environment import outside_any_session
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS, AgentName, Record
from ccbridge.install.receipt import registered_slots
from ccbridge.install.registration import codex_distrust, slot_items
from ccbridge.live.mux import MuxFailed, multiplexer, mux
from ccbridge.live.slots import DEFAULT_SLOT, SLOT_VARIABLE, server_name
from ccbridge.places import make_project_home, project_home
from ccbridge.system import process

_GRACE_SECONDS = 5


class Launch(Record):
    """What `start` was asked for. The panes read it, and `restart` repeats it."""

    slot: str = DEFAULT_SLOT
    claude_args: list[str] = []
    codex_args: list[str] = []


class PaneSession:
    def __init__(self, root: Path, name: str) -> None:
        if not re.fullmatch(r"\w[\w-]{0,39}", name, re.ASCII):
            raise UsageError(f"{name!r} cannot name a session. Use up to 40 letters, digits, `_` and `-`.")
        self.root, self.name = root, name
        self.server = "ccb-" + hashlib.sha256(bytes(root / name)).hexdigest()[:12]
        self.folder = project_home(root) / "panes" / name
        self._launch_file = self.folder / "launch.json"

    def launch(self) -> Launch:
        return Launch.model_validate_json(self._launch_file.read_bytes()) if self._launch_file.exists() else Launch()

    def remember(self, launch: Launch) -> None:
        make_project_home(self.root)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._launch_file.write_text(launch.model_dump_json(), encoding="utf-8")

    def mux(self, *arguments: str) -> str:
        return mux("-L", self.server, *arguments, env=outside_any_session(os.environ))

    def pane_pids(self) -> list[int]:
        """Empty unless the session runs."""
        try:
            return [
                int(pid) for pid in self.mux("list-panes", "-s", "-t", f"={self.name}", "-F", "#{pane_pid}").split()
            ]
        except MuxFailed:
            return []

    def surrounds_caller(self) -> bool:
        return Path(os.environ.get("TMUX", "").split(",")[0]).name == self.server

    def start(self) -> None:
        folder = str(self.root).replace("#", "##")  # The multiplexer expands formats in it.
        claude, codex, watch = (
            ["-c", folder, sys.executable, "-P", "-m", "ccbridge.panes.pane", part, self.name]
            for part in (*AGENTS, "watch")
        )
        columns, lines = _window_size()
        self.mux(
            *("new-session", "-d", "-s", self.name, "-x", str(columns), "-y", str(lines), *claude, ";"),
            *("split-window", "-d", "-h", "-t", f"={self.name}:", *codex),
        )
        with suppress(MuxFailed):  # The agents work without it.
            self.mux("split-window", "-d", "-v", "-f", "-l", str(lines // 5), "-t", f"={self.name}:", *watch)

    def attach_command(self) -> list[str]:
        return [multiplexer() or "tmux", "-L", self.server, "attach-session", "-t", f"={self.name}"]

    def attach(self) -> int:
        return process.hand_over_terminal(self.attach_command(), env=outside_any_session(os.environ))

    def stop(self) -> bool:
        """Returns once the agents have ended, so that a new pair never meets them. False if none ran."""
        import psutil

        pids = self.pane_pids()
        if not pids:
            return False
        members = []
        for pid in pids:
            with suppress(psutil.NoSuchProcess):
                members += [pane := psutil.Process(pid), *pane.children(recursive=True)]
        self.mux("kill-session", "-t", f"={self.name}")
        process.see_out([member for member in members if member.pid != os.getpid()], _GRACE_SECONDS)
        return True


def sessions_on(root: Path, slot: str) -> list[PaneSession]:
    """Those that run."""
    known = (PaneSession(root, file.parent.name) for file in sorted(project_home(root).glob("panes/*/launch.json")))
    return [session for session in known if session.launch().slot == slot and session.pane_pids()]


def agent_command(side: AgentName, root: Path, launch: Launch) -> list[str]:
    """Opens an agent on one slot, and on no other, in a terminal of the user's own."""
    others = _other_servers(root, launch)
    if side == "codex":
        return ["codex", *_turned_off(others), *launch.codex_args]
    settings = {"deniedMcpServers": [{"serverName": name} for name in others], "env": {SLOT_VARIABLE: launch.slot}}
    return ["claude", *(["--settings", json.dumps(settings)] if others else []), *launch.claude_args]


def codex_server_command(root: Path, launch: Launch, socket: Path) -> list[str]:
    at_once = override("thread_unload_delay_secs", 0)  # A thread that the user has left ends at once.
    return ["codex", "app-server", "--listen", f"unix://{socket}", *at_once, *codex_settings(root, launch)]


def codex_settings(root: Path, launch: Launch) -> list[str]:
    settings = _turned_off(_other_servers(root, launch))
    if codex_distrust(root):  # It ignores the project's settings, and the user has asked for this server.
        own = next(item for item in slot_items(root, launch.slot) if item.keys[0] == "mcp_servers")
        settings += override(".".join(own.keys), own.value | {"required": True})  # so that it waits
    return settings


def _window_size() -> tuple[int, int]:
    """The terminal's own: shrinking to it would take as many lines from the small pane as from the others."""
    try:
        size = os.get_terminal_size()
    except OSError:
        return 200, 50
    return max(size.columns, 80), max(size.lines, 24)


def _other_servers(root: Path, launch: Launch) -> list[str]:
    return [server_name(slot) for slot in registered_slots(root) if slot != launch.slot]


def _turned_off(servers: list[str]) -> list[str]:
    # Codex refuses an entry without a command, and in an untrusted project this is all that it sees.
    return [word for name in servers for word in override(f"mcp_servers.{name}", {"command": "ccb", "enabled": False})]
