"""`ccb hook`: Claude runs it on every prompt, so it imports nothing until there is something to do."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SKILLS = ("codex-bridge", "adversarial-plan", "relay-code-and-review", "debate-claude-and-codex")


def respond() -> None:
    sent = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    if os.environ.get("CCBRIDGE_TURN") or not any(word.encode() in sent for word in ("ExitPlanMode", "mcp__", *SKILLS)):
        return
    import json

    from ccbridge.plan_gate.notes import not_reviewed, note_in_plan

    event = {}
    try:
        event = json.loads(sent)
        answer = _answer(event)
    except Exception as error:  # noqa: BLE001 - whatever went wrong, the conversation goes on and the user is told
        answer = not_reviewed(str(error))
    if answer:
        print(json.dumps(answer))
        note_in_plan(event, answer.get("systemMessage", ""))


def _answer(event: dict[str, Any]) -> dict[str, Any] | None:
    from pathlib import Path

    from ccbridge.places import workspace_root
    from ccbridge.plan_gate.arming import arm, is_armed

    session = event["session_id"]
    if event.get("tool_name") != "ExitPlanMode":
        if _invokes_bridge(event):
            arm(session)
        return None

    from ccbridge.config import load_settings

    root = workspace_root(Path(os.environ.get("CLAUDE_PROJECT_DIR") or event["cwd"]))
    setting = load_settings(root).review_plans
    if setting == "never" or (setting == "when_invoked" and not is_armed(session)):
        return None

    from ccbridge.plan_gate.gate import pass_gate

    return pass_gate(root, arm(session), event)


def _invokes_bridge(event: dict[str, Any]) -> bool:
    if event["hook_event_name"] == "UserPromptSubmit":
        command = next(iter(event["prompt"].split()), "")
        return command.startswith("/") and command[1:].removeprefix("ccb:") in SKILLS
    if event["tool_name"] == "Skill":
        return event["tool_input"].get("skill", "").lstrip("/").removeprefix("ccb:") in SKILLS
    return True  # the hook's matcher lets only the tools that start a run through
