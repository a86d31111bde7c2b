"""Secrets known by their value: those of variables and files that ccb keeps from the agents."""

import re
from collections.abc import Iterable, Iterator

from ccbridge.core.secrets import MASK, has_vendor_token

_HOLDS_SECRET = re.compile(
    r"(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?|(?:API|ACCESS|PRIVATE|SECRET|MASTER|SIGNING)_?KEY)(?:_|$)"
    r"|_(?:PASS|PWD)$"
)
# A name's last word says what the variable holds: GITHUB_TOKEN is a token, and TOKEN_LIMIT is a limit.
_DESCRIBES = re.compile(
    r"(?:_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|NAME|ID|TYPE|MODE|BACKEND|HELPER|PROVIDER|FORMAT|ALGORITHM|HEADER|PREFIX)"
    r"|(?:PUBLIC|CACHE)_KEY)$"
)
_MAY_HOLD_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|(?:^|_)(?:AUTH|PAT|COOKIE|SALT)(?:_|$)")
_SECRET_ADDRESS = re.compile(r"WEBHOOK|(?:^|_)DSN$")
_SWITCHES = {"", "0", "1", "true", "false", "yes", "no", "on", "off", "none", "null"}
_GENERATED = re.compile(r"(?=[A-Za-z+/=]*\d)(?=[\d+/=]*[A-Za-z])[A-Za-z0-9+/=]{12}|[A-Za-z0-9]{20}")
_PATH = re.compile(r"(?:[~.]{0,2}|[A-Za-z]:)(?:[/\\][\w .@-]{0,24})+")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/=]{30,}")
_QUANTITY = re.compile(r"[\d.]{1,9}[a-z]?")
_LONG_KEY = 12
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/@]+)@")
_ASSIGNMENT = re.compile(r"""\s*(?:export\s+|-\s+)?["']?([^\s="']{1,200}?)["']?\s*(?:=|:\s|(?<=["']):)\s*(.*)""")
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_JSON_PAIR = re.compile(r'"([^"]{1,200})"\s*:\s*"([^"]*)"')
SHORTEST_VALUE = 4
DISTINCTIVE_VALUE = 8  # shorter ones are masked only as whole words


def is_secret(name: str, value: str) -> bool:
    name = name.upper()
    if has_vendor_token(value) or _URL_PASSWORD.search(value):
        return True
    if value.strip().lower() in _SWITCHES or (_PATH.fullmatch(value) and not _BASE64.fullmatch(value)):
        return False
    if "://" in value:
        return bool(_SECRET_ADDRESS.search(name)) and looks_generated(value)
    if _DESCRIBES.search(name):
        return False
    if found := _HOLDS_SECRET.search(name):
        return found.end() == len(name) or not _QUANTITY.fullmatch(value)
    is_long_key = name.endswith("_KEY") and len(value) >= _LONG_KEY
    return is_long_key or bool(_MAY_HOLD_SECRET.search(name) and looks_generated(value))


def secret_part(value: str) -> str:
    """Of an address with a password, the host and the rest are worth reading in an error."""
    return found[1] if (found := _URL_PASSWORD.search(value)) else value


def looks_generated(value: str) -> bool:
    return _GENERATED.search(value) is not None


def assignments(text: str) -> Iterator[tuple[str, str]]:
    """The names and values in a settings file. A line with no name is all value."""
    for line in filter(None, map(str.strip, text.splitlines())):
        found = _ASSIGNMENT.fullmatch(line.lstrip("#; "))
        if found and (not found[2] or found[2].strip("=")):
            quoted = _QUOTED.match(found[2])
            yield found[1], quoted[2] if quoted else re.split(r"\s+#", found[2])[0].rstrip(",")
            yield from _JSON_PAIR.findall(line)
        elif not line.startswith("#"):
            yield from _JSON_PAIR.findall(line) or [("", line)]


def forms(value: str) -> list[str]:
    """The value, and the parts of it that a program may print alone."""
    parts = [value, *value.splitlines(), *_URL_PASSWORD.findall(value)]
    return [part for part in dict.fromkeys(parts) if len(part) >= SHORTEST_VALUE and part.lower() not in _SWITCHES]


def mask_values(text: str, values: Iterable[str]) -> str:
    for value in sorted((each for each in values if each in text), key=len, reverse=True):
        if len(value) >= DISTINCTIVE_VALUE:
            text = text.replace(value, "\0")
        else:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "\0", text)
    # Put in last, since a value may be a word of the mask itself.
    return text.replace("\0", MASK)
