"""An administrator's requirements for Codex. It replaces a setting that they forbid, warns, and goes on."""

import re
import tomllib
from binascii import a2b_base64
from collections.abc import Iterator, Mapping
from typing import Any

from ccbridge.agents.policy import ALL_WORK, Obstacle, Tables, read_tables
from ccbridge.system import managed

SERVER = "ccb_turn"  # `ccb` is turned off, as one of the user's servers
_REPLACED = re.compile(r"`(\w+)` is disallowed by requirements; falling back (?:to required value (\w+))?")


def requirements() -> Tables:
    """Also the older managed_config.toml, whose values outrank ccb's and are then the only ones allowed."""
    files = [managed.codex_folder() / name for name in ("requirements.toml", "managed_config.toml")]
    tables = read_tables(files, tomllib.loads)
    for file, values in managed.preferences("com.openai.codex").items():
        for key in values.keys() & {"requirements_toml_base64", "config_toml_base64"}:
            try:
                tables[file / key] = tomllib.loads(a2b_base64(values[key]).decode())
            except (ValueError, TypeError) as error:
                raise managed.unreadable(file, error) from error
    return tables


def obstacles() -> Iterator[Obstacle]:
    tables = requirements()
    # One file may forbid `never`, and another choose who approves.
    must_ask = any(_forbids_never(table) for table in tables.values())
    for file, table in tables.items():
        key, approvals = _allowed(table, "allowed_approval_policies", "approval_policy")
        # A turn falls back to the first. With `on-request` it stays in the sandbox, unless a model approves.
        if _forbids_never(table) and approvals[0] != "on-request":
            yield Obstacle(("answer",), file, f"`{key}` makes commands wait for an approval that nobody can give")
        key, reviewers = _allowed(table, "allowed_approvals_reviewers", "approvals_reviewer")
        # Codex warns of a requirement, but not of this value, and the account's policy may forbid `never` unseen.
        if reviewers and "user" not in reviewers and (must_ask or key == "approvals_reviewer"):
            yield Obstacle(("answer",), file, f"`{key}` lets a model approve leaving the sandbox")
        key, modes = _allowed(table, "allowed_sandbox_modes", "sandbox_mode")
        if modes and "workspace-write" not in modes:
            yield Obstacle(ALL_WORK[1:], file, f"`{key}` does not allow `workspace-write`")
        is_required = file.name.startswith("requirements")
        if (key := "allowed_permission_profiles" if is_required else "default_permissions") in table:
            reason = f"`{key}` replaces the profile that hides your credentials and checkout"
            yield Obstacle(("answer", "confine checks"), file, reason)
        if is_required and SERVER not in table.get("mcp_servers", [SERVER]):
            yield Obstacle(("write code",), file, f"`mcp_servers` lacks `{SERVER}`")


def forbidden_prefixes() -> Iterator[list[list[str]]]:
    """For each rule, the words that may stand at each place. Requirements can only forbid or ask."""
    for table in requirements().values():
        for rule in table.get("rules", {}).get("prefix_rules", []):
            yield [word.get("any_of") or [word.get("token", "")] for word in rule.get("pattern", [])]


class Replaced:
    """Codex's warnings about the settings that it has replaced. They come before the first request."""

    def __init__(self) -> None:
        self._values: dict[str, str | None] = {}

    def breaks_confinement(self, warning: str) -> bool:
        if found := _REPLACED.search(warning):
            self._values[found[1]] = found[2]
        if "permission_profile" in self._values:
            return True
        return "approval_policy" in self._values and (
            self._values["approval_policy"] != "OnRequest" or "approvals_reviewer" in self._values
        )


def _forbids_never(table: Mapping[str, Any]) -> bool:
    approvals = _allowed(table, "allowed_approval_policies", "approval_policy")[1]
    return bool(approvals) and "never" not in approvals


def _allowed(table: Mapping[str, Any], listing: str, single: str) -> tuple[str, list[Any]]:
    return (single, [table[single]]) if single in table else (listing, table.get(listing, []))
