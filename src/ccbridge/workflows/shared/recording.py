"""Keeps a run's evidence, events and time for the commands that it runs."""

import math
from pathlib import Path

from ccbridge.checks.shell import Ran
from ccbridge.core.decide import CheckResult
from ccbridge.core.text import duration
from ccbridge.runs.run import Run


class RunRecorder:
    def __init__(self, run: Run, most_seconds: float = math.inf, *, expects_failure: bool = False) -> None:
        self._run, self._most_seconds, self._expects_failure = run, most_seconds, expects_failure
        self._running: dict[str, str] = {}

    def begin(self, step: str, label: str) -> tuple[Path, float]:
        seconds = self._run.allow_seconds(self._run.settings.check_minutes)
        self._run.emit("started", f"running {label}", step)
        self._running[step] = label
        return self._run.new_attempt(step) / "output.log", min(seconds, self._most_seconds)

    def end(self, step: str, label: str, ran: Ran, result: CheckResult) -> None:
        del self._running[step]
        if ran.timed_out:
            self._run.allow_seconds(0)  # it may be the run's time that ran out
        kind = "finished" if result.passed or self._expects_failure else "failed"
        self._run.emit(kind, f"{label}: {ran.summary} in {duration(ran.seconds)}", step)
        log = Path(result.log)
        result.log = log.relative_to(self._run.folder.path).as_posix()
        log.with_name("result.json").write_text(result.model_dump_json(indent=1), encoding="utf-8")

    def end_stopped(self) -> None:
        while self._running:
            step, label = self._running.popitem()
            self._run.emit("finished", f"{label}: stopped, since its result is not needed", step)
