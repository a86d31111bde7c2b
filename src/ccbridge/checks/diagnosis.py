"""When a command fails on the untouched project: how its surroundings differ from the user's shell."""

import json
import re
from pathlib import Path

from ccbridge.agents.environment import is_a_vendors
from ccbridge.checks.confinement import home_credentials
from ccbridge.checks.environment import agents_keys
from ccbridge.checks.workspace import Workspace
from ccbridge.core.patterns import Patterns
from ccbridge.core.text import some
from ccbridge.repo.snapshots import GENERATED, INSTALLED, ignored_paths

_REFUSED = re.compile(r"read-only file system|EROFS|operation not permitted|EPERM", re.IGNORECASE)
_OF_AGENTS = (".agents/", ".claude/", ".codex/")  # where `ccb init` puts its own files
# What no folder or variable can give: a sandbox inside the sandbox, or another user's rights.
_NEEDS_MORE = re.compile(
    r"sandbox_apply|^bwrap:|No usable sandbox|^sudo: |sudo: Operation not permitted|bootstrap_check_in",
    re.IGNORECASE | re.MULTILINE,
)
_PATH = re.compile(r"""(?<![\w.:/])/[^\s'"`‘’:,()]+""")


def differences(workspace: Workspace, output: str) -> list[str]:
    """A sentence for each, with the setting that removes it. What the output names comes first."""
    found = [_writes(workspace, output), _files(workspace, output), _variables(workspace, output)]
    if workspace.settings.sandbox and (sign := _NEEDS_MORE.search(output)):
        found.insert(
            0,
            f'The sandbox cannot run this command ("{sign[0].strip(": ")}"): turn off the tool\'s own sandbox, as with '
            "`swift test --disable-sandbox`, choose another check, or set `sandbox = false`.",
        )
    hidden = home_credentials(workspace.settings) if workspace.settings.sandbox else []
    if names := [_from_home(path) for path in hidden if path.name in output]:
        found.append(f"Commands cannot read {some(names)}: see {_setting('share', names[0])}.")
    return sorted(filter(None, found), key=lambda sentence: sentence.startswith("Commands can write"))


def _writes(workspace: Workspace, output: str) -> str:
    if not workspace.settings.sandbox:
        return ""
    lines = [line for line in output.splitlines() if _REFUSED.search(line)]
    # A line may start with the program's own path, so the last one is taken.
    paths = [Path(found[-1]) for line in lines if (found := _PATH.findall(line))]
    if folders := list(dict.fromkeys(map(_folder_to_open, paths))):
        return f"Writing to {some(folders)} was refused: add {_setting('writable', *folders[:5])}."
    return "Commands can write only their copy, temp and package caches: `writable` adds folders."


def _folder_to_open(path: Path) -> str:
    """The tool's own folder: the first below the home, or below a folder that many tools share."""
    home = Path.home()
    for shared in (".cache", ".config", ".local/share", ".local/state", "Library/Caches", ""):
        if home / shared in path.parents:
            return _from_home(home / shared / path.relative_to(home / shared).parts[0])
    return _from_home(path if path.is_dir() or not path.suffix else path.parent)


def _files(workspace: Workspace, output: str) -> str:
    copy, rebuilt, credentials = (
        workspace.copy,
        Patterns([*GENERATED, *INSTALLED, *_OF_AGENTS]),
        workspace.settings.credentials(),
    )
    candidates = dict.fromkeys([*copy.base.credential_files, *ignored_paths(copy.repo)])
    absent = [path for path in candidates if f"{path}/" not in rebuilt and not (copy.path / path).exists()]
    absent.sort(key=lambda path: (Path(path).name not in output, path not in credentials))
    if not absent:
        return ""
    return f"The copy lacks {some(absent)}: {_setting('copy', absent[0])} brings such a file for commands."


def _variables(workspace: Workspace, output: str) -> str:
    # Without a sign that it is missed, nobody should be advised to give a command the key to their model.
    keys, dropped = agents_keys(), workspace.environment.dropped
    dropped = [name for name in dropped if name in output or not (name in keys or is_a_vendors(name))]
    dropped.sort(key=lambda name: name not in output)
    if not dropped:
        return ""
    return f"Commands do not get the secret variables {some(dropped)}: `pass_env` passes those that you name."


def _setting(name: str, *values: str) -> str:
    return f"`{name} = {json.dumps(values, ensure_ascii=False)}`"


def _from_home(path: Path) -> str:
    return f"~/{path.relative_to(Path.home()).as_posix()}" if Path.home() in path.parents else str(path)
