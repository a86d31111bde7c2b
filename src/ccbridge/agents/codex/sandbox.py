"""Codex's sandbox, which needs no login: how to start a command in it, and whether it starts."""

import glob
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ccbridge.agents.codex.policy import obstacles
from ccbridge.agents.codex.settings import CODEX, override
from ccbridge.agents.environment import turn_environment
from ccbridge.agents.installed import complaint, private_folder, probe, state_folder
from ccbridge.core.errors import UsageError
from ccbridge.system import macos
from ccbridge.system.platform import WINDOWS
from ccbridge.system.process import env_command
from ccbridge.system.programs import exit_command

PROGRAM = CODEX.name
TRIAL_CODE = 42  # not 0: a sandbox that ran nothing, or lost a command's exit code, would pass every check
_MANAGED = "--include-managed-config"  # without it, a named profile escapes an administrator's requirements
# In each writable folder, Codex 0.173 blocks these names with empty folders unless they are named too. A command that
# ends removes them, which fails another that is just starting, and one that is stopped leaves them behind.
_RESERVED = (".git", ".codex", ".agents", ".aws")
# How the sandbox's own errors begin, when it has not started a command.
OWN_ERROR = (
    r"bwrap:|error building bubblewrap command:|sandbox-exec:|windows sandbox|thread .* panicked at \S*linux-sandbox"
)
NOT_STARTED = rf"(?:WARNING: .*\n)*(?:{OWN_ERROR}).*\n?"  # a command's whole output
SANDBOX_REMEDY = macos.sandbox_remedy() or (
    "On Linux the sandbox needs bubblewrap and user namespaces, which containers often forbid; "
    "try it with `codex sandbox -- true`."
)
WITHOUT_SANDBOX = "To run checks without it, set `sandbox = false` in ccb.toml."
WITHOUT_CODEX = "Codex takes no turn without its sandbox; `review --reviewer claude` and `ask --to claude` need none."

if WINDOWS:
    SANDBOX_REMEDY = (
        'On Windows only the elevated sandbox can hide files. For Codex\'s turns, set `sandbox = "elevated"` under '
        "[windows] in its config.toml. Checks are sandboxed only under WSL."
    )


class SandboxUnavailable(UsageError):
    """Codex would still answer and exit 0, without having read or run anything."""


def require_sandbox(env: Mapping[str, str] | None = None) -> None:
    """Tries the sandbox as checks use it or, given a turn's environment, with the user's Codex settings."""
    try:
        program = CODEX.locate()
    except UsageError as missing:
        raise SandboxUnavailable(f"The sandbox comes with Codex. {missing}") from missing
    for obstacle in obstacles() if env is None else ():
        if "confine checks" in obstacle.prevents:
            raise SandboxUnavailable(f"{obstacle.explain('codex', ['confine checks'])} Ask your administrator.")
    env = env or turn_environment("codex", os.environ) | {"CODEX_HOME": str(_empty_codex_home())}
    done = probe([program, "sandbox", _MANAGED, *trial_profile(), "--", *exit_command(TRIAL_CODE)], env)
    if b"unexpected argument" in done.stderr:
        raise UsageError(f"`codex` is too old: {complaint(done)}. Run `codex update`.")
    if done.returncode != TRIAL_CODE:
        raise SandboxUnavailable(f"Codex's sandbox cannot start: {complaint(done)}. {SANDBOX_REMEDY}")


def trial_profile(system: str = sys.platform) -> list[str]:
    """Windows' usual sandbox starts, but refuses each command that has a denied path, as all of ccb's have."""
    if system != "win32":
        return ["-P", ":read-only"]
    filesystem = filesystem_profile([], [private_folder()], [])
    return [*override("permissions.trial", {"filesystem": filesystem}), "-P", "trial"]


def filesystem_profile(
    writable: Sequence[Path | str], unreadable: Sequence[Path], read_only: Sequence[Path]
) -> dict[str, str]:
    """The deepest entry for a path decides."""
    absent = [
        folder / name
        for folder in writable
        if isinstance(folder, Path)
        for name in _RESERVED
        if not os.path.lexists(folder / name)
    ]
    access: dict[str, Sequence[Path | str]]
    access = {"read": [":root", *read_only], "write": [*writable, *absent], "deny": list(map(_as_pattern, unreadable))}
    return {str(path): kind for kind, paths in access.items() for path in paths}


def _as_pattern(path: Path) -> str:
    """Codex reads a denied path with such a character as a pattern for files."""
    escaped = glob.escape(str(path))
    return f"{escaped}/**" if escaped != str(path) and path.is_dir() else escaped


def launcher(filesystem: Mapping[str, str], variables: Mapping[str, str]) -> list[str]:
    """What goes before a command that has these variables, to run it with this access to files and the network on."""
    profile = override("permissions.check", {"filesystem": filesystem, "network": {"enabled": True}})
    unmarked = override("shell_environment_policy.exclude", ["CODEX_MANAGED_*"])  # set by npm's launcher
    # Codex needs two values of its own, and the command gets back those that it was given.
    for_codex = {"CODEX_HOME": _empty_codex_home(), "PATH": os.environ["PATH"]}
    outside = [*env_command(), *(f"{name}={value}" for name, value in for_codex.items())]
    inside = [
        *env_command(),
        "-u",
        "CODEX_HOME",
        *(f"{name}={variables[name]}" for name in for_codex if name in variables),
    ]
    return [*outside, CODEX.locate(), "sandbox", _MANAGED, *profile, *unmarked, "-P", "check", "--", *inside]


def _empty_codex_home() -> Path:
    """The user's own settings could widen the sandbox, trust the project or filter the environment."""
    return state_folder("sandbox")
