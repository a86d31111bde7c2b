"""The files that `copy` brings from the checkout for commands, and the values in them that no agent may be shown."""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import Patterns, is_within
from ccbridge.core.secret_values import assignments, forms, is_secret, looks_generated, secret_part
from ccbridge.core.secrets import Credentials
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import CREDENTIAL, MAX_NEW_BYTES, MAX_NEW_FILES, Snapshot, ignored_paths
from ccbridge.system import remove_tree

_SETTINGS_FILE_BYTES = 200_000  # a larger file is data, not settings
_REGISTRY_SETTINGS = (
    ".npmrc",
    ".yarnrc.yml",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".gradle/gradle.properties",
)
_MOST_SEARCHED = 300
_MOST_READ = 2000


def find_copied(repo: Repo, base: Snapshot, patterns: Sequence[str]) -> list[str]:
    """The files and folders that the patterns name, and that a copy would otherwise lack."""
    if not patterns:
        return []
    for pattern in patterns:
        if pattern.startswith("~") or not {"..", ".git"}.isdisjoint(Path(pattern).parts):
            raise UsageError(f"`copy` names {pattern}, which is not one of the project's files. Name one such as .env.")
    named = Patterns(pattern.removeprefix("./") for pattern in patterns)
    absent = [*ignored_paths(repo), *(each.path for each in [*base.withheld, *base.left_out])]
    found = {path for path in absent if path in named}
    for pattern in patterns:  # git lists nothing inside an ignored folder
        matches = glob.glob(pattern.strip("/"), root_dir=repo.root, recursive=True, include_hidden=True)
        found |= {path for each in matches if _is_below(path := Path(each).as_posix(), absent)}
    entries = sorted(path for path in found if found.isdisjoint(each.as_posix() for each in Path(path).parents))
    size = 0
    for number, file in enumerate(_files(repo.root, entries)):
        size += file.stat().st_size
        if size > MAX_NEW_BYTES or number > MAX_NEW_FILES:
            raise UsageError(
                f"The files under `copy` are over the limit of {MAX_NEW_BYTES // 10**6} MB or {MAX_NEW_FILES:,} "
                "files. Name fewer, and let `setup` build the rest."
            )
    return [entry for entry in entries if (repo.root / entry).exists()]


def bring(checkout: Path, copy: Path, entries: Sequence[str]) -> None:
    """As real files, so that no command writes through to the checkout."""
    for file in _files(checkout, entries):
        target = copy / file.relative_to(checkout)
        if target.parent.resolve().is_relative_to(copy) and _stamp(target) != _stamp(file):
            remove_tree(target)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, target)


def private_values(
    repo: Repo, base: Snapshot, credentials: Credentials, entries: Sequence[str], variables: dict[str, str]
) -> dict[str, bool]:
    """Each value to mask, and whether it is surely a secret. One that the project's own files hold is neither."""
    root, copied = repo.root, list(islice(_files(repo.root, entries), _MOST_READ))
    # Commands can read these too: the first through git's objects, the others because installing needs them.
    tracked = [root / each.path for each in base.withheld if each.reason == CREDENTIAL]
    registries = [Path.home() / name for name in _REGISTRY_SETTINGS]
    values = {form: True for value in variables.values() for form in forms(value)}
    for name, value in _settings([*copied, *tracked, *registries]):
        if is_secret(name, value):
            values |= dict.fromkeys(forms(secret_part(value)), True)
    # Other files in a copied folder are data, whose every line must not become a secret.
    named = [file for file in copied if (name := file.relative_to(root).as_posix()) in entries or name in credentials]
    for _, value in _settings([*named, *tracked]):
        for form in forms(value):
            values.setdefault(form, looks_generated(value) and "://" not in value)
    # Keys are long and many. It is the words, such as `localhost` or `postgres`, that a project may hold too.
    words = sorted((value for value in values if "\n" not in value and not looks_generated(value)), key=len)
    asked = "\n".join(words[:_MOST_SEARCHED]).encode(errors="replace")
    shown = [base.tree, "--", *(f":(exclude,literal){each.path}" for each in base.withheld)]
    found = repo.git("grep", "-IFoh", "--no-color", "-f", "-", *shown, stdin=asked, ok=(0, 1)) if words else b""
    public = found.decode(errors="replace")
    return {value: is_sure and not _is_word(value) for value, is_sure in values.items() if value not in public}


def _is_word(value: str) -> bool:
    """Such as `password`, which honest work may hold too."""
    return value.isalpha() and not looks_generated(value)


def _settings(files: Iterable[Path]) -> Iterator[tuple[str, str]]:
    for file in files:
        with suppress(OSError):
            if file.stat().st_size <= _SETTINGS_FILE_BYTES and b"\0" not in (content := file.read_bytes()):
                yield from assignments(content.decode("utf-8-sig", errors="replace"))


def _files(root: Path, entries: Iterable[str]) -> Iterator[Path]:
    for entry in entries:
        below = (Path(folder, name) for folder, _, names in os.walk(root / entry) for name in names)
        yield from filter(Path.is_file, below if (root / entry).is_dir() else [root / entry])


def _is_below(path: str, places: Iterable[str]) -> bool:
    return any(is_within(path, place) for place in places)


def _stamp(file: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        found = file.lstat()
        return found.st_size, found.st_mtime_ns, found.st_mode
    return None
