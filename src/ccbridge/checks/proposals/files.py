"""Reading a project's files for hints. A file that is missing, odd or broken gives none, and is never an error."""

import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ccbridge.config import read_text
from ccbridge.core.errors import UsageError
from ccbridge.repo.git import Repo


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
    parsers: dict[str, Callable[[str], Any]] = {".json": json.loads, ".toml": tomllib.loads}
    try:
        return table(parsers.get(path.suffix, _parse_yaml)(text_of(path)))
    except (ValueError, RecursionError):
        return {}


def package_scripts(folder: Path) -> dict[str, str]:
    return {name: string(line) for name, line in table(manifest(folder / "package.json"), "scripts").items()}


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


def _parse_yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # every value stays a string, so the key `on` is not True
    except yaml.YAMLError as error:
        raise ValueError from error
