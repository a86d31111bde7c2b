"""Path patterns as in .gitignore: a bare name matches at any depth, and a folder covers what is in it."""

import fnmatch
import re
from collections.abc import Iterable
from functools import cache


class Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        names: list[str] = []
        anchored: list[str] = []
        for pattern in patterns:
            bare = pattern.removesuffix("/**").rstrip("/")
            if "/" not in bare.removeprefix("**/") and (bare == pattern.rstrip("/") or bare[:3] == "**/"):
                names.append(bare.removeprefix("**/"))
            else:
                anchored += [form.lstrip("/") for form in {bare, bare.replace("**/", "")}]
        name = _any_of(names)
        # Large repositories repeat their folders, so each is judged once.
        self._name_matches = cache(lambda part: name.match(part) is not None)
        self._anchored = _any_of([*anchored, *(f"{each}/*" for each in anchored)])

    def __contains__(self, path: str) -> bool:
        return self._anchored.match(path) is not None or any(map(self._name_matches, path.split("/")))


def literal(path: str) -> str:
    """The pattern for exactly this path from the root."""
    return "/" + re.sub(r"([*?[])", r"[\1]", path)


def is_within(path: str, place: str) -> bool:
    """Whether the path is that file or folder, or lies below it."""
    return f"{path}/".startswith(f"{place}/")


def _any_of(globs: list[str]) -> re.Pattern[str]:
    # Case is ignored because macOS and Windows would read `agents.md` as `AGENTS.md`.
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", re.IGNORECASE)
