"""The scripts that a command executes. Files that it only examines, as in `ruff check app.py`, are not among them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ccbridge.checks.proposals.files import PACKAGE_RUNNERS, package_scripts
from ccbridge.core.patterns import literal

RECIPES = {
    "make": ["Makefile", "GNUmakefile", "*.mk"],
    "just": ["justfile", ".justfile"],
    "task": ["Taskfile.yml", "Taskfile.yaml"],
    "rake": ["Rakefile"],
}
# What follows one of these is a program again.
LEADS_TO_PROGRAM = re.compile(
    r"(?:python[\d.]*|node|tsx|ts-node|bun|deno|ruby|perl|php|(?:ba|z|da)?sh|pwsh)(?:\.exe)?"
    r"|[;&|]+|-c|-f|--config|env|cross-env|run|exec|timeout|time|nice|xvfb-run|npx|source"
)
NOT_A_PROGRAM = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?")


def scripts_run_by(
    command: Sequence[str], root: Path, folder: str, followed: frozenset[str] = frozenset()
) -> list[str]:
    """Patterns for them. The command runs in `folder`, a path from the root."""
    words = re.findall(r"""[;&|]+|[^\s;&|()'"]+""", " ".join(command))
    patterns: list[str] = []
    is_program = True
    for previous, word in zip(["", *words], words, strict=False):
        name = PurePosixPath(word).name
        patterns += RECIPES.get(name, [])
        if previous == "-m":
            patterns += _module_files(word, root, folder)
            is_program = False
        elif word in ("--test", "--check"):
            is_program = False
        elif LEADS_TO_PROGRAM.fullmatch(name):
            is_program = True
        elif is_program and not NOT_A_PROGRAM.fullmatch(word):
            if not os.path.isabs(word) and os.path.isfile(root / folder / word):
                patterns.append(_pattern(folder, word))
            is_program = False
    if PACKAGE_RUNNERS.intersection(words):
        called = {stage + word for word in words for stage in ("pre", "", "post")} - followed
        for name, line in package_scripts(root / folder).items():
            if name in called:
                patterns += scripts_run_by([line], root, folder, followed | called)
    return patterns


def _module_files(module: str, root: Path, folder: str) -> list[str]:
    top, path = module.split(".")[0], module.replace(".", "/")
    if any(os.path.isdir(root / folder / place) for place in (top, f"src/{top}")):
        return [_pattern(folder, f"{path}.py"), _pattern(folder, f"{path}/__main__.py")]
    # `python -m pytest` would run a pytest.py of the writer's in place of the real one.
    return [_pattern(folder, f"{top}.py"), _pattern(folder, top)]


def _pattern(folder: str, path: str) -> str:
    return literal(Path(os.path.normpath(Path(folder, path))).as_posix())
