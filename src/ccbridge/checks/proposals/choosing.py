"""One check of each kind for each language, from the most trusted source that has it, and the setup that they need."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from ccbridge.checks.proposals import ci, judging, node, python, recipes
from ccbridge.checks.proposals.candidates import CandidateCheck, Command
from ccbridge.checks.proposals.files import is_copied, manifest
from ccbridge.checks.proposals.unfolding import unfold

MOST_CHECKS = 6

_CHECKING = re.compile(r"\b(?:(?P<lint>lint|clippy)|(?P<format>format|fmt)|(?P<types>types|type-?check))\b")
_MANIFESTS = {
    "package.json": "node",
    **dict.fromkeys(python.MANIFESTS, "python"),
    "Cargo.toml": "rust",
    "go.mod": "go",
    **dict.fromkeys(("pom.xml", "gradlew"), "java"),
}
_CONVENTIONS = {
    "Cargo.toml": ["cargo test"],
    "go.mod": ["go test ./...", "go vet ./..."],
    "pom.xml": ["mvn test"],
    "gradlew": ["./gradlew test"],
}


@dataclass(frozen=True, kw_only=True)
class ProposedCheck(CandidateCheck):
    kinds: set[str]
    languages: set[str]
    tools: set[str]  # the Python programs that it runs


def choose_checks(root: Path) -> list[ProposedCheck]:
    folders = _project_folders(root)
    sources: list[Iterable[CandidateCheck]] = [
        ci.candidates(root),
        (each for folder in folders for each in node.candidates(root, folder)),
        (each for folder in dict.fromkeys([root, *folders]) for each in recipes.candidates(folder)),
        (each for folder in folders for each in (*python.candidates(root, folder), *_conventional(folder))),
    ]
    chosen: list[ProposedCheck] = []
    covered: set[tuple[Path, str, str]] = set()
    for source in sources:
        # A source that tests a language is taken as complete: a linter that it omits may never have passed.
        settled = {language for check in chosen if "test" in check.kinds for language in check.languages}
        for check in filter(None, (_examine(root, candidate) for candidate in source)):
            covers = set(product([check.command.folder], check.languages - settled, check.kinds))
            if covers - covered:
                chosen.append(check)
                covered |= covers
    kept = sorted(chosen, key=lambda check: not check.kinds & {"test", "build"})[:MOST_CHECKS]
    return [check for check in chosen if check in kept]


def left_out(root: Path, checks: list[ProposedCheck]) -> list[Command]:
    """What looks like a check of another kind than those chosen, so that the user does not take them for all."""
    chosen = {kind for check in checks for kind in check.kinds}
    found = [*ci.candidates(root), *node.candidates(root, root), *recipes.candidates(root)]
    named = ((each.command, _CHECKING.search(" ".join(each.command.argv))) for each in found)
    return [command for command, word in named if word and word.lastgroup not in chosen]


def setup_for(root: Path, checks: list[ProposedCheck]) -> list[Command]:
    commands = []
    for folder in dict.fromkeys(check.command.folder for check in checks) or [root]:
        here = [check for check in checks if check.command.folder == folder]
        languages = {language for check in here for language in check.languages} or _languages_in(folder)
        if "node" in languages:
            commands += node.setup(root, folder)
        programs = {name for check in here for name in check.tools}
        if "python" in languages and (programs or "python" in _languages_in(folder)):
            jobs = [check.earlier for check in here if "python" in check.languages]
            commands += python.setup(root, folder, jobs, sorted(programs))
    return [command for command in commands if command.written(root).isprintable()]


def _examine(root: Path, candidate: CandidateCheck) -> ProposedCheck | None:
    command, unfolded = candidate.command, unfold(candidate.command)
    kinds = judging.kinds(unfolded)
    if not kinds or not command.written(root).isprintable():
        return None
    if judging.is_unfit(unfolded, python.ruff_fixes(command.folder)):
        return None
    languages = judging.languages(unfolded) or _languages_in(command.folder) or {"other"}
    if "python" in languages:
        command = python.in_environment(root, command)
    programs = judging.python_programs(unfolded)
    return ProposedCheck(command, candidate.source, candidate.earlier, kinds=kinds, languages=languages, tools=programs)


def _project_folders(root: Path) -> list[Path]:
    """The root or, if it has no manifest, the folders in it that do, such as `backend` and `frontend`."""
    if _languages_in(root):
        return [root]
    found = [path for name in _MANIFESTS for path in root.glob(f"[!.]*/{name}") if not path.parent.is_symlink()]
    parts = {path.parent for path in found if path.parent.name not in ("docs", "examples") and is_copied(root, path)}
    return sorted(parts) or [root]


def _languages_in(folder: Path) -> set[str]:
    return {language for name, language in _MANIFESTS.items() if (folder / name).is_file()}


def _conventional(folder: Path) -> Iterator[CandidateCheck]:
    for name, lines in _CONVENTIONS.items():
        if (path := folder / name).is_file():
            whole = " --workspace" if name == "Cargo.toml" and "workspace" in manifest(path) else ""
            yield from (CandidateCheck(Command.of(folder, line + whole), path) for line in lines)
