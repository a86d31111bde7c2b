"""A slot is one conversation between the two sides. A checkout can have several."""

import re

from ccbridge.core.errors import UsageError

DEFAULT_SLOT = "default"
SEND_TOOLS = {"claude": "reply", "codex": "send_message"}
NAMES = {"claude": "Claude", "codex": "Codex", "user": "the user", "ccb": "ccb"}


def check_slot(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", name):
        raise UsageError(f"`{name}` is not a slot name. Use up to 32 letters, digits, hyphens and underscores.")
    return name


def server_name(slot: str) -> str:
    return "ccb" if slot == DEFAULT_SLOT else f"ccb-{slot}"


def messaging_tool_names(side: str) -> list[str]:
    shared = ["check_messages", "wait_for_messages", "read_attachment", "get_history", "set_mode", "health_check"]
    return [SEND_TOOLS[side], *shared, "reset_session"]
