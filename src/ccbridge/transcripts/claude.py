"""Who said what in a Claude Code transcript."""

import re
from typing import Any

from ccbridge.transcripts.rows import HEAD, NOTICE, Kind, Utterance, at, text_blocks

_ECHO = re.compile(r"<(?:local-command-|bash-|system-reminder>|ide_|task-notification>)|\[Request interrupted by user")
# Their arguments are addressed to the CLI.
_HOUSEKEEPING = frozenset({"/clear", "/compact", "/config", "/effort", "/export", "/model", "/rename", "/resume"})
_PASTE_TAG = re.compile(r"</?pasted_content[^>]{0,200}>")
_SUMMARY_OPENING = re.compile(r"\AThis session is being continued[^\n]*")
_SUMMARY_CLOSING = "If you need specific details from before compaction"  # goes on to name the transcript's path


def may_hold(line: bytes) -> Kind | None:
    """A quick guess, which spares parsing."""
    head = line[:HEAD]
    if b'"type":"user"' in head:
        return None if b'"tool_use_id"' in head or b'"type":"tool_result"' in head else "user"
    if b'"role":"assistant"' in head:
        return "reply" if b'"type":"text"' in line else None
    return "user" if b'"queued_command"' in head else None


def read(row: Any) -> Utterance | None:
    if at(row, "isSidechain"):
        return None
    blocks = text_blocks(at(row, "message", "content"))
    match at(row, "type"):
        case "assistant" if at(row, "message", "model") != "<synthetic>":
            return Utterance("reply", "\n".join(blocks))
        case "attachment" if at(row, "attachment", "origin", "kind") == "human":
            return _typed(text_blocks(at(row, "attachment", "prompt")))
        case "attachment" if at(row, "attachment", "type") == "queued_command":
            return Utterance("machine")
        case "user" if at(row, "isCompactSummary"):
            return Utterance("summary", _summary("\n".join(blocks)))
        case "user" if at(row, "origin", "kind") not in (None, "human"):
            return Utterance("machine")
        case "user" if not at(row, "isMeta") and at(row, "rowSource") != "harness" and "toolUseResult" not in row:
            return _typed(blocks)
    return None


def _summary(text: str) -> str:
    # Split, not searched: a search would start again at each tag that is never closed.
    *closed, last = _SUMMARY_OPENING.sub("", text).split("</system-reminder>")
    kept = "".join(piece.partition("<system-reminder>")[0] for piece in closed) + last
    return kept.partition(_SUMMARY_CLOSING)[0]


def _typed(blocks: list[str]) -> Utterance | None:
    text = "\n".join(block for block in blocks if not _ECHO.match(block)).strip()
    if text.startswith(NOTICE):  # typed into the terminal by ccb
        return Utterance("machine")
    if text.startswith("<command-"):
        name, _, rest = text.partition("<command-name>")[2].partition("</command-name>")
        arguments = rest.partition("<command-args>")[2].rpartition("</command-args>")[0]
        if not arguments.strip() or name in _HOUSEKEEPING:
            return None
        text = f"{name} {arguments}"
    return Utterance("user", _PASTE_TAG.sub("", text))
