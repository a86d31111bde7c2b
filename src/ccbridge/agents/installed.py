"""Finding the user's CLI and asking it about itself. No model is called."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from ccbridge.core.errors import UsageError
from ccbridge.places import state_home
from ccbridge.system.platform import write_durably
from ccbridge.system.process import capture
from ccbridge.system.programs import find_program

_PROBE_SECONDS = 30
NO_PROJECT = Path("/")  # a folder where neither CLI finds a project's settings


class Program(NamedTuple):
    name: str
    installer: str  # the command that installs it

    def locate(self) -> str:
        found = find_program(self.name, None, None)
        if found is None:
            raise UsageError(f"`{self.name}` is not on PATH. Install it with `{self.installer}`, then log in.")
        return os.path.abspath(found)

    def require_support(self, version: str, needed: Iterable[str], offered: str) -> None:
        words = set(offered.replace(",", " ").split())
        if missing := [word for word in needed if word not in words]:
            remedy = f"Run `{self.name} update` or `{self.installer}`."
            raise UsageError(f"`{self.name}` {version} is too old: it lacks {', '.join(missing)}. {remedy}")


def probe(argv: Sequence[str], env: Mapping[str, str], cwd: Path = NO_PROJECT) -> CompletedProcess[bytes]:
    return capture(argv, cwd=cwd, env=env, seconds=_PROBE_SECONDS)


def complaint(done: CompletedProcess[bytes]) -> str:
    return " ".join(done.stderr.decode(errors="replace").split())[-500:] or f"exit code {done.returncode}"


def describe(program: str, env: Mapping[str, str], *questions: Sequence[str]) -> list[str]:
    """What the program prints for each list of arguments. Each build of it is asked only once."""
    real = Path(program).resolve()
    stat = real.stat()
    build = (str(real), stat.st_size, stat.st_mtime_ns, questions)
    cache = state_home() / "probes" / hashlib.sha256(repr(build).encode()).hexdigest()[:32]
    with suppress(OSError):
        return cache.read_text(encoding="utf-8").split("\0")
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda question: _answer([program, *question], env), questions))
    with suppress(OSError):  # without the cache, the next command is only slower
        write_durably(state_folder("probes") / cache.name, "\0".join(answers))
    return answers


def state_folder(name: str) -> Path:
    state_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = state_home() / name
    folder.mkdir(exist_ok=True)
    return folder


def private_folder() -> Path:
    """For what a turn needs and no command may read."""
    return state_folder("carried")


def _answer(argv: Sequence[str], env: Mapping[str, str]) -> str:
    done = probe(argv, env)
    if done.returncode != 0:
        name = Path(argv[0]).name
        raise UsageError(
            f"`{name} {' '.join(argv[1:3])}` failed: {complaint(done)}. Correct what it names, or update `{name}`."
        )
    return done.stdout.decode(errors="replace")
