"""JavaScript projects: the package manager, the workspaces and the scripts."""

import glob
from collections.abc import Iterator
from pathlib import Path

from ccbridge.checks.proposals.candidates import CandidateCheck, Command
from ccbridge.checks.proposals.files import manifest, nearest, package_scripts, string, table, text_of

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_IN_EVERY_MEMBER = {
    "npm": "npm run {} --workspaces --if-present",
    "pnpm": "pnpm -r run {}",
    "yarn": "yarn workspaces foreach -At run {}",
    "bun": "bun run --filter '*' {}",
}
# The build comes first, because tests and types may need what it makes.
_SCRIPTS = "build test test:unit test:ci lint lint:check typecheck type-check types check format:check format"


def candidates(root: Path, folder: Path) -> Iterator[CandidateCheck]:
    scripts, inner = package_scripts(folder), [package_scripts(member) for member in members(folder)]
    if not scripts and not inner:
        return
    manager, lock = _manager(root, folder)
    for name in _SCRIPTS.split():
        if name in scripts and "no test specified" not in scripts[name]:  # what `npm init` writes
            # `bun test` is Bun's own runner, not the script.
            line = f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"
        elif manager == "yarn" and not _is_modern_yarn(lock):
            line = f"yarn workspaces run {name}" if inner and all(name in each for each in inner) else ""
        else:
            line = _IN_EVERY_MEMBER[manager].format(name) if any(name in each for each in inner) else ""
        if line:
            yield CandidateCheck(Command.of(folder, line), folder / "package.json")


def setup(root: Path, folder: Path) -> list[Command]:
    if not (package := nearest(root, folder, "package.json")):
        return []
    manager, lock = _manager(root, folder)
    if lock is None:
        return [Command.of(package.parent, f"{manager} install{' --no-package-lock' if manager == 'npm' else ''}")]
    frozen = "--immutable" if _is_modern_yarn(lock) else "--frozen-lockfile"
    return [Command.of(lock.parent, "npm ci" if manager == "npm" else f"{manager} install {frozen}")]


def members(folder: Path) -> list[Path]:
    declared = manifest(folder / "package.json").get("workspaces")
    if (folder / "pnpm-workspace.yaml").is_file():
        declared = manifest(folder / "pnpm-workspace.yaml")
    patterns = table(declared).get("packages", declared)
    return [
        (folder / path).parent
        for pattern in (patterns if isinstance(patterns, list) else [])
        # `**` would walk through every node_modules.
        for form in {string(pattern).replace("**", depth) for depth in ("*", "*/*")}
        for path in sorted(glob.glob(f"./{form}/package.json", root_dir=folder))
    ]


def _manager(root: Path, folder: Path) -> tuple[str, Path | None]:
    """The package manager, and its lock file."""
    declared = string(manifest(folder / "package.json").get("packageManager")).partition("@")[0]
    if declared in _IN_EVERY_MEMBER:
        return declared, nearest(root, folder, *(name for name, owner in _LOCKS.items() if owner == declared))
    lock = nearest(root, folder, *_LOCKS)
    if lock and lock.parent != folder and (folder / "package.json").is_file() and folder not in members(lock.parent):
        lock = None
    return _LOCKS[lock.name] if lock else "pnpm" if (folder / "pnpm-workspace.yaml").is_file() else "npm", lock


def _is_modern_yarn(lock: Path | None) -> bool:
    return lock is not None and (lock.with_name(".yarnrc.yml").is_file() or "\n__metadata:" in text_of(lock))
