"""Runs a command in a copy, and filters what it prints. The writer's tool server imports this, so it loads quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ccbridge.core.secret_values import mask_values
from ccbridge.core.secrets import mask
from ccbridge.core.text import printable
from ccbridge.system import process

_LOG_BYTES = 8_000_000


@dataclass(frozen=True)
class Ran(process.Finished):
    output: str

    @property
    def summary(self) -> str:
        return "passed" if self.exit_code == 0 else "timed out" if self.timed_out else f"exit {self.exit_code}"


@dataclass(frozen=True)
class Shell:
    copy: str
    folder: str  # where commands start
    variables: dict[str, str]
    sandbox: list[str]  # what goes before a command
    private_values: list[str]

    @property
    def cwd(self) -> Path:
        return Path(self.copy, self.folder)

    def run(self, argv: Sequence[str], seconds: float, log: Path, group: process.Group | None = None) -> Ran:
        self.cwd.mkdir(parents=True, exist_ok=True)
        try:
            done = process.supervise(
                [*self.sandbox, *argv],
                cwd=self.cwd,
                env=self.variables,
                seconds=seconds,
                stdout=log,
                max_bytes=_LOG_BYTES,
                group=group,
            )
        finally:
            output = self._filter(log) if log.exists() else ""
        # Paths are made relative, or the writer would look for them in another copy than its own.
        return Ran(done.exit_code, done.timed_out, done.seconds, output.replace(f"{self.copy}/", ""))

    def _filter(self, log: Path) -> str:
        output = mask_values(mask(printable(log.read_text(encoding="utf-8", errors="replace"))), self.private_values)
        log.write_text(output, encoding="utf-8")
        return output
