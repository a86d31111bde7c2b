"""Secrets known by their value: those of variables and files that ccb keeps from the agents."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from typing import Any

from ccbridge.core.records import RecordT
from ccbridge.core.secrets import MASK, has_vendor_token, mask

_HOLDS_SECRET = re.compile(
    r"(?:TOKEN|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?|(?:API|ACCESS|PRIVATE|SECRET|MASTER|SIGNING)_?KEY)(?:_|$)"
    r"|_(?:PWD|PW)$|(?<!BY)(?<!COM)PASS$"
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
_ARMOUR = re.compile(r"""["']?-----[A-Z0-9 ]+-----["']?""")
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/@]+)@")
_ASSIGNMENT = re.compile(r"""\s*(?:export\s+|-\s+)?["']?([^\s="']{1,200}?)["']?\s*(?:=|:\s|(?<=["']):)\s*(.*)""")
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_JSON_PAIR = re.compile(r'"([^"]{1,200})"\s*:\s*"([^"]*)"')
_INNER_PAIR = re.compile(r"""(?:^|[?&;,{\s])([\w.-]{1,80}) ?= ?["']?([^&;,\s"'}=]+)""")
_REFERENCE = re.compile(r"\$\{?[A-Za-z_]\w*$|.*(?:\$[{(]|\{\{|%\(|<[\w -]+>)|[\[{(]$")  # filled in elsewhere
_LOOPBACK = re.compile(r"://(?:localhost|127\.|\[::1\])")
SHORTEST_VALUE = 4
DISTINCTIVE_VALUE = 8  # shorter ones are masked only as whole words


def is_secret(name: str, value: str) -> bool:
    name = re.sub(r"[^A-Za-z0-9]|(?<=[a-z])(?=[A-Z])", "_", name).upper()  # `db.pass` and `dbPass` are DB_PASS
    if has_vendor_token(value) or _URL_PASSWORD.search(value) or _inner_secrets(value):
        return True
    if value.strip().lower() in _SWITCHES or (_PATH.fullmatch(value) and not _BASE64.fullmatch(value)):
        return False
    if "://" in value:
        is_remote_hook = "WEBHOOK" in name and value.rstrip("/").count("/") > 2 and not _LOOPBACK.search(value)
        return is_remote_hook or (bool(_SECRET_ADDRESS.search(name)) and looks_generated(value))
    if _DESCRIBES.search(name):
        return False
    if found := _HOLDS_SECRET.search(name):
        return found.end() == len(name) or not _QUANTITY.fullmatch(value)
    is_long_key = name.endswith("_KEY") and len(value) >= _LONG_KEY
    is_login = name.endswith("_AUTH") and not value.isalpha()
    return is_long_key or is_login or bool(_MAY_HOLD_SECRET.search(name) and looks_generated(value))


def secret_forms(value: str) -> list[str]:
    """Of an address with a password, the host and the rest are worth reading in an error."""
    if passwords := _URL_PASSWORD.findall(value):
        # One that is also the user's or the database's name would hide that word everywhere.
        return [each if len(each) >= SHORTEST_VALUE and value.count(each) == 1 else f":{each}@" for each in passwords]
    return _inner_secrets(value) or forms(value)


def _inner_secrets(value: str) -> list[str]:
    """Those among the settings of a connection string, a query or an inline table."""
    pairs = ((name, inner) for name, inner in _INNER_PAIR.findall(value) if len(inner) >= SHORTEST_VALUE)
    return [inner for name, inner in pairs if not _REFERENCE.match(inner) and is_secret(name, inner)]


def looks_generated(value: str) -> bool:
    return _GENERATED.search(value) is not None


def assignments(text: str, *, literal_only: bool = False) -> Iterator[tuple[str, str]]:
    """The names and values in a settings file. A line with no name is all value."""
    return (each for each in _assignments(text) if not (literal_only and _REFERENCE.match(each[1])))


def _assignments(text: str) -> Iterator[tuple[str, str]]:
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
    parts = [value, *filter(looks_generated, value.splitlines()), *_URL_PASSWORD.findall(value)]
    parts = [part for part in parts if not _ARMOUR.fullmatch(part)]
    return [part for part in dict.fromkeys(parts) if len(part) >= SHORTEST_VALUE and part.lower() not in _SWITCHES]


def mask_values(text: str, values: Iterable[str]) -> str:
    if not (present := sorted((each for each in values if each in text), key=len, reverse=True)):
        return text
    # The mask is matched too, since a value may be a word of it.
    return re.sub("|".join([re.escape(MASK), *map(_as_pattern, present)]), MASK, text)


def _as_pattern(value: str) -> str:
    if value[0] + value[-1] == ":@":  # a password too short to be known outside its address
        return f"(?<=:){re.escape(value[1:-1])}(?=@)"
    return re.escape(value) if len(value) >= DISTINCTIVE_VALUE else rf"(?<!\w){re.escape(value)}(?!\w)"


class Mask:
    """Hides all that is surely a secret: by its form, or as one of the values."""

    def __init__(self, values: Iterable[str] = (), public: Callable[[], Collection[str]] = set) -> None:
        """`public` gives the values that prove to be no secrets. That costs a search, so it waits for a match."""
        self.values, self._public = list(values), cache(public)

    def __call__(self, text: str, spared: str = "") -> str:
        text = mask(text, spared)
        present = [each for each in self.values if each in text and each not in spared]
        return mask_values(text, [each for each in present if each not in self._public()])

    def in_bytes(self, content: bytes) -> bytes:
        return self(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def mask_record(record: RecordT, hide: Callable[[str], str], is_prose: Callable[[str], bool]) -> RecordT:
    """A copy in which the fields that hold prose are masked, at any depth."""

    def walk(value: Any, field: str, change: Callable[[str], object]) -> Any:
        if isinstance(value, dict):
            return {key: walk(each, key, change) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [walk(each, field, change) for each in value]
        return change(value) if type(value) is str and is_prose(field) else value

    texts: list[str] = []
    walk(dumped := record.model_dump(), "", texts.append)
    everything = "\n".join(texts)  # one pass shows that most records hold no secret
    return record if hide(everything) == everything else record.model_validate(walk(dumped, "", hide))
