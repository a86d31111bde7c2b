"""What a project seems to use. These are only ever suggested: ccb runs nothing that the user did not name."""

import json
import re
import tomllib
from pathlib import Path

from ccbridge.system import VENV_BIN

_NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
}
_CHECKS = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "pom.xml": "mvn test",
    "gradlew": "./gradlew test",
}
_PYTHON_MARKERS = ("pyproject.toml", "setup.py", "pytest.ini", "tox.ini", "requirements.txt", "conftest.py")


def package_scripts(root: Path) -> dict[str, str]:
    try:
        return {name: str(line) for name, line in json.loads((root / "package.json").read_bytes())["scripts"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def suggest_setup(root: Path) -> list[str]:
    steps = [command for lock, command in _NODE_INSTALLS.items() if (root / lock).exists()][:1]
    if (root / "uv.lock").exists():
        return [*steps, "uv sync"]
    if (root / "pyproject.toml").exists() or (root / "setup.py").exists():
        return [*steps, "python3 -m venv .venv", f".venv/{VENV_BIN}/pip install -e .{_test_extra(root)} pytest"]
    return steps


def suggest_checks(root: Path) -> list[str]:
    runner = next((command.split()[0] for lock, command in _NODE_INSTALLS.items() if (root / lock).exists()), "npm")
    scripts = package_scripts(root)
    checks = [f"{runner} test"] if "test" in scripts else []
    checks += [f"{runner} run {name}" for name in ("lint", "typecheck", "build") if name in scripts]
    if any((root / name).exists() for name in _PYTHON_MARKERS) or any(root.glob("test*/test_*.py")):
        checks.append("pytest")
    checks += [command for marker, command in _CHECKS.items() if (root / marker).exists()]
    makefile = root / "Makefile"
    if not checks and makefile.is_file() and re.search(rb"^test:", makefile.read_bytes(), re.MULTILINE):
        checks.append("make test")
    return checks


def as_flags(flag: str, commands: list[str]) -> str:
    return " ".join(f'{flag} "{command}"' for command in commands)


def _test_extra(root: Path) -> str:
    try:
        extras = tomllib.loads((root / "pyproject.toml").read_text("utf-8-sig"))["project"]["optional-dependencies"]
    except (OSError, ValueError, KeyError):
        return ""
    return next((f"[{name}]" for name in ("test", "tests", "dev") if name in extras), "")
