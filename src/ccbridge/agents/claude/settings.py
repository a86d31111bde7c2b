"""`--restricted` ignores every settings file. This carries over the parts that a turn should keep."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from ccbridge.agents.claude import policy
from ccbridge.agents.contract import Restrictions
from ccbridge.agents.installed import Program
from ccbridge.config import read_text
from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import literal
from ccbridge.system.spelling import folded, from_folder, native_form, posix_form

CLAUDE = Program("claude", "npm install -g @anthropic-ai/claude-code@latest")
LOCAL_SETTINGS = ".claude/settings.local.json"

_AUTH_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper")
_PREFERENCES = (
    "alwaysThinkingEnabled",
    "availableModels",
    "effortLevel",
    "fallbackModel",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "model",
    "modelOverrides",
    "modelSettings",
)
_FILE_RULE = re.compile(r"(Read|Glob|Grep|Edit|Write)(?:\((.+)\))?")
_COMMAND_RULE = re.compile(r"Bash(?:\((.+)\))?")


@dataclass
class Carried:
    env: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # may hold secrets, like `env`
    deny: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # globs for those that are denied


def claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()


def state_file(env: Mapping[str, str]) -> Path:
    """Where Claude Code records each project's servers and the keys that the user has approved."""
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path.home()).absolute() / ".claude.json"


def settings_files(checkout: Path) -> tuple[Path, Path, Path]:
    """The user's, the project's and the local one. A later one overrides an earlier."""
    return claude_home() / "settings.json", checkout / ".claude/settings.json", checkout / LOCAL_SETTINGS


def carry_over(checkout: Path, *, own_local_settings: bool) -> Carried:
    """Any settings file may forbid; only the user's own may set variables or name commands."""
    (user, project, local), carried = settings_files(checkout), Carried()
    # Claude holds its own tools to these, but they must also bind ccb's tools and what ccb quotes.
    _forbid(policy.rules(policy.managed_settings(claude_home()), "deny", "ask"), checkout, checkout, carried)
    for path in (user, project, local):
        rule_root = user.parent if path is user else checkout
        try:
            table = json.loads(read_text(path).strip() or "{}") if path.exists() else {}
            rules = table.get("permissions", {}).get("deny", [])
            _forbid(rules, rule_root, checkout, carried)
            if path is user or (path is local and own_local_settings):
                _adopt(table, carried, checkout)
        except (ValueError, AttributeError, TypeError) as error:
            raise UsageError(f"{path} is not a valid settings file: {error}. Correct it.") from error
    return carried


def restrictions(checkout: Path) -> Restrictions:
    carried = carry_over(checkout, own_local_settings=False)
    inside: dict[str, list[str]] = {"Read": [], "Edit": []}
    outside = []
    for tool, path in (match.groups() for match in map(_FILE_RULE.fullmatch, carried.deny) if match and match[2]):
        if not path.startswith(("//", "~", "!")):
            inside[tool].append(re.sub(r"^\./", "/", path))
        elif tool == "Read" and not path.startswith("!"):
            outside.append(_on_disk(path))
    return Restrictions(inside["Read"], inside["Edit"], outside, carried.commands)


def private_paths() -> list[Path]:
    return [claude_home(), Path.home() / ".claude", *Path.home().glob(".claude.json*")]


def hiding(paths: Sequence[Path], worktree: Path) -> list[str]:
    """Deny rules for those of the paths that lie in the worktree. No file tool reaches the others."""
    names = [literal(path.relative_to(worktree).as_posix()) for path in paths if path.is_relative_to(worktree)]
    return [_rule(tool, name + below) for name in names for tool in ("Read", "Edit") for below in ("", "/**")]


def protecting(patterns: Sequence[str]) -> list[str]:
    """Deny rules for gitignore-style patterns. `Edit` also covers Write; a `Write` rule does nothing."""
    rules = []
    for pattern in patterns:
        path = pattern if "/" in pattern.rstrip("/") else f"**/{pattern}"
        path = path.lstrip("/") if "/" in path.strip("/") else path
        rules.append(_rule("Edit", path + ("**" if path.endswith("/") else "")))
    return rules


