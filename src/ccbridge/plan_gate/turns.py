"""Which of a conversation's turns changed the checkout, and what ccb has yet to tell that conversation."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from ccbridge.config import load_settings
from ccbridge.core.records import AgentName, Record
from ccbridge.places import state_home
from ccbridge.plan_gate.arming import use_folder
from ccbridge.plan_gate.notes import not_reviewed
from ccbridge.plan_gate.tool_names import APPROVED_TOOLS
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import Snapshot, take_snapshot
from ccbridge.system.platform import write_durably
from ccbridge.transcripts.rows import NOTICE

_FLUSH_SECONDS = 1  # Claude writes its transcript a moment after it acts
_TOOL_CALL = re.compile(rb'"type":"(?:tool_use|\w+_call)".*?"name":"([^"]+)"')
_ONLY_READING = {"Read", "Grep", "Glob", "ToolSearch", "Skill", "send_message", *APPROVED_TOOLS}


class Progress(Record):
    before: Snapshot | None = None  # as the turn began
    offset: int = 0  # where the turn begins in the transcript
    is_in_turn: bool = False
    reviews: int = 0
    in_a_row: int = 0  # since the user last spoke
    notice: str = ""  # for the model, until it has been handed over
    warning: str = ""  # for the user, at their next prompt
    last_warning: str = ""


@dataclass(frozen=True)
class Conversation:
    side: AgentName
    repo: Repo
    session: str
    transcript: Path

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        folder = use_folder(state_home() / "conversations", f"{self.session} {self.repo.root}")
        path = folder / "progress.json"
        with FileLock(folder / "lock"):
            progress = Progress.model_validate_json(path.read_bytes()) if path.exists() else Progress()
            yield progress
            write_durably(path, progress.model_dump_json())

    @contextmanager
    def warning_of_failure(self) -> Iterator[None]:
        """Silence would pass for a clean review. The same failure is told once."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - whatever it is, the user must hear of it
            with self.progress() as progress:
                if (warning := not_reviewed("changes", str(error))) != progress.last_warning:
                    progress.warning = progress.last_warning = warning

    def snapshot(self) -> Snapshot:
        return take_snapshot(self.repo, load_settings(self.repo.root).credentials())

    def begin_turn(self, prompt: str) -> dict[str, Any]:
        """Returns the hook's answer."""
        answer: dict[str, Any] = {}
        with self.progress() as progress:
            if not progress.is_in_turn:  # a message can join a turn, and one that was interrupted has no stop
                progress.before, progress.offset, progress.is_in_turn = self.snapshot(), self._length(), True
            if NOTICE not in prompt and not prompt.startswith("<"):  # a host's own messages are in tags
                progress.in_a_row = 0
            if progress.warning:
                answer["systemMessage"] = progress.warning
            if progress.notice:
                context = {"hookEventName": "UserPromptSubmit", "additionalContext": progress.notice}
                answer["hookSpecificOutput"] = context
            progress.warning = progress.notice = ""
        return answer

    def end_turn(self) -> Snapshot | None:
        """If the turn changed anything, the snapshot from before it."""
        with self.progress() as progress:
            before, offset, now = progress.before, progress.offset, self.snapshot()
            # Another hook may make the turn go on, and then there is a stop without a prompt.
            progress.before, progress.offset, progress.is_in_turn = now, self._length(), False
        if before is None or before.tree == now.tree:
            return None
        if self._has_only_read(offset):
            time.sleep(_FLUSH_SECONDS)
        return None if self._has_only_read(offset) else before

    def _has_only_read(self, offset: int) -> bool:
        """Then what changed meanwhile is the work of the user, or of another window."""
        if not self._length():
            return False
        with self.transcript.open("rb") as file:
            file.seek(offset)
            names = (name.decode(errors="replace") for line in file for name in _TOOL_CALL.findall(line))
            return all(name.rpartition("__")[2] in _ONLY_READING for name in names)

    def _length(self) -> int:
        return self.transcript.stat().st_size if self.transcript.exists() else 0


def followed_conversation(side: AgentName, root: Path, event: dict[str, Any]) -> Conversation | None:
    """Outside git there is nothing to compare with, and a review would send every file."""
    if load_settings(root).review_changes == "never" or not (repo := Repo(root)).has_git:
        return None
    return Conversation(side, repo, event["session_id"], Path(event["transcript_path"] or root / event["session_id"]))
