"""A run's finished steps, a line each. A step is on disk before anything that depends on it starts."""

import json
import os
import threading
from pathlib import Path
from typing import Any

from ccbridge.runs.store import RunFolder, damaged


class Journal:
    def __init__(self, path: Path, expected_steps: int) -> None:
        self.path = path
        self._lock = threading.Lock()
        content = path.read_bytes() if path.exists() else b""
        # A last line with no newline was cut short by a crash: that step did not finish.
        self._end = content.rfind(b"\n") + 1
        try:
            self.results: dict[str, Any] = {
                row["step"]: row["result"] for row in map(json.loads, content[: self._end].splitlines())
            }
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(path, error) from error
        if len(self.results) < expected_steps:
            raise damaged(path, f"it holds {len(self.results)} of {expected_steps} finished steps")

    def record(self, step: str, result: Any) -> None:
        line = json.dumps({"step": step, "result": result}).encode() + b"\n"
        with self._lock, self.path.open("ab") as file:
            file.truncate(self._end)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
            self._end += len(line)
            self.results[step] = result


def children_of(parent: RunFolder) -> list[RunFolder]:
    steps = Journal(parent.path / "journal.jsonl", 0).results.values()
    children = (RunFolder(parent.path.with_name(step["child"])) for step in steps if "child" in step)
    return [child for child in children if child.path.exists()]
