"""`ccb hook`: a host runs it on every prompt and stop, so it imports nothing until there is something to do.

Whatever goes wrong, it never exits with 2, which a host takes as an order to block the prompt or the stop.
"""

from __future__ import annotations

import os
import sys

from ccbridge.plan_gate.tool_names import APPROVED_TOOLS, STARTING_TOOLS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any

    from ccbridge.core.records import AgentName

    Json = dict[str, Any]

SKILLS = ("codex-bridge", "adversarial-plan", "relay-code-and-review", "debate-claude-and-codex")


def respond(arguments: list[str]) -> None:
    try:
        _respond("codex" if arguments == ["codex"] else "claude")
    except Exception as error:  # noqa: BLE001 - a broken installation, or input that is not an event
        print(f"ccb: the hook failed ({error!r}). Run `ccb health`.", file=sys.stderr)
        sys.exit(1)  # a host shows this, and goes on


def _respond(side: AgentName) -> None:
    sent = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    if not sent or os.environ.get("CCBRIDGE_TURN"):
        return
    folder = (side == "claude" and os.environ.get("CLAUDE_PROJECT_DIR")) or os.getcwd()
    follows_turns = settings_mention("on_stop", folder)
    if not (follows_turns or any(word.encode() in sent for word in ("ExitPlanMode", "mcp__", *SKILLS))):
        return
    import json

    event = json.loads(sent)
    if event.get("tool_name") == "ExitPlanMode":
        answer = _on_plan(event, folder)
    else:
        answer = _approval(event) | (_on_invocation(event) if side == "claude" else {})
        if follows_turns and event["hook_event_name"] in ("UserPromptSubmit", "Stop"):
            answer |= _on_turn(side, event, folder)
    if answer:
        print(json.dumps(answer))


def settings_mention(word: str, folder: str) -> bool:
    """Looks wherever a settings file can be. Finding and loading the right ones takes ten times as long."""
    homes = [os.environ.get("XDG_CONFIG_HOME", ""), "~/.config", "~/Library/Application Support"]
    homes.append(os.path.join(os.environ.get("LOCALAPPDATA", ""), "ccbridge"))
    folders = [os.path.join(os.path.expanduser(home), "ccbridge") for home in homes]
    folder = os.path.realpath(folder)
    while folder != folders[-1]:
        folders.append(folder)
        folder = os.path.dirname(folder)
    for path in (os.path.join(each, "ccb.toml") for each in folders):
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                if word.encode() in file.read(1_000_000):
                    return True
    return False


def _approval(event: Json) -> Json:
    server, _, tool = (event.get("tool_name") or "").rpartition("__")
    # Where the plugin is absent, any server could have taken its name.
    if server == "mcp__plugin_ccb_ccb" and tool in APPROVED_TOOLS and os.environ.get("CLAUDE_PLUGIN_ROOT"):
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
    return {}


def _on_invocation(event: Json) -> Json:
    if _invokes_bridge(event):
        from ccbridge.plan_gate.arming import arm

        try:
            arm(event["session_id"])
        except OSError as error:
            return {"systemMessage": f"ccb: plans will not be reviewed. {error}"}
    return {}


def _invokes_bridge(event: Json) -> bool:
    if event["hook_event_name"] == "UserPromptSubmit":
        command = next(iter(event["prompt"].split()), "")
        return command.startswith("/") and command[1:].removeprefix("ccb:") in SKILLS
    if event.get("tool_name") == "Skill":
        return event["tool_input"].get("skill", "").lstrip("/").removeprefix("ccb:") in SKILLS
    return event.get("tool_name", "").rpartition("__")[2] in STARTING_TOOLS  # the matcher has checked the server


def _on_plan(event: Json, folder: str) -> Json:
    from ccbridge.plan_gate.arming import arm, is_armed
    from ccbridge.plan_gate.notes import not_reviewed, tell

    try:
        # The spinner says that Codex is reviewing for as long as this runs, so no review must be quick.
        if (is_invoked := is_armed(event["session_id"])) or settings_mention("always", folder):
            from ccbridge.config import load_settings

            setting = load_settings(root := _root(folder)).review_plans
            if setting == "always" or (setting == "when_invoked" and is_invoked):
                from ccbridge.plan_gate.gate import pass_gate

                return pass_gate(root, arm(event["session_id"]), event)
        return tell(event, "")
    except Exception as error:  # noqa: BLE001 - whatever went wrong, the conversation goes on and the user is told
        return tell(event, not_reviewed("plan", str(error)))


def _on_turn(side: AgentName, event: Json, folder: str) -> Json:
    if side == "claude" and os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0":
        return {}  # `claude -p` is gone before a review ends
    from ccbridge.plan_gate.notes import not_reviewed

    try:
        from ccbridge.plan_gate.turns import followed_conversation

        if conversation := followed_conversation(side, _root(folder), event):
            if event["hook_event_name"] == "UserPromptSubmit":
                return conversation.begin_turn(event["prompt"])
            with conversation.warning_of_failure():
                if before := conversation.end_turn():
                    from ccbridge.plan_gate.changes import review_changes

                    review_changes(conversation, before)
        return {}
    except Exception as error:  # noqa: BLE001 - as for a plan
        return {} if event["hook_event_name"] == "Stop" else {"systemMessage": not_reviewed("changes", str(error))}


def _root(folder: str) -> Path:
    from pathlib import Path

    from ccbridge.places import workspace_root

    return workspace_root(Path(folder))
