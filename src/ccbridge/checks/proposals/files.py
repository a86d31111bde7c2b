"""Reading a project's files for hints. A file that is missing, odd or broken gives none, and is never an error."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ccbridge.config import read_text
from ccbridge.core.errors import UsageError
from ccbridge.repo.git import Repo

PACKAGE_RUNNERS = {"npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p"}
SCRIPT_RUNNERS = PACKAGE_RUNNERS | {"turbo", "lerna", "nx"}  # the others run the scripts of a workspace's members


def text_of(path: Path) -> str:
    try:
        return read_text(path)
    except UsageError:
        return ""


def table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = table(value).get(key)
    return value if isinstance(value, dict) else {}


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def manifest(path: Path) -> dict[str, Any]:
    return _parse(text_of(path), path.suffix)


def package_scripts(folder: Path) -> dict[str, str]:
    return parse_package_scripts(text_of(folder / "package.json"))


def parse_package_scripts(text: str) -> dict[str, str]:
    return {name: string(line) for name, line in table(_parse(text, ".json"), "scripts").items()}


def without_comments(script: str) -> str:
    """Of a shell script. A line that is continued becomes one."""
    return re.sub(r"(?:^|\s)#.*", "", script.replace("\\\n", " "))


def quoted_strings(line: str) -> list[str]:
    return [found[1] for found in re.findall(r"""(["'`])(.*?)\1""", line)]


def is_copied(root: Path, path: Path) -> bool:
    """Whether a fresh copy has the file. Libraries often ignore their lock file."""
    if not (path.is_file() and (root / ".git").exists()):
        return path.is_file()
    repo, name = Repo(root), path.relative_to(root).as_posix()
    return repo.tracks(name) or not repo.line("ls-files", "--others", "--ignored", "--exclude-standard", "--", name)


def nearest(root: Path, folder: Path, *names: str) -> Path | None:
    """The first of these files in the folder or above it."""
    places = [place for place in (folder, *folder.parents) if place.is_relative_to(root)]
    return next((place / name for place in places for name in names if is_copied(root, place / name)), None)


def _parse(text: str, suffix: str) -> dict[str, Any]:
    parsers: dict[str, Callable[[str], Any]] = {".json": json.loads, ".toml": tomllib.loads}
    try:
        return table(parsers.get(suffix, _parse_yaml)(text))
    except (ValueError, RecursionError):
        return {}


def _parse_yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # every value stays a string, so the key `on` is not True
    except yaml.YAMLError as error:
        raise ValueError from error