def _forbid(rules: Sequence[str], rule_root: Path, checkout: Path, carried: Carried) -> None:
    # Earlier files' rules go last, where no `!` rule of a project can undo them.
    carried.deny[:0] = [moved for rule in rules for moved in moved_rule(rule, rule_root, checkout)]
    carried.commands += [glob for rule in rules for glob in _command_globs(rule)]


def _command_globs(rule: str) -> list[str]:
    """`Bash(git push:*)` and `Bash(git push *)` both cover the bare `git push` too."""
    if (match := _COMMAND_RULE.fullmatch(rule)) is None:
        return []
    glob = re.sub(r":\*$", " *", match[1] or "*").replace("[", "[[]").replace("?", "[?]")
    return list(dict.fromkeys([glob, glob.removesuffix(" *")]))


def _adopt(table: dict[str, Any], carried: Carried, checkout: Path) -> None:
    for name, value in table.get("env", {}).items():
        carried.env[name] = value if isinstance(value, str) else json.dumps(value)
    carried.settings |= {key: table[key] for key in _PREFERENCES if key in table}
    # In the worktree, a relative command would run a file that the writer can edit.
    carried.settings |= {key: from_folder(checkout, table[key]) for key in _AUTH_HELPERS if table.get(key)}


def moved_rule(rule: str, rule_root: PurePath, checkout: PurePath, system: str = sys.platform) -> Iterator[str]:
    """The rule as it must be spelt on the command line of a turn that runs in a copy of the checkout."""
    match = _FILE_RULE.fullmatch(rule)
    if match is None:  # a turn has no other tools
        return
    tool, path = match.groups()
    if path is None:
        yield tool
        return
    tool = "Edit" if tool in ("Edit", "Write") else "Read"
    if re.match(r"/{0,2}[A-Za-z]:[\\/]", path) and system == "win32":
        path = rule_path(path.lstrip("/"), system)
    elif path.startswith("/") and not path.startswith("//") and rule_root != checkout:
        path = rule_path(rule_root, system) + path
    yield _rule(tool, path)
    if path.startswith(("//", "~/")):
        patterns, folders = (_spellings(each, system) for each in (_on_disk(path, system), str(checkout)))
        for rest in sorted({rest for each in patterns for folder in folders for rest in _below(each, folder, system)}):
            yield _rule(tool, "/" + ("/".join(rest) or "**"))


def rule_path(path: str | PurePath, system: str = sys.platform) -> str:
    """An absolute path, as a rule names it."""
    return "/" + posix_form(path, system)


def _on_disk(path: str, system: str = sys.platform) -> str:
    return native_form(os.path.expanduser(path.removeprefix("/")), system)


def _spellings(path: str, system: str) -> set[tuple[str, ...]]:
    """The parts of a path as it is written, and with its links followed."""
    paths = {path, os.path.realpath(path) if os.path.isabs(path) else path}
    return {PurePosixPath(posix_form(each, system)).parts for each in paths}


def _below(pattern: tuple[str, ...], folder: tuple[str, ...], system: str) -> set[tuple[str, ...]]:
    """What can remain of a pattern after its start has matched the folder."""
    if not pattern or not folder:
        return {pattern}
    if pattern[0] == "**":
        return _below(pattern[1:], folder, system) | _below(pattern, folder[1:], system)
    name, glob = folded(folder[0], system), folded(pattern[0], system)
    return _below(pattern[1:], folder[1:], system) if name == glob or fnmatchcase(name, glob) else set()


def _rule(tool: str, path: str) -> str:
    # On the command line a bracket would end the rule early; `?` matches it.
    path = re.sub(r"\\?[()]", "?", path)
    return f"{tool}({path})"
