"""Reading the checkout's settings files, to learn which hold secrets."""

import re
from contextlib import suppress
from pathlib import Path

from ccbridge.core.secret_values import assignments, is_secret
from ccbridge.core.secrets import Credentials

_MOST_BYTES = 200_000  # a larger file is data, not settings
# JSON, YAML and TOML also hold CI jobs and test data, so their name must say more.
_PERSONAL = re.compile(
    r"\.[^.]+|.*\.(?:cnf|tfvars)|(?:.*[._-])?(?:local|secrets?|credentials?)"
    r"|(?:(?:.*[._-])?(?:local|secrets?|credentials?|auth|tfvars)(?:[._-].*)?|\..*rc)\.(?:json|ya?ml|toml|xml)",
    re.IGNORECASE,
)
SHARED_SETTINGS = (".conf", ".cfg", ".ini", ".properties")
_PHRASE = re.compile(r"[^\W\d]+|.* .*")  # `login.password=Password` is a label


def settings_text(file: Path) -> str:
    """Empty for whatever is no readable settings file."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= _MOST_BYTES and b"\0" not in (content := file.read_bytes()):
            return content.decode("utf-8-sig", errors="replace")
    return ""


def is_credential(root: Path, path: str, credentials: Credentials, prefix: str = "") -> bool:
    """By its name, or as a settings file that spells out a secret. `prefix` leads from the project to `root`."""
    if prefix + path in credentials:
        return True
    is_personal = _PERSONAL.fullmatch(path.rpartition("/")[2])
    if not (is_personal or path.lower().endswith(SHARED_SETTINGS)) or credentials.is_cleared(prefix + path):
        return False
    settings = assignments(settings_text(root / path), literal_only=True)
    return any(
        name and is_secret(name, value) for name, value in settings if is_personal or not _PHRASE.fullmatch(value)
    )
