"""The targets of a Makefile and the recipes of a justfile."""

import re
from collections.abc import Iterator
from pathlib import Path

from ccbridge.checks.proposals.candidates import CandidateCheck, Command
from ccbridge.checks.proposals.files import text_of

RUNNERS = {"make": ("GNUmakefile", "Makefile", "makefile"), "just": ("justfile", "Justfile", ".justfile")}

_ASSIGNMENT = re.compile(r"^(?:export +)?([\w.-]+) *[?:+]*= *(.*)", re.MULTILINE)
_VARIABLE = re.compile(r"\$[({]([\w.-]+)[)}]|\{\{ *([\w-]+) *\}\}")
_RULE = re.compile(r"^@?(\w[^:\n]*)::?(?!=)(.*)((?:\n(?:[ \t#].*|if.*|else.*|endif.*)?$)*)", re.MULTILINE)
_CHECKS = ("lint", "format-check", "fmt-check", "typecheck", "type-check", "mypy")


def candidates(folder: Path) -> Iterator[CandidateCheck]:
    for runner in RUNNERS:
        defined = recipes(folder, runner)
        tests = [name for name in ("test", "tests", "check") if name in defined][:1]
        for name in [*tests, *(name for name in _CHECKS if name in defined)]:
            yield CandidateCheck(Command(folder, (runner, name)), _file(folder, runner))


def recipes(folder: Path, runner: str) -> dict[str, str]:
    text = text_of(_file(folder, runner))
    for included in re.findall(r"^(?:-?include|import) +['\"]?([\w./-]+)", text, re.MULTILINE):
        text += "\n" + text_of(folder / included)
    return parse_recipes(text, runner)


def parse_recipes(text: str, runner: str) -> dict[str, str]:
    """Each one as a script that first calls those it depends on. The first is the default."""
    text = text.replace("\\\n", " ")
    values = {"MAKE": "make"} | dict(_ASSIGNMENT.findall(text))
    found: dict[str, str] = {}
    for names, needs, body in _RULE.findall(_ASSIGNMENT.sub("", text)):
        script = f"{runner} {re.sub('[()]', ' ', needs)}{body}" if needs.split("#")[0].strip() else body
        for _ in range(2):  # a value often names another variable
            script = _VARIABLE.sub(lambda use: values.get(use[1] or use[2], ""), script)
        for name in names.split()[: 1 if runner == "just" else None]:
            found[name] = f"{found.get(name, '')}\n{script}"
    return found


def _file(folder: Path, runner: str) -> Path:
    paths = [folder / name for name in RUNNERS[runner]]
    return next(filter(Path.is_file, paths), paths[0])
