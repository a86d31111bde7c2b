"""A manifest says both what the code needs and how it is tested. Only the second may be taken back."""

import json
import re
from collections.abc import MutableMapping
from typing import Any

import tomlkit

from ccbridge.checks.protection import DEPENDENCIES, is_lock
from ccbridge.core.patterns import Patterns

_MANIFESTS = Patterns(DEPENDENCIES)
_ONLY_DEPENDENCIES = Patterns(["*.txt", "Pipfile", "environment.yml", "go.mod", "Gemfile", "*.gemspec", "pylock*.toml"])
# Each is matched against a key's whole dotted path.
_OF_THE_CODE = re.compile(
    r"(?!scripts\.)(?:.*[dD]ependenc[^.]*|project|package|workspace\.package|build-system|features|patch|bin|imports"
    r"|tool\.(?:uv|poetry|setuptools)|name|version|description|keywords|license|files|main|module|types|exports"
    r"|engines|overrides|resolutions|pnpm|packageManager|require(?:-dev)?)"
)
_SWITCHES_TESTS = ("package.autotests",)


def is_manifest(path: str) -> bool:
    return path in _MANIFESTS


def lists_only_dependencies(path: str) -> bool:
    return is_lock(path) or path in _ONLY_DEPENDENCIES


def with_new_dependencies(path: str, old: bytes, new: bytes) -> bytes:
    """The old manifest, fit for the new code. It is `new` if nothing else differs, and `old` if it cannot be read."""
    if not path.endswith((".json", ".toml")):
        return old
    parse: Any = json.loads if path.endswith(".json") else tomlkit.parse
    try:
        before, mixed, after = parse(old.decode()), parse(old.decode()), parse(new.decode())
        if not (isinstance(before, dict) and isinstance(after, dict)):
            return old
        _take_over(mixed, after, "")
        if mixed in (after, before):
            return new if mixed == after else old
        if path.endswith(".toml"):
            return tomlkit.dumps(mixed).encode()
        indent = re.search(r"\n([ \t]+)", old.decode())
        return (json.dumps(mixed, indent=indent[1] if indent else None, ensure_ascii=False) + "\n").encode()
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError):
        return old


def _take_over(old: MutableMapping[str, Any], new: MutableMapping[str, Any], above: str) -> None:
    for key in dict.fromkeys([*old, *new]):
        name, before, after = above + key, old.get(key), new.get(key)
        if before == after or name in _SWITCHES_TESTS:
            continue
        if isinstance(after, dict) and isinstance(before, dict | None):
            inner = {} if before is None else before
            _take_over(inner, after, f"{name}.")
            if before is None and inner:
                old[key] = inner
        elif any(_OF_THE_CODE.fullmatch(name.rsplit(".", cut)[0]) for cut in range(name.count(".") + 1)):
            if after is None:
                del old[key]
            else:
                old[key] = after
