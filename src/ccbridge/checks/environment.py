"""The variables that commands get: the user's own, less secrets, with paths into the checkout moved to the copy."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from ccbridge.agents import ADAPTERS
from ccbridge.agents.environment import points_elsewhere
from ccbridge.core.errors import UsageError
from ccbridge.core.secret_values import is_secret
from ccbridge.system.platform import TEMP_VARIABLES, VENV_BIN
from ccbridge.system.programs import package_folders
from ccbridge.system.spelling import names_folder

_CHOOSES_ENVIRONMENT = {"VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "PYTHONHOME"}
# Not secrets themselves, but each lets a program act as the user.
_GRANTS_ACCESS = re.compile(
    r"SSH_AUTH_SOCK|GPG_AGENT_INFO|\w*ASKPASS\w*|GIT_CONFIG_(?:COUNT|PARAMETERS|(?:KEY|VALUE)_\d+)"
)
# The password in these opens only the user's own proxy, or a service on this machine.
_NEEDED_ADDRESS = re.compile(r"\w*_proxy=.*|\w+=[\w+]+://[^/@]*@(?:localhost|127\.0\.0\.1|\[::1\])(?:[:/].*)?", re.I)


@dataclass(frozen=True)
class Environment:
    variables: dict[str, str]
    dropped: list[str]  # as secrets
    secrets: dict[str, str]  # what must not be printed, whether or not commands get the variable


def agents_keys() -> list[str]:
    with suppress(UsageError):  # Codex's settings are damaged, which is said where Codex is needed
        return [name for adapter in ADAPTERS.values() for name in adapter.key_variables()]
    return []


def secret_variables() -> dict[str, str]:
    keys = agents_keys()
    return {name: value for name, value in os.environ.items() if name in keys or is_secret(name, value)}


def command_environment(checkout: Path, copy: Path, temp: Path, passed: Collection[str]) -> Environment:
    secret = secret_variables()
    dropped = [name for name, value in secret.items() if not _NEEDED_ADDRESS.fullmatch(f"{name}={value}")]
    dropped = sorted({*dropped, *filter(_GRANTS_ACCESS.fullmatch, os.environ)}.difference(passed))
    variables = {
        name: os.pathsep.join(_moved(entry, checkout, copy) for entry in value.split(os.pathsep))
        for name, value in os.environ.items()
        if not (name in dropped or name in _CHOOSES_ENVIRONMENT or points_elsewhere(name))
    }
    variables |= {name: os.environ[name] for name in passed if name in os.environ}
    variables |= {name: str(temp) for name in ("TMPDIR", "TEMP", "TMP") if name in (*TEMP_VARIABLES, *variables)}
    # CI keeps test runners out of watch mode, and from rewriting their stored snapshots.
    return Environment(variables | {"CI": "true"}, dropped, secret)


def in_folder(variables: dict[str, str], copy: Path, folder: str) -> dict[str, str]:
    """The programs that setup installs come first."""
    places = dict.fromkeys([copy / folder, copy])
    own_tools = [str(place / tools) for place in places for tools in (f".venv/{VENV_BIN}", "node_modules/.bin")]
    path = os.pathsep.join([*own_tools, variables.get("PATH", os.defpath)])
    return variables | {"PATH": path, "PWD": str(copy / folder)}


def install_record(checkout: Path, prefixes: Iterable[Path]) -> Path | None:
    """What shows that a Python environment has the checkout installed, and would import it instead of a copy."""
    for prefix in prefixes:
        for packages in package_folders(prefix):
            for pattern in ("*.pth", "*.egg-link", "*.dist-info/direct_url.json"):
                for record in packages.glob(pattern):
                    if names_folder(checkout, unquote(record.read_text(encoding="utf-8", errors="replace"))):
                        return record
    return None


def _moved(entry: str, checkout: Path, copy: Path) -> str:
    path = Path(entry)
    if not path.is_absolute() or not (real := Path(os.path.realpath(path))).is_relative_to(checkout):
        return entry
    # The checkout's virtual environment may lend its tools, as long as it would not import the checkout.
    if os.path.exists(path.parent / "pyvenv.cfg") and not install_record(checkout, [path.parent]):
        return entry
    return str(copy / real.relative_to(checkout))
