"""`--restricted` ignores every settings file. This carries over the parts that a turn should keep."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ccbridge.config import read_text
from ccbridge.core.errors import UsageError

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


@dataclass
class Carried:
    env: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # may hold secrets, like `env`
    deny: list[str] = field(default_factory=list)


def carry_over(checkout: Path, *, own_local_settings: bool) -> Carried:
    """Any settings file may forbid; only the user's own may set variables or name commands."""
    user_folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()
    carried = Carried()
    for path, rule_root, trusted in (
        (user_folder / "settings.json", user_folder, True),
        (checkout / ".claude/settings.json", checkout, False),
        (checkout / LOCAL_SETTINGS, checkout, own_local_settings),
    ):
        try:
            table = json.loads(read_text(path).strip() or "{}") if path.exists() else {}
            rules = table.get("permissions", {}).get("deny", [])
            # The user's rules go last, where no `!` rule of a project can undo them.
            carried.deny[:0] = [moved for rule in rules for moved in _moved(rule, rule_root, checkout)]
            if trusted:
                _adopt(table, carried, checkout)
        except (ValueError, AttributeError, TypeError) as error:
            raise UsageError(f"{path} is not a valid settings file: {error}. Correct it.") from error
    return carried


def unreadable(checkout: Path) -> list[str]:
    """Patterns for the checkout's files that Claude's deny rules keep from it. ccb must not quote them either."""
    rules = (_FILE_RULE.fullmatch(rule) for rule in carry_over(checkout, own_local_settings=False).deny)
    paths = [rule[2] for rule in rules if rule and rule[1] == "Read" and rule[2]]
    return [re.sub(r"^\./", "/", path) for path in paths if not path.startswith(("//", "~", "!"))]


def protecting(patterns: Sequence[str]) -> list[str]:
    """Deny rules for gitignore-style patterns. `Edit` also covers Write; a `Write` rule does nothing."""
    rules = []
    for pattern in patterns:
        path = pattern if "/" in pattern.rstrip("/") else f"**/{pattern}"
        path = path.lstrip("/") if "/" in path.strip("/") else path
        rules.append(_rule("Edit", path + ("**" if path.endswith("/") else "")))
    return rules


def _adopt(table: dict[str, Any], carried: Carried, checkout: Path) -> None:
    for name, value in table.get("env", {}).items():
        carried.env[name] = value if isinstance(value, str) else json.dumps(value)
    carried.settings |= {key: table[key] for key in _PREFERENCES if key in table}
    # In the worktree, a relative command would run a file that the writer can edit.
    in_checkout = f"cd {shlex.quote(str(checkout))} && "
    carried.settings |= {key: in_checkout + table[key] for key in _AUTH_HELPERS if table.get(key)}


def _moved(rule: str, rule_root: Path, checkout: Path) -> Iterator[str]:
    """The rule as it must be spelt on the command line of a turn that runs in a copy of the checkout."""
    match = _FILE_RULE.fullmatch(rule)
    if match is None:  # a turn has no other tools
        return
    tool, path = match.groups()
    if path is None:
        yield tool
        return
    tool = "Edit" if tool in ("Edit", "Write") else "Read"
    if path.startswith("/") and not path.startswith("//") and rule_root != checkout:
        path = f"/{rule_root}{path}"
    yield _rule(tool, path)
    if path.startswith(("//", "~/")):
        absolute = Path(os.path.realpath(os.path.expanduser(path.removeprefix("/"))))
        for rest in _below(absolute.parts, checkout.resolve().parts):
            yield _rule(tool, "/" + ("/".join(rest) or "**"))


def _below(pattern: tuple[str, ...], folder: tuple[str, ...]) -> set[tuple[str, ...]]:
    """What can remain of a pattern after its start has matched the folder."""
    if not pattern or not folder:
        return {pattern}
    if pattern[0] == "**":
        return _below(pattern[1:], folder) | _below(pattern, folder[1:])
    matches = pattern[0] == folder[0] or fnmatchcase(folder[0], pattern[0])
    return _below(pattern[1:], folder[1:]) if matches else set()


def _rule(tool: str, path: str) -> str:
    # On the command line a bracket would end the rule early; `?` matches it.
    path = re.sub(r"\\?[()]", "?", path)
    return f"{tool}({path})"
