"""Repositories made of real third-party source: Python's standard library and the installed packages."""

import itertools
import json
import os
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

from scripted import Cue, ModelRequest

from ccbridge.demo.script import Reply, Write

# Reports the peak memory of ccb alone, which a parent's accounting would mix with the agents'.
_CCB = """
import atexit, sys
from ccbridge.__main__ import main
atexit.register(lambda: sys.stderr.write(next(l for l in open("/proc/self/status") if "VmHWM" in l)))
main()
"""


@cache
def _sources() -> list[tuple[str, bytes]]:
    roots = [Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib")]
    files = [(root, path) for root in roots for path in sorted(root.rglob("*.py")) if path.stat().st_size < 40_000]
    named = [(path.relative_to(root).as_posix(), path) for root, path in files]
    return [(name, path.read_bytes()) for name, path in named if "site-packages" not in name]


class Project:
    def __init__(self, root: Path, files: int) -> None:
        self.root, self.peak, self._edits = root, 0.0, itertools.count()
        self.paths: list[Path] = []
        copies = ((copy, *source) for copy in itertools.count() for source in _sources())
        for copy, name, content in itertools.islice(copies, files):
            self.paths.append(root / f"copy{copy}" / name)
            self.paths[-1].parent.mkdir(parents=True, exist_ok=True)
            self.paths[-1].write_bytes(content + f"# copy {copy}\n".encode())
            os.utime(self.paths[-1], (1e9, 1e9))  # as in a checkout that was not made this second
        for command in ("init -qb main", "-c core.compression=0 add -A", "-c gc.auto=0 commit -qm base"):
            self.run("git", *command.split())

    def edit(self, files: int, lines: int = 5) -> None:
        for path in self.paths[:: len(self.paths) // files][:files]:
            with path.open("a", encoding="utf-8") as file:
                file.writelines(f"setting_{next(self._edits)} = compute(default, limit)\n" for _ in range(lines))

    def restore(self) -> None:
        self.run("git", "checkout", "-q", ".")
        self.run("git", "clean", "-fdq")

    def run(self, *argv: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(argv, cwd=self.root, input=stdin, capture_output=True, text=True, check=True)

    def ccb(self, *arguments: str) -> dict:
        done = self.run(sys.executable, "-P", "-c", _CCB, *arguments, "--json")
        self.peak = int(done.stderr.split()[-2]) / 1024
        return json.loads(done.stdout)


def verdict(*, closed: str | None = None, fault: str | None = None, delay: float = 0) -> Reply:
    finding = {
        "same_as": None,
        "type": "risk",
        "severity": "high",
        "confidence": 1,
        "content": "",
        "recommendation": "Fix it",
    }
    return Reply(
        {
            **dict.fromkeys(("task_understanding", "result", "uncertainty"), "Fine"),
            **dict.fromkeys(("specific_suggestions", "open_questions"), ()),
            "verdict": "revise" if fault else "approve",
            "key_findings": [finding | {"title": fault, "file": None, "line": None, "quote": None}] if fault else [],
            "rulings": [{"finding_id": closed, "status": "closed", "reason": "Fixed"}] if closed else [],
            "criteria": [{"id": "C1", "met": True, "evidence": "new.py:1"}],
        },
        delay=delay,
    )


def rounds_of(name: str, text: str, rounds: int) -> tuple[list[Cue], list[Cue]]:
    """The author's and the reviewer's lines for a loop that is accepted in its last round."""
    author: list[Cue] = []
    reviewer: list[Cue] = []
    for number in range(1, rounds + 1):
        closed = f"F{number - 1}" if number > 1 else None
        answers = [{"finding_id": closed, "action": "fixed", "reason": "Done"}] if closed else []
        report = {
            "summary": "Done",
            "files_changed": [name],
            "answers": answers,
            "blocker": None,
            "commit_message": None,
        }
        author += [Write({name: f"{text}\n# {number}\n"}), Reply(report)]
        reviewer.append(verdict(closed=closed, fault=chr(96 + number) * 8 if number < rounds else None))
    return author, reviewer


def agreeable(request: ModelRequest) -> Reply:
    if "confirmed" in json.dumps(request.schema):
        tasks = [{"agent": "codex", "task": "Do it"}]
        return Reply({"analysis": "", "assignments": tasks, "confirmed": True})
    return Reply({"position": "A", "reasoning": "B", "agreement": "", "open_issues": [], "debate_status": "converged"})


BRIEF = Reply(
    {"criteria": ["It works"], "out_of_scope": [], "next_prompt": "Do it", "protected_files": [], "blocker": None}
)
