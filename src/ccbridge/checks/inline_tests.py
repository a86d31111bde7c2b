"""Tests that live inside source files. Rust's test modules can be moved between versions; the others are only seen."""

import re
from pathlib import PurePosixPath

# A raw string may hold a line that looks like the module's end.
_RUST_MODULE = re.compile(
    rb'^#\[cfg\(test\)\]\s+(?:#\[[^\n]*\s+)*(?:pub\S* )?mod \w+ \{\r?\n(?>r(#+)".*?"\1|.)*?^\}\r?(?:\n|\Z)', re.M | re.S
)
_PYTHON = re.compile(
    rb"""^[ \t]*>>> .*(?:\n(?![ \t\r]*(?:$|"{3}|'{3})).*)*"""
    rb"""|^(?:@.*\n)*(?:(?:async )?def test_|class Test).*(?:\n+[ \t].*)*""",
    re.M,
)
_RUST = re.compile(
    rb"^[ \t]*//[/!] ?```.*\n(?:[ \t]*//[/!].*\n)*?[ \t]*//[/!] ?```"
    rb"|^([ \t]*)#\[[\w:]*test\b(?s:.*?)(?:^\1\}|\Z)",
    re.M,
)
_VITEST = re.compile(rb"import\.meta\.vitest.*", re.S)
_OTHERS = {
    ".py": _PYTHON,
    ".rs": _RUST,
    ".js": _VITEST,
    ".ts": _VITEST,
    ".ex": re.compile(rb"iex>.*(?:\n.*\S.*)*"),
    ".zig": re.compile(rb"^test .*?^\}", re.M | re.S),
}


def may_hold_tests(path: str) -> bool:
    return PurePosixPath(path).suffix in _OTHERS


def test_modules(path: str, content: bytes) -> list[bytes]:
    return [found[0] for found in _RUST_MODULE.finditer(content)] if path.endswith(".rs") else []


def other_tests(path: str, content: bytes) -> set[bytes]:
    """Such as doctests, which cannot be taken apart from the code around them."""
    pattern = _OTHERS.get(PurePosixPath(path).suffix)
    rest = _RUST_MODULE.sub(b"", content) if path.endswith(".rs") else content
    return {found[0].strip() for found in pattern.finditer(rest)} if pattern else set()


def with_modules(content: bytes, modules: list[bytes]) -> bytes:
    """Each takes the place of the file's own, so that a formatter has nothing new to say."""
    waiting = iter(modules)
    return b"\n".join([_RUST_MODULE.sub(lambda own: next(waiting, b""), content), *waiting])
