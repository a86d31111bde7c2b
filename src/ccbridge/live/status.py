"""What the mailbox holds and who is attached, for health and `broker`; and the release of held wake-ups."""

from pathlib import Path
from typing import Any

from ccbridge.config import LiveSettings, load_settings
from ccbridge.core.records import AGENTS
from ccbridge.live.auto_reply import answer_if_absent, auto_reply_status
from ccbridge.live.mailbox import Mailbox


def describe_store(root: Path, *, slot: str | None = None, archived: bool = False, messages: int = 0) -> dict[str, Any]:
    settings = load_settings(root).live
    with Mailbox(root) as box:
        return {
            "path": str(box.store.path),
            "held": box.option("held"),
            "auto_reply": box.option("auto_reply"),
            "slots": [
                describe_slot(each, settings, archived, messages)
                for each in box.all_slots()
                if slot in (None, each.slot)
            ],
        }


def describe_slot(box: Mailbox, settings: LiveSettings, archived: bool = False, messages: int = 0) -> dict[str, Any]:
    state = box.state()
    described = {
        "slot": box.slot,
        "mode": state["mode"],
        "session": state["session"],
        "messages": state["turn"],
        "unread": {side: box.unread_summary(side)["count"] for side in AGENTS},
        "peers": [{name: peer[name] for name in ("side", "pid", "wake", "wake_error")} for peer in box.peers()],
        "auto_reply": {side: auto_reply_status(box, side, settings) for side in AGENTS},
    }
    if archived:
        described["archived"] = [dict(row) for row in box.archived_sessions()]
    if messages:
        described["history"] = [
            box.as_json(row) | {"to": row["recipient"], "read": bool(row["read_at"]), "archived": bool(row["archived"])}
            for row in reversed(box.history(messages, archived=archived))
        ]
    return described


def release(root: Path, *, clear_dead: bool = False) -> None:
    with Mailbox(root) as box:
        box.set_option("held", False)
        for each in box.all_slots():
            for side in AGENTS:
                each.set_side(side, automatic_turns=0)
                answer_if_absent(each, side)
            if clear_dead:
                each.forget_dead()
            each.ring()
