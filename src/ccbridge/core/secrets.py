"""What counts as a secret: credential files by name, and key-shaped strings by form."""

import re
from collections.abc import Iterable

from ccbridge.core.patterns import Patterns

CREDENTIAL_FILES = """
    .env .env.* *.env .envrc .dev.vars .netrc _netrc .pypirc .pgpass .git-credentials .htpasswd
    id_rsa id_dsa id_ecdsa id_ed25519 *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk
    credentials.json .credentials.json client_secret*.json service-account*.json service_account*.json
    secrets.json secrets.yml secrets.yaml secrets.toml *.tfstate *.tfstate.backup kubeconfig
""".split()  # noqa: SIM905
CREDENTIAL_PATHS = [
    "**/.aws/credentials",
    "**/.docker/config.json",
    "**/.kube/config",
    "**/.codex/auth.json",
    ".ssh",
]
_TEMPLATES = ["*.example", "*.sample", "*.template", "*.dist", "example.env", "sample.env"]
# `.env.ts` is source, whatever its name starts with.
_SOURCE = ["*.py", "*.js", "*.mjs", "*.ts", "*.md"]

MASK = "[masked by ccb]"
_KEY = re.compile(
    r"\b(?:sk-(?=[A-Za-z_-]{0,200}+\d)[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}"
    r"|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|npm_[A-Za-z0-9]{36}"
    r"|hf_[A-Za-z]{30,}|pypi-[\w-]{50,}|SG\.[\w-]{20,}\.[\w-]{20,}"
    r"|eyJ(?:(?!-eyJ)[\w-]){10,}+\.eyJ[\w-]{10,}\.[\w-]{10,})",
    re.ASCII,
)
_ASSIGNED = re.compile(
    r"""((?:key|secret|token|passw(?:or)?d)["']?[ \t]{0,8}(?:=>|:=|[:=])[ \t]{0,8}["']?|bearer )"""
    r"""(?=[\w+/=-]{0,200}\d)(?=[\w+/=-]{0,200}[a-z])[\w+/=-]{20,}+(?P<code>[(.\[])?""",
    re.IGNORECASE | re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{1,100}:)[^\s/@${<]{6,200}(?=@)")
# In a diff that removes the key, the last line starts with six dashes.
_PRIVATE_KEY = re.compile(r"(PRIVATE KEY(?: BLOCK)?-----)((?:[^-]|-(?!----[^-])){0,20200}+)(?=-----END|\Z)")
# One of these is in every line that _KEY or _ASSIGNED matches.
_CLUES = b"""
    sk- k_live_ k_test_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox akia asia aiza npm_ hf_ pypi- sg. eyj
    key secret token passw bearer
""".split()
# Matches at least every line that `mask` would change, so that git can pick the files worth reading.
KEY_HINT = (
    r"(sk-|k_live_|k_test_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|AKIA|ASIA|AIza|npm_|hf_|pypi-|SG\.|eyJ|bearer )"
    r"""[a-z0-9_+/=-]{10}|(key|secret|token|passw(or)?d)["']?[[:blank:]]*(=>|:=|[:=])[[:blank:]]*["']?[a-z0-9_+/=-]{20}"""
    r"|://[^ :/@]+:[^ /@]{6,}@|PRIVATE KEY"
)
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/=]{16,}")


class Credentials:
    """The files that no agent is shown."""

    def __init__(self, withhold: Iterable[str] = (), share: Iterable[str] = ()) -> None:
        self._named = Patterns([*CREDENTIAL_FILES, *CREDENTIAL_PATHS])
        self._harmless = Patterns([*_TEMPLATES, *_SOURCE])
        self._withheld, self._shared = Patterns(withhold), Patterns(share)

    def __contains__(self, path: str) -> bool:
        secret = path in self._withheld or (path in self._named and path not in self._harmless)
        return secret and path not in self._shared


def has_vendor_token(text: str) -> bool:
    return _KEY.search(text) is not None or "PRIVATE KEY-----" in text


def mask(text: str) -> str:
    """Replace key-shaped strings. Every line stays a line, so that line numbers hold."""
    text = _PRIVATE_KEY.sub(lambda block: block[1] + _KEY_MATERIAL.sub(MASK, block[2]), text)
    pieces, done = [], 0
    for start, end in _lines_with_clues(text):
        line = _KEY.sub(MASK, text[start:end])
        pieces += [text[done:start], _ASSIGNED.sub(lambda found: found[0] if found["code"] else found[1] + MASK, line)]
        done = end
    return _URL_PASSWORD.sub(rf"\1{MASK}", "".join([*pieces, text[done:]]))


def _lines_with_clues(text: str) -> list[tuple[int, int]]:
    """Plain searches are far quicker than the patterns, and rule out most lines of ordinary source."""
    lowered = text.encode("ascii", "replace").lower() + b"\n"  # one byte a character, so that positions hold
    lines = set()
    for clue in _CLUES:
        end = 0
        while (found := lowered.find(clue, end)) >= 0:
            end = lowered.index(b"\n", found)
            lines.add((lowered.rfind(b"\n", 0, found) + 1, end))
    return sorted(lines)


def mask_bytes(content: bytes) -> bytes:
    return mask(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
