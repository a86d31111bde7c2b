"""The command lines that open an agent on one slot, and on no other."""

import json
from pathlib import Path

from ccbridge.agents.codex.settings import override
from ccbridge.core.records import AgentName
from ccbridge.install.registration import codex_distrust, registered_slots, slot_items
from ccbridge.live.slots import server_name
from ccbridge.panes.session import Launch


def agent_command(side: AgentName, root: Path, launch: Launch) -> list[str]:
    """For a terminal of the user's own."""
    others = _other_servers(root, launch)
    if side == "codex":
        return ["codex", *_turned_off(others), *launch.codex_args]
    denied = json.dumps({"deniedMcpServers": [{"serverName": name} for name in others]})
    return ["claude", *(["--settings", denied] if others else []), *launch.claude_args]


def codex_server_command(root: Path, launch: Launch, socket: Path) -> list[str]:
    settings = override("thread_unload_delay_secs", 0)  # A thread that the user has left ends at once.
    settings += _turned_off(_other_servers(root, launch))
    if codex_distrust(root):  # It ignores the project's settings, and the user has asked for this server.
        own = next(item for item in slot_items(root, launch.slot) if item.keys[0] == "mcp_servers")
        settings += override(".".join(own.keys), own.value)
    return ["codex", "app-server", "--listen", f"unix://{socket}", *settings]


def _other_servers(root: Path, launch: Launch) -> list[str]:
    return [server_name(slot) for slot in registered_slots(root) if slot != launch.slot]


def _turned_off(servers: list[str]) -> list[str]:
    # Codex refuses an entry without a command, and in an untrusted project this is all that it sees.
    return [word for name in servers for word in override(f"mcp_servers.{name}", {"command": "ccb", "enabled": False})]
