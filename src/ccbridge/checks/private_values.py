"""The values of the variables and files that ccb keeps from the agents."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from ccbridge.checks.copied import files_below
from ccbridge.checks.environment import secret_variables
from ccbridge.core.errors import CcbError
from ccbridge.core.secret_values import (
    DISTINCTIVE_VALUE,
    Mask,
    assignments,
    forms,
    is_secret,
    looks_generated,
    secret_forms,
)
from ccbridge.core.secrets import Credentials
from ccbridge.repo.git import Repo
from ccbridge.repo.settings_files import is_credential, settings_text
from ccbridge.repo.snapshots import CREDENTIAL, Snapshot, ignored_paths

# Commands can read these, because installing needs them.
REGISTRY_SETTINGS = (
    ".npmrc",
    ".yarnrc.yml",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".gradle/gradle.properties",
)
_MOST_SEARCHED = 300
_MOST_READ = 2000


def private_values(repo: Repo, base: Snapshot, credentials: Credentials, entries: Sequence[str]) -> dict[str, bool]:
    """Each value to mask in a command's output, and whether it is surely a secret.

    `entries` are the copied files. A word that the project's own files hold is no private value.
    """
    root, copied = repo.root, list(islice(files_below(repo.root, entries), _MOST_READ))
    tracked = [root / each.path for each in base.withheld if each.reason == CREDENTIAL]  # git's objects hold them
    values = dict.fromkeys(_secrets(_settings([*copied, *tracked])), True)
    # Other files in a copied folder are data, whose every line must not become a secret.
    named = [file for file in copied if (name := file.relative_to(root).as_posix()) in entries or name in credentials]
    for _, value in _settings([*named, *tracked]):
        for form in forms(value):
            values.setdefault(form, looks_generated(value) and "://" not in value)
    public = _public(repo, base.tree, base, values)
    return {value: is_sure and not _is_word(value) for value, is_sure in values.items() if value not in public}


def project_mask(repo: Repo, base: Snapshot, credentials: Credentials, public_tree: str) -> Mask:
    """For source and prose, so it has only sure secrets. A word that `public_tree` holds is none."""
    paths = base.credential_files
    with suppress(CcbError):
        paths += [path for path in ignored_paths(repo) if is_credential(repo.root, path, credentials)]
    # A key block is known by its form, and a certificate is no secret.
    texts = (text.partition("-----BEGIN ")[0] for text in map(settings_text, (repo.root / path for path in paths)))
    settings = [setting for text in islice(texts, _MOST_READ) for setting in assignments(text, literal_only=True)]
    bare = [value for name, value in settings if not name and _is_key(value) and " " not in value]
    values = [
        value
        for value in dict.fromkeys([*_secrets(settings), *bare[:_MOST_SEARCHED]])
        if len(value) >= DISTINCTIVE_VALUE and "\n" not in value and not _is_word(value)
    ]
    return Mask(values, lambda: _public(repo, public_tree, base, values))


def _secrets(settings: Iterable[tuple[str, str]]) -> list[str]:
    settings = [*settings, *_settings(Path.home() / name for name in REGISTRY_SETTINGS)]
    values = [*secret_variables().values(), *(value for name, value in settings if is_secret(name, value))]
    return [form for value in values for form in secret_forms(value)]


def _public(repo: Repo, tree: str, base: Snapshot, values: Iterable[str]) -> set[str]:
    # Keys are long and many. It is the words, such as `localhost` or `postgres`, that a project may hold too.
    words = sorted((value for value in values if "\n" not in value and not _is_key(value)), key=len)
    found = ""
    with suppress(CcbError):  # then more is masked; a run that is ending must still be able to say so
        if words:
            found = _held(repo, tree, tuple(words[:_MOST_SEARCHED]), tuple(each.path for each in base.withheld))
            found += "\0".join(repo.files(base.tree))
    public = f"{found} {repo.root}"
    return {value for value in values if value in public}


@lru_cache(maxsize=4)  # it reads every file, and each copy of a run asks the same
def _held(repo: Repo, tree: str, words: tuple[str, ...], withheld: tuple[str, ...]) -> str:
    shown = [tree, "--", *(f":(exclude,literal){path}" for path in withheld)]
    asked = "\n".join(words).encode(errors="replace")
    return repo.git("grep", "-IFoh", "--no-color", "-f", "-", *shown, stdin=asked, ok=(0, 1)).decode(errors="replace")


def _is_key(value: str) -> bool:
    return looks_generated(value) and any(map(str.isdigit, value))


def _is_word(value: str) -> bool:
    """Such as `password`, which honest work may hold too."""
    return value.isalpha() and not looks_generated(value)


def _settings(files: Iterable[Path]) -> Iterator[tuple[str, str]]:
    return (setting for file in files for setting in assignments(settings_text(file)))
