"""The files that define what "done" means. A writer that could edit them could pass any check."""

import re
from collections.abc import Callable, Iterable, Sequence

from ccbridge.core.patterns import Patterns
from ccbridge.repo.changes import FileDiff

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
DEPENDENCIES = _DEPENDENCIES.split()
PROTECTED = " ".join([_INSTRUCTIONS, _GIT_AND_CI, _DEPENDENCIES, _TEST_RUNNERS]).split()

_MANIFEST_OF_LOCK = {
    lock: manifest
    for manifest, locks in {
        "package.json": "package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb",
        "pyproject.toml": "uv.lock poetry.lock pdm.lock pylock.toml",
        "deno.json": "deno.lock",
        "Pipfile": "Pipfile.lock",
        "Cargo.toml": "Cargo.lock",
        "go.mod": "go.sum",
        "Gemfile": "Gemfile.lock",
        "composer.json": "composer.lock",
        "mix.exs": "mix.lock",
    }.items()
    for lock in locks.split()
}
_TICK = re.compile(rb"(?m)^([ \t>]*(?:[-*+]|\d+[.)])[ \t]+)\[[xX]\]")

_TEST_FILE = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|__snapshots__)/|(?:^|/)(?:test_[^/]*|tests?\.\w+)$"
    r"|[._-](?:test|spec)\.\w+$|[a-z]Tests?\.\w+$"
)
_IMPORT = re.compile(r"\s*(?:import |from \S+ import |use |(?:const|let|var) .*= require\(|$)")
_DISABLING = re.compile(
    r"skip|xfail|expectedFailure|\bx(?:it|test|describe)\(|\.(?:only|todo)\b|@Disabled|@Ignore|#\[ignore"
    r"|\breturn\s*(?:None|true|True)?\s*;?\s*$|\bexit\(|__test__|^\s*(?:if (?:False|0)\b|if \(false\)|/\*(?!.*\*/))"
)
_NAME = re.compile(r"[\w./@-]+")
_DEFINED = re.compile(r"\s*def (test\w*)")


class Protection:
    def __init__(
        self, patterns: Iterable[str], allowed: Iterable[str], files: Callable[[], Sequence[str]] = list
    ) -> None:
        self._protected, self._allowed = Patterns(patterns), Patterns(allowed)
        self._files = files

    def __contains__(self, path: str) -> bool:
        return path in self._protected and path not in self._allowed and not self._locks_allowed_manifest(path)

    def _locks_allowed_manifest(self, path: str) -> bool:
        """A workspace has one lock file, above the manifests of all its packages."""
        folder, slash, name = path.rpartition("/")
        if (manifest := _MANIFEST_OF_LOCK.get(name)) is None:
            return False
        below = [file for file in self._files() if file.startswith(folder + slash) and file.endswith(f"/{manifest}")]
        return any(each in self._allowed for each in [folder + slash + manifest, *below])


def is_lock(path: str) -> bool:
    return path.rpartition("/")[2] in _MANIFEST_OF_LOCK


def only_ticks(before: bytes, after: bytes) -> bool:
    """Whether two versions of a plan differ in nothing but which boxes are ticked."""
    return _TICK.sub(rb"\1[ ]", before).rstrip() == _TICK.sub(rb"\1[ ]", after).rstrip()


def is_existing_test(diff: FileDiff) -> bool:
    return diff.change.status != "added" and _TEST_FILE.search(diff.change.old_path) is not None


def may_weaken(diff: FileDiff, before: str) -> bool:
    """Anything but plainly adding to a test file: lines lost, tests switched off, shadowed or moved away."""
    added = diff.lines("+")
    return (
        diff.change.status != "modified"
        or diff.is_binary
        or any(not _is_still_imported(line, added) for line in diff.lines("-"))
        or any(_DISABLING.search(line) for line in added)
        or any(f"def {name[1]}(" in before for line in added if (name := _DEFINED.match(line)))
    )


def _is_still_imported(line: str, added: Sequence[str]) -> bool:
    """An import that only gained names. One that now names another module may test something else."""
    names = set(_NAME.findall(line))
    return bool(_IMPORT.match(line)) and (not names or any(names <= set(_NAME.findall(new)) for new in added))
