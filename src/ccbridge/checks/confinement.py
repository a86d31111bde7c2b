"""What a command in a copy may write, and what it may not read."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ccbridge.agents import private_paths, sandbox
from ccbridge.agents.contract import Access
from ccbridge.checks.environment import secret_variables
from ccbridge.checks.private_values import REGISTRY_SETTINGS
from ccbridge.config import Settings
from ccbridge.core.errors import UsageError
from ccbridge.places import copies_home, state_home
from ccbridge.repo.git import Repo
from ccbridge.repo.settings_files import is_credential
from ccbridge.system import macos
from ccbridge.system.platform import TEMP_FOLDERS, tool_caches
from ccbridge.system.programs import find_program

_HOME_CREDENTIALS = """
    .ssh .aws .azure .gnupg .kube .oci .password-store .config/gcloud .config/gh .config/glab-cli .config/op
    .config/sops .config/git/credentials .docker/config.json .local/share/keyrings .netrc _netrc
    .git-credentials .pypirc .pgpass .my.cnf .vault-token .cargo/credentials .cargo/credentials.toml .gem/credentials
    .terraform.d/credentials.tfrc.json .cache/huggingface/token .env
""".split()  # noqa: SIM905


def records(repo: Repo) -> list[Path]:
    """What stays read-only even inside a folder that the user has made writable."""
    return [repo.root, repo.common_dir.resolve(), state_home(), copies_home()]


def scratch_folders(repo: Repo) -> list[Path]:
    """The temp folders and tool caches that overlap neither the user's files nor ccb's records."""
    folders = {folder.resolve() for folder in (*TEMP_FOLDERS, *macos.scratch_folders(), *tool_caches(Path.home()))}
    guarded = records(repo)
    return sorted(
        folder
        for folder in folders
        if folder.is_dir() and not any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in guarded)
    )


def writable_folders(repo: Repo, settings: Settings) -> list[Path]:
    """Those that `writable` names. They are made here, since a command cannot write in their parents."""
    folders = []
    for name in settings.writable:
        folder = (repo.root / os.path.expanduser(name)).resolve()
        if any(folder.is_relative_to(path) for path in records(repo)):
            raise UsageError(
                f"`writable` names {folder}, which is part of your checkout or of ccb's records. Commands can "
                "write all of their own copy already: remove it, or name a folder such as ~/.cache/tool."
            )
        try:
            if not folder.exists():
                folder.mkdir(parents=True)
        except OSError as error:
            raise UsageError(
                f"`writable` names {folder}, which cannot be made ({error.strerror}). Correct it."
            ) from error
        folders.append(folder)
    return folders


def home_credentials(settings: Settings) -> list[Path]:
    shared = [Path(name).expanduser() for name in settings.share if name.startswith("~/")]
    paths = [Path.home() / name for name in [*_HOME_CREDENTIALS, *macos.credentials()]]
    return [path for path in paths if path.exists() and not any(map(path.is_relative_to, shared))]


def unreadable_paths(
    repo: Repo, settings: Settings, program_folders: Sequence[str], copied: Sequence[str]
) -> list[Path]:
    """For a copy, whose `.git` borrows the checkout's objects and whose commands may borrow its tools."""
    lent = [Path(entry).resolve().parent for entry in program_folders if os.path.isabs(entry)]
    lent = [folder for folder in [*lent, *repo.root.iterdir()] if os.path.exists(folder / "pyvenv.cfg")]
    return outermost(_private(repo, settings, [*repo.borrowed_objects(), repo.store, copies_home(), *lent], copied))


def reader_access(repo: Repo, settings: Settings, needed: Sequence[Path], hidden: Sequence[Path]) -> Access:
    """For an agent that runs none of the project's commands. It gets no secret variable and no registry's token."""
    registries = [Path.home() / name for name in REGISTRY_SETTINGS]
    paths = outermost([*_private(repo, settings, needed, ()), *registries, *hidden])
    return Access(paths, variables=dict.fromkeys(secret_variables()))


def _private(repo: Repo, settings: Settings, needed: Sequence[Path], copied: Sequence[str]) -> Iterator[Path]:
    """Credentials, and the checkout's folders: any of them may hold one, and the copy has all that is needed."""
    credentials, main = settings.credentials(), repo.main_checkout
    needed = [
        *needed,
        *(Path(found).resolve().parents[1] for found in [find_program(sandbox.PROGRAM, None, None)] if found),
    ]

    def is_private(file: Path) -> bool:
        root = repo.root if file.is_relative_to(repo.root) else main
        name = file.relative_to(root).as_posix()
        return is_credential(root, name, credentials) or name in copied or name == ".git/config"

    yield from home_credentials(settings)
    for path in private_paths():
        is_needed = any(each.is_relative_to(path) for each in needed if each.suffix == ".jsonl")  # a shared transcript
        yield from _all_but(path, needed, lambda file: file.suffix != ".jsonl") if is_needed else [path]
    yield from _all_but(repo.home, needed, lambda file: False)
    yield from _all_but(repo.root, needed, is_private)
    if main != repo.root:
        yield from _all_but(main, [*needed, repo.root], is_private)


def outermost(paths: Iterable[Path]) -> list[Path]:
    """The sandbox does not start if it must hide a link, or a path that another entry hides already."""
    real = {path.resolve() for path in paths if os.path.exists(path) and _is_utf8(path)}
    return sorted(path for path in real if real.isdisjoint(path.parents))


def _is_utf8(path: Path) -> bool:
    """Codex refuses any other argument."""
    return str(path).encode(errors="ignore") == os.fsencode(path)


def _all_but(folder: Path, needed: Sequence[Path], is_private: Callable[[Path], bool]) -> Iterator[Path]:
    """The sandbox cannot show a folder inside one that it hides, so the neighbours are hidden one by one."""
    with suppress(OSError):
        for entry in folder.iterdir():
            if entry in needed:
                continue
            if entry.is_symlink() or not entry.is_dir():
                yield from [entry] if is_private(entry) else []
            elif any(path.is_relative_to(entry) for path in needed):
                yield from _all_but(entry, needed, is_private)
            else:
                yield entry
