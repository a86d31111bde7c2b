"""Python projects: their tools, and an environment in the copy's own `.venv`."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ccbridge.checks.proposals.candidates import CandidateCheck, Command
from ccbridge.checks.proposals.files import manifest, nearest, table, text_of
from ccbridge.system.platform import VENV_BIN
from ccbridge.system.programs import path_python

MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt")

_SYNC = {"uv": "uv sync", "poetry": "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", "pdm": "pdm install"}
_FOR_CHECKS = ("dev", "test", "tests", "testing", "lint", "typing")
_SELECTION = re.compile(r"(?<!\S)(?:--all-(?:extras|groups|packages)|(?:--(?:group|extras?|with)[ =]|-[GE] ?)[\w,:-]+)")
_PIP_SWITCHES = ("-U", "-q", "--upgrade", "--quiet", "--user", "--system")  # any other option may take a value
_PIP_INSTALL = re.compile(r"\bpip3? install (.*)")


def candidates(root: Path, folder: Path) -> Iterator[CandidateCheck]:
    tools = table(manifest(folder / "pyproject.toml"), "tool")
    tests = [path for place in ("", "test*/", "test*/*/", "*/tests/") for path in folder.glob(f"{place}test_*.py")]
    markers = [folder / name for name in (*MANIFESTS, "pytest.ini") if (folder / name).is_file()]
    if not (markers or tests):
        return
    source, manager = [*markers, *tests][0], _manager(root, folder)
    inner = [path for place in ("*", "*/*") for path in folder.glob(f"{place}/pyproject.toml") if _is_workspace(folder)]
    declared = "".join(map(text_of, [*markers, *inner]))
    lines = []
    if (folder / "manage.py").is_file() and "pytest" not in declared:
        lines.append("python manage.py test")
    elif "pytest" in declared or (folder / "pytest.ini").is_file() or (tests and not manager):
        lines.append("pytest")
    elif tests:
        lines.append(f"python -m unittest discover -s {shlex.quote(tests[0].relative_to(folder).parent.as_posix())}")
    if "ruff" in tools and (not manager or re.search(r"""["']ruff\b|^ruff *=""", declared, re.MULTILINE)):
        lines.append("ruff check --no-fix" if ruff_fixes(folder) else "ruff check")
    if "files" in table(tools, "mypy"):  # without it, what to check is a guess
        lines.append("mypy")
    for line in lines:
        yield CandidateCheck(Command.of(folder, f"{manager} run {line}" if manager else line), source)


def ruff_fixes(folder: Path) -> bool:
    own = [manifest(folder / name) for name in ("ruff.toml", ".ruff.toml")]
    return any(each.get("fix") for each in [*own, table(manifest(folder / "pyproject.toml"), "tool", "ruff")])


def in_environment(root: Path, command: Command) -> Command:
    """Only the root's `.venv` is on a check's PATH."""
    manager = _manager(root, command.folder) if command.folder != root else None
    if manager is None or manager in command.argv:
        return command
    return Command(command.folder, (manager, "run", *(["env"] if "=" in command.argv[0] else []), *command.argv))


def setup(root: Path, folder: Path, jobs: Sequence[Sequence[Command]], programs: Sequence[str]) -> list[Command]:
    """One install of what each check's CI job asks for or, failing that, what the manifests keep for development."""
    folder = found.parent if (found := nearest(root, folder, *MANIFESTS)) else root
    scripts = [[shlex.join(each.argv) for each in job if each.folder in (root, folder)] for job in jobs or [()]]
    wanted: list[str] = []
    if manager := _manager(root, folder) or next((name for name in _SYNC if name in programs and found), None):
        for lines in scripts:
            syncs = " ".join(line for line in lines if re.search(rf"\b{manager} (?:sync|install)\b", line))
            wanted += _SELECTION.findall(syncs) if syncs else _development_options(folder, manager)
        return [Command.of(folder, " ".join([_SYNC[manager], *dict.fromkeys(wanted)]))]
    for lines in scripts:
        wanted += (named := [each for line in lines for each in _requirements(folder, line)])
        if not any(each.startswith(("-e", "-r")) for each in named):
            wanted += [*_declared_requirements(folder), *(name for name in programs if name not in _SYNC)]
    python = Path(os.path.relpath(root / ".venv" / VENV_BIN / "python", folder)).as_posix()
    installs = [" ".join(dict.fromkeys(wanted))] if wanted else []
    if any(each.startswith("--group") for each in wanted):
        installs.insert(0, "--upgrade pip")  # it reads groups since 25.1
    venv = Command.of(root, f"{path_python()} -m venv .venv")
    return [venv, *(Command.of(folder, f"{python} -m pip install {each}") for each in installs)]


