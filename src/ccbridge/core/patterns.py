"""Path patterns as in .gitignore. Case is ignored, because macOS and Windows would read `agents.md` as `AGENTS.md`."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple


class _Rule(NamedTuple):
    includes: bool
    is_name: bool  # it holds at any depth
    regex: str


class Patterns:
    """A path that ends in a slash is a folder."""

    def __init__(self, patterns: Iterable[str]) -> None:
        runs = [
            list(run)
            for _, run in groupby(filter(None, map(_parse, map(_plain, patterns))), lambda rule: rule.includes)
        ]
        # The last rule that matches decides, so neighbours of one sign can be tried as one.
        self._runs = [(run[0].includes, _any_of(run, True), _any_of(run, False)) for run in reversed(runs)]
        # Large repositories repeat their folders, so each is judged once.
        self._covers = cache(self.__contains__)

    def __contains__(self, path: str) -> bool:
        """Whether a pattern names the path or a folder above it."""
        if not self._runs:
            return False
        folder = path[: path.rfind("/", 0, -1) + 1]
        return self.names(path) or (bool(folder) and self._covers(folder))

    def names(self, path: str) -> bool:
        """Whether a pattern names the path itself, whatever the folders above it are called."""
        forms = (path,) if path.isascii() else (_plain(path), fold(path))
        for includes, names, paths in self._runs:
            for form in forms:
                if names.fullmatch(form[form.rfind("/", 0, -1) + 1 :]) or paths.fullmatch(form):
                    return includes
        return False


def fold(name: str) -> str:
    """The same for all names that a Mac takes for one: in any case, with accents composed or not."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)  # folding would make two letters of ß


def literal(path: str) -> str:
    """The pattern for exactly this path from the root."""
    return "/" + re.sub(r"([*?[]|\s\Z)", r"[\1]", path.replace("\\", "\\\\"))


def names_exactly(pattern: str, path: str) -> bool:
    """As in .gitattributes: case counts, and a folder's pattern says nothing of the files in it."""
    rule = _parse(pattern)
    return bool(rule and rule.includes and re.fullmatch(rule.regex, path.rpartition("/")[2] if rule.is_name else path))


def is_within(path: str, *places: str) -> bool:
    """Whether the path is one of these files or folders, or lies below one."""
    return any(f"{path}/".startswith(f"{place}/") for place in places)


@lru_cache(maxsize=4096)
def _parse(pattern: str) -> _Rule | None:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern  # hooks load this module, and match nothing

    body = pattern.removeprefix("!")
    body = body if body.endswith("\\ ") else body.rstrip()
    if not body.strip("/") or pattern.startswith("#"):
        return None
    # Spelt so that pathspec's expression, matched in full, names an entry and not what lies below it.
    body = re.sub(r"(?<![^/])\*\*(/?)$", r"**/*\1", body)
    name = re.sub(r"^/?(?:\*\*/)+", "", body)
    is_name = "/" not in name.removesuffix("/")
    body = f"/{name}" if is_name else body
    try:
        regex, _ = GitIgnoreSpecPattern.pattern_to_regex(body.replace("[[]", r"\["))  # `re` warns of `[[`
        if regex and "[" in body:
            re.compile(regex)
    except (ValueError, re.error):  # in git, too, a malformed pattern matches nothing
        return None
    return _Rule(not pattern.startswith("!"), is_name, re.sub(r"\(\?P<\w+>", "(?:", regex)) if regex else None


def _any_of(rules: list[_Rule], is_name: bool) -> re.Pattern[str]:
    joined = "|".join(rule.regex for rule in rules if rule.is_name == is_name)
    return re.compile(joined or "(?!)", re.IGNORECASE | re.DOTALL)
