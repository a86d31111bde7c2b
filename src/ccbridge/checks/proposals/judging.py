"""What a command checks, and whether it may be proposed. In doubt it is left out."""

import re

from ccbridge.checks.proposals.unfolding import Unfolded


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\S)(?:{alternatives})(?!\S)")


_PYTHON_TOOLS = "pytest|coverage|ruff|flake8|pylint|black|isort|mypy|pyright|basedpyright|ty"
_PYTHON_PROGRAMS = _words(f"{_PYTHON_TOOLS}|uv|poetry|pdm")
_LANGUAGES = {
    "node": _words("npm|npx|pnpm|yarn|bunx?|node|jest|vitest|mocha|eslint|prettier|tsc"),
    "python": _words(rf"{_PYTHON_TOOLS}|uv|poetry|pdm|python[\d.]*"),
    "rust": _words("cargo"),
    "go": _words("go"),
    "java": _words(r"mvn|\./mvnw|\./gradlew"),
}
_KINDS = {
    "test": _words(
        r"pytest|unittest|jest|vitest|mocha|node --test|(?:cargo|go|bun|\S*manage\.py) test"
        r"|(?:mvn|\./mvnw|\./gradlew) (?:.* )?(?:test|verify|check)"
    ),
    "lint": _words("ruff check|flake8|pylint|eslint|oxlint|biome (?:check|lint|ci)|cargo clippy|go vet"),
    "types": _words("mypy|pyright|basedpyright|ty check|tsc|vue-tsc|svelte-check"),
    "format": _words("ruff format|black|cargo fmt|biome format|prettier (?:.* )?(?:--check|-c|--list-different|-l)"),
}
_NAMES = {"test": "tests?(?:[:_-](?:unit|ci))?", "lint": "lint", "types": "type-?check|types"}

_FORMATTER = _words(r"ruff format|black|isort|(?:cargo|go|deno|dprint) (?:\+\S+ )?fmt|rustfmt")
_ONLY_LOOKS = _words("--check|--check-only|--diff|check")
_REWRITES = _words(
    r"--(?:fix|fix-only|write|write-changes|apply|apply-unsafe|in-place|bless)(?:=true)?"
    r"|--(?:update|updateSnapshot|update-snapshots?|snapshot-update|test-update-snapshots|inline-snapshot=(?!dis)\S+)"
    r"|(?:prettier|gofmt|gofumpt|goimports|codespell|shfmt) (?:.* )?-w|(?:jest|vitest|ava|test) (?:.* )?-(?:u|update)"
    r"|cargo (?:fix|update|insta)|go (?:get|generate|fix|mod tidy(?! -diff))|pre-commit run|prek run|lint-staged"
)
_NEVER_ENDS = _words(r"--watch(?:All)?(?:=true)?|(?:cargo|vitest) watch|nodemon|ptw|(?:tsc|vitest|mocha) (?:.* )?-w")
# These ship something, need more than the project's own install, or run what cannot be seen from here.
_NOT_HERE = _words(
    r"(?:npm|pnpm|yarn|cargo|uv|poetry) publish|deploy|twine upload|git (?:push|commit)|sudo|docker|docker-compose"
    r"|playwright|cypress|tox|nox|hatch|golangci-lint|staticcheck|gotestsum"
    r"|cargo (?:nextest|\+\S+|.*--target(?:=\S+)?)"
)


def is_unfit(unfolded: Unfolded, ruff_fixes: bool) -> bool:
    return any(
        _REWRITES.search(line)
        or (_FORMATTER.search(line) and not _ONLY_LOOKS.search(line))
        or (ruff_fixes and "ruff check" in line and "--no-fix" not in line)
        or _NEVER_ENDS.search(line)
        or _NOT_HERE.search(line)
        for line in unfolded.lines
    )


def kinds(unfolded: Unfolded) -> set[str]:
    """By the tools that it runs, and by the names of the scripts that it calls."""
    found = _found(_KINDS, unfolded)
    for _, runner, name in unfolded.called:
        found.update(kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, name))
        if (runner, name) == ("npm", "build"):
            found.add("build")
    return found


def languages(unfolded: Unfolded) -> set[str]:
    return _found(_LANGUAGES, unfolded)


def python_programs(unfolded: Unfolded) -> set[str]:
    return {name for line in unfolded.lines for name in _PYTHON_PROGRAMS.findall(line)}


def _found(patterns: dict[str, re.Pattern[str]], unfolded: Unfolded) -> set[str]:
    return {name for name, pattern in patterns.items() if any(map(pattern.search, unfolded.lines))}
