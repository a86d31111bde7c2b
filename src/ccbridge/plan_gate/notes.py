"""Telling the user that a plan went through without a review."""

from pathlib import Path
from typing import Any

_NOT_REVIEWED = "ccb: plan not reviewed."


def not_reviewed(reason: str) -> dict[str, Any]:
    from ccbridge.core.secrets import mask
    from ccbridge.core.text import one_line, printable

    return {"systemMessage": f"{_NOT_REVIEWED} {one_line(printable(mask(reason)), 300)}"}


def without_note(plan: str) -> str:
    return plan.partition("\n")[2].lstrip("\n") if plan.startswith(f"> {_NOT_REVIEWED}") else plan


def note_in_plan(event: dict[str, Any], message: str) -> None:
    """Claude's approval dialog covers a hook's message and shows only the plan's file, so the warning goes there."""
    if (file := Path(event.get("tool_input", {}).get("planFilePath", ""))).is_file():
        plan = file.read_text(encoding="utf-8")
        noted = (f"> {message}\n\n" if message.startswith(_NOT_REVIEWED) else "") + without_note(plan)
        if noted != plan:
            file.write_text(noted, encoding="utf-8")
