"""The files that a plan or a question mentions, and those that it only believes to exist."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

SOURCE_SUFFIXES = frozenset(
    "py pyi ipynb js jsx mjs cjs ts tsx vue svelte go rs rb java kt swift c h cc cpp hpp cs php sh bash ps1 bat sql "  # noqa: SIM905
    "html css scss md rst txt json yaml yml toml ini cfg xml proto graphql tf ex exs dart lua scala".split()
)
_URL = re.compile(r"\b[a-z]+://\S+")
_WORD = re.compile(r"`([^`\n]{1,200})`|([\w.@/\\\[\]-]+)")
_PLACE = re.compile(r"(?:::|:\d|#).*")
_PRODUCT = re.compile(r"[A-Z]\w*\.js")  # Node.js, Next.js
_ONLY_ASCII = re.compile(r"[\w.@/-]+", re.ASCII)
_RECEIVERS = ("res", "response", "resp", "request", "req", "self", "this", "r")  # `res.json` is code, not a file
_MOST_NAMESAKES = 3


def find_mentions(text: str, files: Sequence[str], folder: str = "") -> tuple[list[str], list[str]]:
    """The mentioned paths among `files`, and the mentions that look like files and match none."""
    by_name = defaultdict(list)
    for path in files:
        by_name[path.rpartition("/")[2]].append(path)
    found: list[str] = []
    missing: list[str] = []

    @cache
    def by_ending(name: str) -> dict[str, list[str]]:
        endings = defaultdict(list)
        for path in by_name.get(name, []):
            parts = f"/{path}".split("/")
            for start in range(len(parts)):
                endings["/".join(parts[start:])].append(path)
        return endings

    @cache
    def look_up(word: str) -> bool:
        word = _PLACE.sub("", word).replace("\\", "/").lstrip("@").rstrip(".").removeprefix("./")
        endings = by_ending(word.rpartition("/")[2])
        exact = (word.lstrip("/"), posixpath.normpath(posixpath.join(folder, word)))
        matches = sorted({path for path in exact if f"/{path}" in endings})
        if "." in word or "/" in word:
            matches = matches or endings.get(word, [])[:_MOST_NAMESAKES]
        elif word.islower():  # "test" and "build" are ordinary words too
            matches = []
        found.extend(matches)
        return bool(matches)

    for span, bare in _WORD.findall(_URL.sub(" ", text)):
        if look_up(span or bare):
            continue
        for word in [word for _, word in _WORD.findall(span)] if span else [bare]:
            # Scripts without spaces run straight into a path.
            pieces = [word.strip("[]"), *(_ONLY_ASCII.findall(word) if not word.isascii() else [])]
            if not any([look_up(piece) for piece in pieces]):  # noqa: C419
                missing += [piece.rstrip(".") for piece in pieces[len(pieces) > 1 :] if _looks_like_a_file(piece)]
    return list(dict.fromkeys(found)), list(dict.fromkeys(missing))


def _looks_like_a_file(word: str) -> bool:
    stem, _, suffix = word.rstrip(".").rpartition(".")
    is_attribute = "/" not in stem and suffix in ("json", "c", "h", "go", "sql", "html") and stem in _RECEIVERS
    return (
        bool(stem.strip("./"))
        and suffix in SOURCE_SUFFIXES
        and not _PRODUCT.fullmatch(word.rstrip("."))
        and not is_attribute
    )
