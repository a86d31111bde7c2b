"""Read and freeze what the user hands to a run. Whatever cannot be included is an error, never a gap."""

import difflib
import io
import json
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt, ValidationError

from ccbridge.config import SettingsTable, explain, read_text
from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import literal
from ccbridge.core.secrets import Credentials
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import leads_out
from ccbridge.runs.state import Document

MAX_TASK_CHARACTERS = 200_000
MAX_REFERENCE_CHARACTERS = 400_000
STDIN = "-"

_LOOKS_LIKE_A_FILE = re.compile(r"\S+\.(?:md|markdown|json|txt)", re.IGNORECASE)
_PIPE = re.compile(r"/dev/stdin|/(?:dev|proc/self)/fd/\d+")  # what a shell's `<(command)` expands to
_SAME_KEY = 0.82  # `chekcs` is `checks`, and `checklist` is not


class TaskFile(SettingsTable):
    task: str
    references: list[str] = []
    checks: list[list[str] | str] = []
    setup: list[list[str] | str] = []
    maxRounds: PositiveInt | None = None
    timeoutMs: PositiveFloat | None = None
    totalTimeoutMs: PositiveFloat | None = None


@dataclass
class Task:
    text: str
    file: Path | None = None
    references: list[Path] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)


def names_a_file(argument: str) -> bool:
    return os.path.isfile(argument) or any(form.fullmatch(argument) for form in (_LOOKS_LIKE_A_FILE, _PIPE))


def read_stdin(what: str, limit: int) -> str:
    if sys.stdin is not None and sys.stdin.closed:
        raise UsageError(f"Only one argument can be `-`: stdin is already read. Give the {what} as text or a file.")
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError(f"`-` reads the {what} from stdin, but nothing is piped in. Pipe it in, or name a file.")
    try:
        with io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig") as stream:
            text = stream.read(limit + 1)
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise UsageError(f"Cannot read the {what} from stdin: {error.strerror}. Name a file instead.") from error
    if "\0" in text:
        raise UsageError(f"The {what} on stdin is not UTF-8 text. Save it as UTF-8.")
    if len(text) > limit:
        raise UsageError(f"The {what} is over the limit of {limit:,} characters. Shorten it.")
    if not text.strip():
        raise UsageError(f"The {what} on stdin is empty. Check the command that pipes it in.")
    return text


def text_or_file(argument: str, what: str) -> tuple[str, Path | None]:
    """`-` reads stdin, so the MCP server must not pass it on."""
    if argument == STDIN:
        return read_stdin(what, MAX_TASK_CHARACTERS).strip(), None
    file = Path(argument).expanduser() if names_a_file(argument) else None
    if file and file.resolve().as_posix() in Credentials():
        raise UsageError(f"{file} is a credential file, which ccb does not send. Write the {what} elsewhere.")
    text = (read_text(file) if file else argument).strip()
    if not text:
        raise UsageError(f"The {what} is empty. Write it out, or name a file that holds it.")
    if len(text) > MAX_TASK_CHARACTERS:
        raise UsageError(f"The {what} is over the limit of {MAX_TASK_CHARACTERS:,} characters. Shorten it.")
    return text, file


def files_named(*arguments: str | None) -> list[str]:
    """Those of `text_or_file`'s arguments that are files."""
    return [os.path.abspath(os.path.expanduser(each)) for each in arguments if each and names_a_file(each)]


def read_task(repo: Repo, argument: str) -> Task:
    text, file = text_or_file(argument, "task")
    if argument == STDIN and is_task_file(text):
        # Piped text is often someone else's, such as an issue's body.
        raise UsageError("A JSON task file can carry commands, so it is not read from stdin. Name the file instead.")
    if file is None or file.suffix.lower() != ".json" or (_parsed(text) and not is_task_file(text)):
        return Task(text, file)
    try:
        given = TaskFile.model_validate(json.loads(text, object_pairs_hook=_without_repeats))
    except ValidationError as error:
        raise UsageError(f"Correct {file}: {explain(error)}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}. Correct that line.") from error
    if not given.task.strip():
        raise UsageError(f"The task in {file} is empty. Write it out.")
    settings = {
        "checks": given.checks or None,
        "setup": given.setup or None,
        "rounds": given.maxRounds,
        "turn_minutes": given.timeoutMs and given.timeoutMs / 60_000,
        "check_minutes": given.timeoutMs and given.timeoutMs / 60_000,
        "total_minutes": given.totalTimeoutMs and given.totalTimeoutMs / 60_000,
    }
    return Task(given.task.strip(), file, [repo.root / path for path in given.references], settings)


def is_task_file(text: str) -> bool:
    """Whether this is JSON in ccb's own form, even with a key misspelt: checks must never be dropped in silence."""
    table = _parsed(text)
    if not isinstance(table, dict) or any(isinstance(table.get(key), dict | list) for key in ("task", "tasks")):
        return False
    names = ["rounds", *map(str.lower, TaskFile.model_fields)]
    meant = [name for key in table for name in difflib.get_close_matches(key.lower(), names, 1, _SAME_KEY)]
    return len(meant) == len(table) or ("task" in table and not {"task", "references"}.issuperset(meant))


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Otherwise the last of two `checks` would silently replace the first."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"`{key}` is given twice")
        table[key] = value
    return table


def read_references(repo: Repo, paths: Iterable[Path], credentials: Credentials) -> list[Document]:
    documents: dict[str, Document] = {}
    size = 0
    for given in paths:
        if given == Path(STDIN):
            documents["(stdin)"] = Document(path="(stdin)", text=read_stdin("file", MAX_REFERENCE_CHARACTERS - size))
            size += len(documents["(stdin)"].text)
            continue
        is_folder = given.is_dir()
        for path in sorted(given.rglob("*")) if is_folder else [given]:
            if is_folder and (path.is_dir() or any(part[0] == "." for part in path.relative_to(given).parts)):
                continue
            if _is_withheld(repo, path, credentials):
                raise UsageError(
                    f"{path} is a credential file or a link out of the repository, which ccb does not send. "
                    "Leave it out, name the link's target, or list it under `share` in ccb.toml."
                )
            name = repo.relative(path) or str(path.resolve())
            documents[name] = Document(path=name, text=read_text(path))
            size += len(documents[name].text)
            if size > MAX_REFERENCE_CHARACTERS:
                raise UsageError(
                    f"With {path}, the references pass the limit of {MAX_REFERENCE_CHARACTERS:,} characters. "
                    "Name fewer: the agents can read the project's files themselves."
                )
    return list(documents.values())


def _is_withheld(repo: Repo, path: Path, credentials: Credentials) -> bool:
    inside = repo.relative(path)
    names = [inside or path.as_posix(), repo.relative(path.resolve()) or path.resolve().as_posix()]
    return any(name in credentials for name in names) or (inside is not None and leads_out(repo.root, inside))


def allowed_pattern(repo: Repo, path: str) -> str:
    """`--allow` takes a path from the current folder, or a pattern."""
    if "*" in path:
        return path
    inside = repo.relative(Path(path))
    if inside is None:
        raise UsageError(f"--allow {path} is outside {repo.root}. Name a path in the project.")
    return "*" if inside == "." else literal(inside)
