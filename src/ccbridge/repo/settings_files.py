"""Reading the checkout's settings files, to learn which hold secrets."""

import re
from contextlib import suppress
from pathlib import Path

from ccbridge.core.secret_values import assignments, is_secret
from ccbridge.core.secrets import Credentials

_MOST_BYTES = 200_000  # a larger file is data, not settings
_PERSONAL = re.compile(r"\.[^.]+|\..*rc\.(?:json|ya?ml|toml)|.*\.(?:cnf|tfvars(?:\.json)?)", re.IGNORECASE)
# JSON, YAML and TOML also hold CI jobs and test data, so their name must say more.
_OTHER_SETTINGS = re.compile(
    r".*\.(?:conf|cfg|ini|properties)|(?:.*[._-])?(?:local|secrets?|credentials?)"
    r"|(?:.*[._-])?(?:local|secrets?|credentials?|auth)(?:[._-].*)?\.(?:json|ya?ml|toml|xml)",
    re.IGNORECASE,
)
_PHRASE = re.compile(r"[^\W\d]+|.* .*")  # `login.password=Password` is a label
_HAS_NO_LABELS = re.compile(r"(?:^|[._-])(?:local|secrets?|credentials?)(?:[._-]|$)", re.IGNORECASE)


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
    if credentials.is_cleared(prefix + path):
        return False
    return bool(is_settings(path) and secrets_in(path, settings_text(root / path)))


def is_settings(path: str) -> bool:
    return is_personal(path) or _OTHER_SETTINGS.fullmatch(path.rpartition("/")[2]) is not None


def has_new_secret(path: str, content: bytes, committed: bytes | None) -> bool:
    """Committed settings are source, but for a token that is added to a personal file."""
    if len(content) > _MOST_BYTES or b"\0" in content or (committed is not None and not is_personal(path)):
        return False
    new, known = (secrets_in(path, each.decode("utf-8-sig", errors="replace")) for each in (content, committed or b""))
    return not new <= known


def is_personal(path: str) -> bool:
    """Whether the file is one person's settings for a tool, and so nothing that a review must see."""
    return _PERSONAL.fullmatch(path.rpartition("/")[2]) is not None


def secrets_in(path: str, text: str) -> set[str]:
    settings = assignments(text, literal_only=True)
    found = {value for name, value in settings if name and is_secret(name, value)}
    if is_personal(path) or _HAS_NO_LABELS.search(path.rpartition("/")[2]):
        return found
    return {value for value in found if not _PHRASE.fullmatch(value)}
