"""What counts as a secret: a credential file by its own name, and a vendor's token or a key block by its form."""

import re
from collections.abc import Iterable, Iterator

from ccbridge.core.patterns import Patterns

_NAMES = """
    .env .env[._-]* *.env .envrc .dev.vars .netrc _netrc .pypirc .pgpass .my.cnf .git-credentials .htpasswd
    id_rsa id_dsa id_ecdsa id_ed25519 *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk
    credentials.json .credentials.json client_secret*.json service-account*.json service_account*.json
    secrets.json secrets.yml secrets.yaml secrets.toml *.tfstate *.tfstate.backup kubeconfig
    **/.aws/credentials **/.docker/config.json **/.kube/config **/.codex/auth.json **/.ssh/**
"""
_TEMPLATES = "*[._-]example *[._-]sample *[._-]template *[._-]dist example.env sample.env"
# `.env.ts` is source. These are also most of a large project's files, so they are ruled out first.
_CODE = tuple(f".{each}" for each in "py js mjs cjs jsx ts tsx md go rs c h cc cpp java kt cs swift html css".split())  # noqa: SIM905

MASK = "[masked by ccb]"

_TOKEN = re.compile(
    r"(?:\b|(?<=\\[nt]))(?:sk-(?=[A-Za-z_-]{0,200}+\d)[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{30,}"
    r"|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}"
    r"|npm_[A-Za-z0-9]{36}|hf_[A-Za-z]{30,}|pypi-[\w-]{50,}|SG\.[\w-]{20,}\.[\w-]{20,}"
    r"|eyJ(?>(?!-eyJ)[\w-]){10,}+\.eyJ[\w-]{10,}\.[\w-]{10,}"
    r"|hooks\.slack\.com/services/\w+/\w+/\w{16,}|discord(?:app)?\.com/api/webhooks/\d+/[\w-]{30,})",
    re.ASCII,
)
# One of these is in every token.
_CLUES = """
    sk- k_live_ k_test_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox AKIA ASIA AIza npm_ hf_ pypi- SG. eyJ
    .com/services/ .com/api/webhooks/
""".split()  # noqa: SIM905
# Matches a line of every text that `mask` would change, so that git can pick the files worth reading.
KEY_HINT = f"({'|'.join(clue.replace('.', '[.]') for clue in _CLUES)})[A-Za-z0-9_/-]{{10}}|PRIVATE KEY"
_WORD = re.compile(r"(?:[A-Z]?[a-z]{0,15}|[A-Z]{1,15})\d{0,5}")

_MARKER = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
# Group 1 is base64. The rest is what armour, a string literal or a diff puts between the lines of a key.
_PIECE = re.compile(
    r"""\\+[nr]|@@ [-+\d, ]{1,40} @@|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,80}|[bru](?=["'])"""
    r"|(?<![^\n])\+|[+/]++(?![A-Za-z0-9])|([A-Za-z0-9+/=]+)"
)
_BARE_BLOCK = re.compile(r"[\sA-Za-z0-9+/=\\-]*")
_KEY_LINE, _BARE_KEY_LINE = 48, 16
_SHORT_LINES = 2  # a key's last line, and PGP's checksum

Span = tuple[int, int]


class Credentials:
    """The files that no agent is shown. The folders above a file do not count, except `.ssh` and those withheld."""

    def __init__(self, withhold: Iterable[str] = (), share: Iterable[str] = ()) -> None:
        self._named, self._templates = Patterns(_NAMES.split()), Patterns(_TEMPLATES.split())
        self._withheld, self._shared = Patterns(withhold), Patterns(share)

    def __contains__(self, path: str) -> bool:
        is_named = not path.endswith(_CODE) and self._named.names(path) and not self._templates.names(path)
        return (is_named or path in self._withheld) and path not in self._shared

    def is_cleared(self, path: str) -> bool:
        """Whether it is shown whatever it holds."""
        return path.endswith(_CODE) or self._templates.names(path) or path in self._shared


def has_vendor_token(text: str) -> bool:
    return any(_tokens(text)) or _MARKER.search(text) is not None


def mask(text: str, spared: str = "") -> str:
    """Every line stays a line, so that line numbers hold. A secret that `spared` holds too is left whole."""
    pieces, done = [], 0
    for start, end in sorted({*_tokens(text), *_key_lines(text)}):
        if end > done and text[start:end] not in spared:
            pieces += [text[done:start], MASK]
            done = end
    return "".join([*pieces, text[done:]])


def _tokens(text: str) -> Iterator[Span]:
    # Plain searches are far quicker than the pattern, and rule out most lines of ordinary source.
    lines = set()
    for clue in _CLUES:
        end = 0
        while (place := text.find(clue, end)) >= 0:
            end = text.find("\n", place) + 1 or len(text)
            lines.add((text.rfind("\n", 0, place) + 1, end))
    for found in (found for line in lines for found in _TOKEN.finditer(text, *line)):
        # A vendor's prefix before plain words, as in `sk-ecdsa-sha2-nistp256`, makes a name.
        if not all(map(_WORD.fullmatch, re.split("[-_./]", found[0]))):
            yield found.span()


def _key_lines(text: str) -> Iterator[Span]:
    """The base64 that touches a marker. One marker is enough, since a diff or a log may show half a key."""
    markers = list(_MARKER.finditer(text)) if "PRIVATE KEY" in text else []
    for before, after in zip([None, *markers], [*markers, None], strict=True):
        opens, closes = before and before[1] == "BEGIN", after and after[1] == "END"
        start, end = before.end() if before else 0, after.start() if after else len(text)
        if opens:
            yield from _leading_lines(_base64(text, start, end))
        if closes:
            spans = list(_base64(text, start, end))
            yield from _leading_lines(reversed(spans), _SHORT_LINES)
            if opens and _BARE_BLOCK.fullmatch(text, start, end):  # no quotes, so no code either
                yield from (span for span in spans if span[1] - span[0] >= _BARE_KEY_LINE)


def _base64(text: str, start: int, end: int) -> Iterator[Span]:
    return (found.span() for found in _PIECE.finditer(text, start, end) if found[1])


def _leading_lines(spans: Iterable[Span], short_ones: int = 0) -> Iterator[Span]:
    """The full lines at the start, and the few short ones that may come before them."""
    waiting = []
    for start, end in spans:
        waiting.append((start, end))
        if end - start >= _KEY_LINE:
            yield from waiting
            waiting, short_ones = [], 0
        elif len(waiting) > short_ones:
            return
