"""Who said what in a Codex transcript. Injected context is in other rows than these."""

import re
from typing import Any

from ccbridge.transcripts.rows import HEAD, NOTICE, Kind, Utterance, at, text_blocks

_SUMMARY_FRAME = re.compile(r"\AAnother language model started[^\n]*")


def may_hold(line: bytes) -> Kind | None:
    """A quick guess, which spares parsing."""
    head = line[:HEAD]
    if b'"type":"AgentMessage"' in head:
        return "reply"
    if b'"type":"UserMessage"' in head:
        return "user"
    if b'"type":"task_started"' in head:
        return "machine"
    return "summary" if b'"type":"compacted"' in head else None


def read(row: Any) -> Utterance | None:
    if at(row, "type") == "compacted":
        return Utterance("summary", _SUMMARY_FRAME.sub("", "".join(text_blocks(at(row, "payload", "message")))))
    if at(row, "payload", "type") == "task_started":  # a turn that a tool's output starts has no message
        return Utterance("machine")
    if at(row, "payload", "type") != "item_completed":
        return None
    text = "\n".join(text_blocks(at(row, "payload", "item", "content")))
    match at(row, "payload", "item", "type"):
        case "AgentMessage":
            return Utterance("reply", text)
        case "UserMessage":
            # By its text, because a person can queue a message too, or type during a queued turn.
            return Utterance("machine") if text.startswith(NOTICE) else Utterance("user", text)
    return None
