"""The files that define what "done" means. A writer that could edit them could pass any check."""

import re
from collections.abc import Callable, Iterable, Sequence

from ccbridge.core.patterns import Patterns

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

_TEST_NAME = re.compile(r"(?:^|/)(?:test_[^/]*|tests?\.\w+)$|[._-](?:test|spec|cy)\.\w+$|[a-z]Tests?\.\w+$")
_TEST_SUPPORT = re.compile(
    r"(?:^|/)(?:tests?|specs?|e2e|test[_-]?data|__(?:tests?|snapshots|mocks|fixtures)__)/|\.(?:snap|ambr|golden|bats)$"
)
# Code may have such a name too, so these count only as data.
_EXPECTED = re.compile(r"(?<![a-z])(?:fixtures?|goldens?|snapshots?|expected)(?![a-z])")
_DATA = re.compile(r"\.(?:jsonl?|ya?ml|txt|csv|tsv|xml|html|out|std(?:out|err)|png|svg|bin|expected)$")
_PRODUCT = re.compile(r"(?:^|/)(?:src|lib|app|pkg|cmd|internal)/")
_RUNNER_SETTINGS = Patterns(_TEST_RUNNERS.split())
# These configure the build too, so a writer may change them.
_OTHER_SETTINGS = re.compile(r"(?:^|/)(?:[^/]+\.config\.\w+|\.\w+rc(?:\.\w+)?|\.(?!git)\w+ignore|nextest\.toml)$")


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


def is_test(path: str) -> bool:
    """A test, or what only tests use."""
    return has_test_name(path) or bool(_TEST_SUPPORT.search(path) or (_EXPECTED.search(path) and _DATA.search(path)))


def has_test_name(path: str) -> bool:
    return _TEST_NAME.search(path) is not None


def is_runner_settings(path: str) -> bool:
    return path in _RUNNER_SETTINGS or (_OTHER_SETTINGS.search(path) is not None and not is_product(path))


def is_product(path: str) -> bool:
    return _PRODUCT.search(path) is not None
