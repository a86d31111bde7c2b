"""Commands that ccb will not run: those that cannot start, or that would test or change the wrong tree."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ccbridge.checks.environment import install_record
from ccbridge.checks.proposals import propose
from ccbridge.checks.proposals.files import package_scripts
from ccbridge.core.errors import UsageError
from ccbridge.system.programs import find_program, path_python, python_prefixes
from ccbridge.system.spelling import folded, join_command, names_folder

# These never import from the Python on PATH: they are another language's, or build their own environment.
_OWN_ENVIRONMENT = re.compile(r"npx|node|deno|cargo|go|mvn|gradlew?|dotnet|uv|tox|nox|hatch|ruff")


def require_program(argv: Sequence[str], checkout: Path, worktree: Path, env: Mapping[str, str]) -> Path:
    folder, words = (argv[2], argv[3:]) if list(argv[:2]) == ["env", "-C"] and argv[3:] else ("", argv)
    name = next((word for word in words if word != "env" and not re.match(r"\w+=", word)), argv[0])
    program = find_program(name, worktree / folder, env)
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
    is_pip = _name(program).startswith("pip") or list(argv[1:3]) == ["-m", "pip"]
    if is_pip and "install" in argv and not program.is_relative_to(worktree) and "--target" not in argv:
        raise UsageError(f"`{join_command(argv)}` would install into your own Python.{setup_advice(checkout)}")


def _may_use_python(program: Path, worktree: Path) -> bool:
    if _name(program) in ("npm", "pnpm", "yarn", "bun"):
        return any(re.search(r"\b(?:python|pytest)", line) for line in package_scripts(worktree).values())
    return not _OWN_ENVIRONMENT.fullmatch(_name(program))


def setup_advice(checkout: Path) -> str:
    steps = " ".join(join_command(["--setup", step]) for step in propose(checkout).setup)
    advice = f" Checks run in a fresh copy without ignored files; build those with: {steps}"
    return advice if steps else ""


def _installed_from(checkout: Path, program: Path, env: Mapping[str, str]) -> Path | None:
    python = program if re.match(r"python|pyw?$", _name(program)) else _interpreter_of(program, env)
    return python and install_record(checkout, python_prefixes(python, env))


def _interpreter_of(program: Path, env: Mapping[str, str]) -> Path | None:
    """The Python that a tool such as `pytest` belongs to or, for `make` and scripts, the one on PATH."""
    with suppress(OSError), program.open("rb") as file:  # a Store app's alias cannot be opened
        if named := re.match(rb"#!\s*(/\S*/python[\d.]*)", file.readline(500)):
            return Path(os.path.normpath(os.fsdecode(named[1])))
    near = [] if program.parent.parent.name == "usr" else ["./python"]
    near += ["../python"] if program.parent.name.lower() == "scripts" else []  # Windows, outside a venv
    found = next(filter(None, (find_program(name, program.parent, env) for name in [*near, path_python(), "py"])), None)
    return Path(os.path.normpath(found)) if found else None


def _name(program: Path) -> str:
    return folded(program.stem)
