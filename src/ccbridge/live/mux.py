"""The terminal multiplexer: tmux, or psmux, which takes the same commands."""

from collections.abc import Mapping

from ccbridge.core.errors import CcbError
from ccbridge.system import process
from ccbridge.system.programs import find_program


class MuxFailed(CcbError):
    pass


def multiplexer() -> str | None:
    return next((name for name in ("tmux", "psmux") if find_program(name, None, None)), None)


def mux(*arguments: str, env: Mapping[str, str] | None = None) -> str:
    """Run one command, and return what it printed."""
    program = multiplexer()
    if program is None:
        raise MuxFailed("Neither tmux nor psmux was found. Install one of them.")
    done = process.capture([program, "-u", *arguments], env=env, seconds=20)
    if done.returncode != 0:
        raise MuxFailed(f"{program} failed: {done.stderr.decode(errors='replace').strip()}. Check that it works.")
    return done.stdout.decode(errors="replace")
