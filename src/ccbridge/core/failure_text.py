"""Whether a test's output shows the failure that was foretold. In doubt it does not."""

import re
from collections.abc import Iterable

# What runners print when a test, or the code that it imports, never got to run.
_NOT_LOADED = re.compile(
    r"\b(?:Syntax|Indentation|Tab|Import|ModuleNotFound|Load|Parse|Compile)Error\b(?:: | \[|\))|No module named"
    r"|Cannot find (?:module|package)|ERR_MODULE_NOT_FOUND|Failed to (?:resolve import|load url)|Transform failed"
    r"|errors? during collection|ERROR collecting|Test suite failed to run|error TS\d+|error\[E\d+\]|error CS\d+"
    r"|could not compile|\[(?:build|setup) failed\]|COMPILATION ERROR|Compilation failed|:\d+: (?:fatal )?error: "
    r"|: line \d+: syntax error|command not found|^\S*sh: .*: not found",
    re.MULTILINE,
)
_EDGES = (r"(?<!\w)", r"(?!\w)")


def prints(output: str, foretold: str, sources: Iterable[str]) -> bool:
    """Apart from where a traceback merely repeats a line of the test's own `sources`."""
    wanted = _spaced(foretold)
    own = {line for source in sources for line in map(_spaced, source.splitlines()) if wanted in line}
    quoted = {line for line in own if line != wanted}
    docstrings = {line.strip("\"' ") for line in own if line.startswith(('"""', "'''"))}
    lines = map(_spaced, output.splitlines())
    kept = " ".join(line for line in lines if line not in docstrings and not any(each in line for each in quoted))
    # Whole words only: every `TypeError` holds `Error`.
    start, end = (
        edge if re.match(r"\w", letter) else "" for edge, letter in zip(_EDGES, (wanted[:1], wanted[-1:]), strict=True)
    )
    return bool(wanted) and re.search(start + re.escape(wanted) + end, _spaced(kept)) is not None


def loading_error(output: str) -> str | None:
    """The line that says that something did not parse, compile or import."""
    return next((line.strip() for line in output.splitlines() if _NOT_LOADED.search(line)), None)


def _spaced(text: str) -> str:
    return " ".join(text.split())
