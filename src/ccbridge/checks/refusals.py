"""Commands that ccb will not run: those that cannot start, or that would test or change the wrong tree."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ccbridge.checks.environment import install_record, names_folder
from ccbridge.checks.proposals import propose
from ccbridge.checks.proposals.files import package_scripts
from ccbridge.core.errors import UsageError
from ccbridge.system.platform import find_program, join_command

# These never import from the Python on PATH: they are another language's, or build their own environment.
_OWN_ENVIRONMENT = re.compile(r"npx|node|deno|cargo|go|mvn|gradlew?|dotnet|uv|tox|nox|hatch|ruff")


def require_program(argv: Sequence[str], checkout: Path, worktree: Path, env: Mapping[str, str]) -> Path:
    name = next((word for word in argv if word != "env" and not re.match(r"\w+=", word)), argv[0])
    program = find_program(name, worktree, env)
    if program is None:
        raise UsageError(
            f"`{join_command(argv)}` cannot run: `{name}` was not found or is not executable. "
            f"Install it or correct the command.{setup_advice(checkout)}"
        )
    return Path(program)


def refuse_wrong_tree(argv: Sequence[str], checkout: Path, worktree: Path, env: Mapping[str, str]) -> None:
    """A check that reaches the user's checkout passes or fails whatever the writer did."""
    program = require_program(argv, checkout, worktree, env)
    cause = None
    if any(names_folder(checkout, word) for word in argv[1:]) or (
        program.is_relative_to(checkout) and not (program.parents[1] / "pyvenv.cfg").exists()
    ):
        cause = "it names your checkout by its absolute path. Make that path relative"
    elif _may_use_python(program, worktree) and (record := _installed_from(checkout, program, env)):
        cause = f"its Python has this project installed from your checkout ({record})"
    if cause:
        raise UsageError(
            f"`{join_command(argv)}` would test your checkout instead of the writer's work: {cause}."
            f"{setup_advice(checkout)}"
        )


def refuse_outside_install(argv: Sequence[str], checkout: Path, worktree: Path, env: Mapping[str, str]) -> None:
    """pip would point the user's own Python at a worktree that is about to be deleted."""
    program = require_program(argv, checkout, worktree, env)
    is_pip = program.stem.startswith("pip") or list(argv[1:3]) == ["-m", "pip"]
    if is_pip and "install" in argv and not program.is_relative_to(worktree) and "--target" not in argv:
        raise UsageError(f"`{join_command(argv)}` would install into your own Python.{setup_advice(checkout)}")


def _may_use_python(program: Path, worktree: Path) -> bool:
    if program.stem in ("npm", "pnpm", "yarn", "bun"):
        return any(re.search(r"\b(?:python|pytest)", line) for line in package_scripts(worktree).values())
    return not _OWN_ENVIRONMENT.fullmatch(program.stem)


def setup_advice(checkout: Path) -> str:
    steps = " ".join(join_command(["--setup", step]) for step in propose(checkout).setup)
    advice = f" Checks run in a fresh copy without ignored files; build those with: {steps}"
    return advice if steps else ""


def _installed_from(checkout: Path, program: Path, env: Mapping[str, str]) -> Path | None:
    python = program if program.stem.startswith("python") else _interpreter_of(program, env)
    if python is None:
        return None
    prefixes = [python.parents[1]]
    if not (prefixes[0] / "pyvenv.cfg").exists():
        prefixes += [Path.home() / ".local", python.parents[1] / "local"]
        if python.parent.name == "shims":  # pyenv picks one of its versions at run time
            prefixes += python.parents[1].glob("versions/*")
    return install_record(checkout, prefixes)


def _interpreter_of(program: Path, env: Mapping[str, str]) -> Path | None:
    """The Python that a tool such as `pytest` belongs to or, for `make` and scripts, the one on PATH."""
    with program.open("rb") as file:
        named = re.match(rb"#!\s*(/\S*/python[\d.]*)", file.readline(500))
    beside = find_program("python", program.parent, {"PATH": "."}) if program.parent.parent.name != "usr" else None
    found = os.fsdecode(named[1]) if named else beside or find_program("python3", program.parent, env)
    return Path(os.path.normpath(found)) if found else None
