"""The files that define what "done" means. A writer that could edit them could pass any check."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from ccbridge.core.patterns import Patterns, literal
from ccbridge.repo.changes import FileDiff
from ccbridge.repo.suggestions import package_scripts

_INSTRUCTIONS = "AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md .claude .codex .agents .mcp.json ccb.toml"
_GIT_AND_CI = """
    .gitattributes .gitmodules .husky .githooks .pre-commit-config.yaml /.github/workflows /.github/actions
    .gitlab-ci.yml /.circleci /.buildkite /.ci Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml .travis.yml
"""
_DEPENDENCIES = """
    package.json package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml pnpm-workspace.yaml bun.lock
    bun.lockb deno.json deno.jsonc deno.lock .npmrc .yarnrc .yarnrc.yml pyproject.toml /setup.py setup.cfg
    requirements*.txt constraints*.txt **/requirements/*.txt Pipfile Pipfile.lock poetry.lock pdm.lock uv.lock
    uv.toml pylock*.toml environment.yml Cargo.toml Cargo.lock .cargo go.mod go.sum go.work Gemfile Gemfile.lock
    *.gemspec composer.json composer.lock pom.xml build.gradle* settings.gradle* gradlew mvnw *.csproj mix.exs
    mix.lock Package.swift pubspec.yaml
"""
_TEST_RUNNERS = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py sitecustomize.py .coveragerc
    mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8 pyrightconfig.json jest.config.* jest.setup.* vitest.config.*
    vitest.setup.* vitest.workspace.* playwright.config.* cypress.config.* karma.conf.* .mocharc* .nycrc*
    ava.config.* eslint.config.* .eslintrc* .eslintignore biome.json tsconfig*.json .rspec phpunit.xml* .golangci.*
"""
DEFAULTS = " ".join([_INSTRUCTIONS, _GIT_AND_CI, _DEPENDENCIES, _TEST_RUNNERS]).split()

_RECIPES = {
    "make": ["Makefile", "GNUmakefile", "*.mk"],
    "just": ["justfile", ".justfile"],
    "task": ["Taskfile.yml", "Taskfile.yaml"],
    "rake": ["Rakefile"],
}
_INTERPRETER = re.compile(r"(?:python[\d.]*|node|tsx|ts-node|bun|deno|ruby|perl|php|(?:ba|z|da)?sh|pwsh)(?:\.exe)?")
_PACKAGE_RUNNERS = ("npm", "pnpm", "yarn", "bun")

_TEST_FILE = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|__snapshots__)/|(?:^|/)(?:test_[^/]*|tests?\.\w+)$"
    r"|[._-](?:test|spec)\.\w+$|[a-z]Tests?\.\w+$"
)
_IMPORT = re.compile(r"\s*(?:import |from \S+ import |use |(?:const|let|var) .*= require\(|$)")
_DISABLING = re.compile(
    r"skip|xfail|expectedFailure|\bx(?:it|test|describe)\(|\.(?:only|todo)\b|@Disabled|@Ignore|#\[ignore"
    r"|\breturn\s*(?:None|true|True)?\s*;?\s*$|\bexit\(|__test__|^\s*(?:if (?:False|0)\b|if \(false\)|/\*(?!.*\*/))"
)
_DEFINED = re.compile(r"\s*def (test\w*)")


def protected_patterns(root: Path, commands: Iterable[Sequence[str]], named: Iterable[str]) -> list[str]:
    """The defaults, the paths in `named`, and whatever the check and setup commands run."""
    patterns = [*DEFAULTS, *map(literal, named)]
    for command in commands:
        patterns += _run_by(command, root)
    return list(dict.fromkeys(patterns))


class Protection:
    def __init__(self, patterns: Iterable[str], allowed: Iterable[str]) -> None:
        self._protected, self._allowed = Patterns(patterns), Patterns(allowed)

    def __contains__(self, path: str) -> bool:
        return path in self._protected and path not in self._allowed


def is_existing_test(diff: FileDiff) -> bool:
    return diff.change.status != "added" and _TEST_FILE.search(diff.change.old_path) is not None


def may_weaken(diff: FileDiff, before: str) -> bool:
    """Anything but plainly adding to a test file: lines lost, tests switched off, shadowed or moved away."""
    added = diff.lines("+")
    return (
        diff.change.status != "modified"
        or diff.is_binary
        or any(not _IMPORT.match(line) for line in diff.lines("-"))
        or any(_DISABLING.search(line) for line in added)
        or any(f"def {name[1]}(" in before for line in added if (name := _DEFINED.match(line)))
    )


def _run_by(command: Sequence[str], root: Path) -> list[str]:
    """Scripts that a command executes. Files that it only examines, as in `ruff check app.py`, stay open."""
    words = [word for argument in command for word in argument.split()]
    patterns: list[str] = []
    is_program = True
    for position, word in enumerate(words):
        name = PurePosixPath(word).name
        patterns += _RECIPES.get(name, [])
        if word == "-m" and position + 1 < len(words):
            # `python -m pytest` would run a pytest.py in the root in place of the real one.
            module = words[position + 1].split(".")[0]
            if not (root / module).is_dir() and not (root / "src" / module).is_dir():
                patterns += [literal(f"{module}.py"), literal(module)]
            is_program = False
        elif word in ("--test", "--check"):
            is_program = False
        elif word in ("&&", "||", ";", "-c", "env", "run", "-f", "--config") or _INTERPRETER.fullmatch(name):
            is_program = True
        elif is_program and not word.startswith("-") and "=" not in word:
            if not PurePosixPath(word).is_absolute() and (root / word).is_file():
                patterns.append(literal(PurePosixPath(word).as_posix()))
            is_program = False
    if words and words[0] in _PACKAGE_RUNNERS:
        for script in _package_scripts(root, words[1:]):
            patterns += _run_by(["env", script], root)
    return patterns


def _package_scripts(root: Path, names: Sequence[str]) -> list[str]:
    scripts = package_scripts(root)
    return [scripts[stage + name] for name in names for stage in ("pre", "", "post") if stage + name in scripts]