def _manager(root: Path, folder: Path) -> str | None:
    if lock := nearest(root, folder, *(f"{name}.lock" for name in _SYNC)):
        return lock.stem
    tools = table(manifest(folder / "pyproject.toml"), "tool")
    return next((name for name in ("uv", "poetry") if name in tools), None)


def _for_checks(folder: Path, *keys: str) -> list[str]:
    return [name for name in table(manifest(folder / "pyproject.toml"), *keys) if name in _FOR_CHECKS]


def _development_options(folder: Path, manager: str) -> list[str]:
    """Each manager installs the group `dev` unasked, and only uv leaves out the other groups."""
    option = {"uv": "--extra", "poetry": "--extras", "pdm": "--group"}[manager]
    groups = _for_checks(folder, "dependency-groups") if manager == "uv" else []
    extras = [f"{option} {name}" for name in _for_checks(folder, "project", "optional-dependencies")]
    packages = ["--all-packages"] if manager == "uv" and _is_workspace(folder) else []
    return packages + extras + [f"--group {name}" for name in groups if name != "dev"]


def _is_workspace(folder: Path) -> bool:
    return "workspace" in table(manifest(folder / "pyproject.toml"), "tool", "uv")


def _declared_requirements(folder: Path) -> list[str]:
    names = [form.format(name) for name in _FOR_CHECKS for form in ("requirements-{}.txt", "requirements/{}.txt")]
    wanted = [f"-r {name}" for name in ("requirements.txt", *names) if (folder / name).is_file()]
    is_package = (folder / "setup.py").is_file() or {"project", "build-system"} & {*manifest(folder / "pyproject.toml")}
    if is_package and not re.search(r"^-e \.", text_of(folder / "requirements.txt"), re.MULTILINE):
        extras = ",".join(_for_checks(folder, "project", "optional-dependencies"))
        wanted.append(f"-e '.[{extras}]'" if extras else "-e .")
    return wanted + [f"--group {name}" for name in _for_checks(folder, "dependency-groups")]


def _requirements(folder: Path, line: str) -> Iterator[str]:
    """What a `pip install` names, without the options that say where or how to install it."""
    install = _PIP_INSTALL.search(" ".join(word.replace(" ", "") for word in shlex.split(line)))
    words = install[1].split() if install else []
    for previous, word in zip(["", *words], words, strict=False):
        if previous in ("-r", "--requirement", "-c") and os.path.isfile(folder / word):
            yield f"{'-c' if previous == '-c' else '-r'} {shlex.quote(word)}"
        elif previous == "--group":
            yield f"--group {shlex.quote(word)}"
        elif re.fullmatch(r"\.(?:\[.*\])?", word):
            yield f"-e {shlex.quote(word)}"
        elif (previous in _PIP_SWITCHES or not previous.startswith("-")) and _is_package(word):
            yield shlex.quote(word)


def _is_package(word: str) -> bool:
    found = re.fullmatch(r"([A-Za-z][\w.-]*)(?:[<>=~!\[][^/]*)?", word)
    return found is not None and found[1] not in ("pip", "wheel", *_SYNC)
