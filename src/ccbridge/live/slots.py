"""A slot is one conversation between the two sides. A checkout can have several."""

import re
from typing import Literal

from ccbridge.core.errors import UsageError

DEFAULT_SLOT = "default"
SLOT_VARIABLE = "CCBRIDGE_SLOT"  # tells the status line which slot its Claude has
SEND_TOOLS = {"claude": "reply", "codex": "send_message"}
NAMES = {"claude": "Claude", "codex": "Codex", "user": "the user", "ccb": "ccb"}

Mode = Literal["freeform", "design", "code-review", "brainstorm", "task-division", "debate"]

# How the two sides are asked to talk in each of a slot's modes.
INSTRUCTIONS: dict[str, str] = {
    "freeform": "Talk freely. Stop answering when there is nothing left to add.",
    "design": (
        "Start each message with its step. PROPOSAL: one concrete design and its trade-offs. AGREE: you checked it "
        "and have no objection. COUNTER-PROPOSAL: what fails, and what you would do. APPROVED: the final design, "
        "once both agree."
    ),
    "code-review": (
        "The author sends CODE: the change and its purpose. The reviewer answers with VERDICT (approve or revise), "
        "FINDINGS (worst first, each with file:line and what to do) and SUMMARY."
    ),
    "brainstorm": (
        "Start each message with its step. IDEATE: many different ideas, no criticism yet. SYNTHESIZE: combine and "
        "prune them. RANK: order the best, with reasons."
    ),
    "task-division": (
        "Start each message with its step. ANALYZE: the parts and their dependencies. ASSIGN: who does which, with "
        "no file shared. CONFIRM: accept the assignment, or say what must change."
    ),
    "debate": (
        "Give each turn these labelled parts: POSITION, REASONING, AGREEMENT, OPEN_ISSUES and DEBATE_STATUS "
        "(continue, converged or blocked). Change your position only for a reason that you name. When ccb asks "
        "for a turn, send the fields that it names in the `turn` argument instead."
    ),
}


def check_slot(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", name):
        raise UsageError(f"`{name}` is not a slot name. Use up to 32 letters, digits, hyphens and underscores.")
    return name


def server_name(slot: str) -> str:
    return "ccb" if slot == DEFAULT_SLOT else f"ccb-{slot}"


def messaging_tool_names(side: str) -> list[str]:
    shared = ["check_messages", "wait_for_messages", "read_attachment", "get_history", "set_mode", "health_check"]
    return [SEND_TOOLS[side], *shared, "reset_session"]
