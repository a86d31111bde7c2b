"""A Claude session that lives in a turn's folder, and never among the user's own."""

import json
import shutil
import uuid
from datetime import UTC, datetime
from pathlib import Path

from ccbridge.agents.contract import Turn


def open_transcript(turn: Turn) -> Path:
    """The file to pass to `--resume`. A copy, so that a turn that fails leaves the session as it was."""
    session_id = turn.session.id if turn.session else str(uuid.uuid4())
    transcript = turn.folder.absolute() / "session" / f"{session_id}.jsonl"
    transcript.parent.mkdir()
    if turn.session:
        shutil.copyfile(turn.session.transcript, transcript)
        return transcript
    # Claude starts a new session in its own folder, but appends to any file that holds one row.
    first = {
        "type": "system",
        "subtype": "informational",
        "level": "info",
        "content": "Started by ccb",
        "uuid": str(uuid.uuid4()),
        "parentUuid": None,
        "isSidechain": False,
        "sessionId": session_id,
        "timestamp": datetime.now(UTC).isoformat(),
    }
    transcript.write_text(json.dumps(first) + "\n", encoding="utf-8")
    return transcript
