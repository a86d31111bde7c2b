"""Telling the user how a review went. Claude's approval dialog shows only the plan's file, so a note goes there."""

import re
from pathlib import Path
from typing import Any

_NOTE = re.compile(r"^> ccb: plan (?:not )?reviewed.*\n(?:>.*\n)*\n?", re.MULTILINE)


def not_reviewed(subject: str, reason: str) -> str:
    from ccbridge.core.secrets import mask
    from ccbridge.core.text import one_line, printable

    return f"ccb: {subject} not reviewed. {one_line(printable(mask(reason)), 300)}"


def without_note(plan: str) -> str:
    return _NOTE.sub("", plan)


def tell(event: dict[str, Any], note: str) -> dict[str, Any]:
    """Puts the note at the top of the plan, in the place of any earlier one, and returns the hook's answer."""
    if (file := Path(event["tool_input"].get("planFilePath", ""))).is_file():
        plan = file.read_text(encoding="utf-8")
        quoted = "".join(f"> {line}\n" for line in note.splitlines())
        if (noted := (quoted and f"{quoted}\n") + without_note(plan)) != plan:
            from ccbridge.system.platform import write_durably

            write_durably(file.resolve(), noted, file.stat().st_mode & 0o777)
    return {"systemMessage": note} if note else {}
