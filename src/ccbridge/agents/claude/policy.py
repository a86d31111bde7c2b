"""An administrator's settings for Claude Code, which hold even with `--restricted`."""

import json
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ccbridge.agents.policy import Obstacle, Tables, Work, parse_table, read_tables
from ccbridge.system import managed

SERVER = "ccb"
_NEEDED_TOOLS: dict[str, tuple[Work, ...]] = {"Read": ("answer",), "Edit": ("write a plan", "write code")}
_RUN_TOOL = (f"mcp__{SERVER}", f"mcp__{SERVER}__run")


def managed_settings(home: Path) -> Tables:
    """`home` is Claude's, where it keeps what the organisation's server last sent."""
    folder = managed.claude_folder()
    files = [folder / "managed-settings.json", *sorted(folder.glob("managed-settings.d/[!.]*.json"))]
    tables = read_tables([*files, home / "remote-settings.json"], _parse)
    tables |= managed.preferences("com.anthropic.claudecode") | _in_registry("HKEY_LOCAL_MACHINE")
    if not any(tables.values()):  # Claude reads this one only when there is no other
        tables |= _in_registry("HKEY_CURRENT_USER")
    for file in (file for file, table in tables.items() if not isinstance(table.get("permissions") or {}, dict)):
        raise managed.unreadable(file, TypeError("`permissions` is not an object"))
    return tables


def _parse(text: str) -> Any:
    return json.loads(text.strip() or "{}")


def _in_registry(hive: str) -> Tables:
    values = managed.registry(hive, r"SOFTWARE\Policies\ClaudeCode", "Settings")
    return {key: parse_table(key, text, _parse) for key, text in values.items()}


def rules(tables: Tables, *kinds: str) -> list[str]:
    lists = ((table.get("permissions") or {}).get(kind) or [] for table in tables.values() for kind in kinds)
    return [rule for each in lists for rule in each if isinstance(rule, str)]


def obstacles(home: Path) -> Iterator[Obstacle]:
    if os.path.exists(servers := managed.claude_folder() / "managed-mcp.json"):
        reason = "while that file exists, no turn can be kept from the MCP servers"
        yield Obstacle(("answer",), servers, reason)
    tables = managed_settings(home)
    allowed = rules(tables, "allow")
    listed = [entry for table in tables.values() for entry in table.get("allowedMcpServers") or []]
    for file, table in tables.items():
        if table.get("allowManagedPermissionRulesOnly") is True:
            voided = "`allowManagedPermissionRulesOnly` is set, and `permissions.allow` lacks"
            if not _covers_tools(allowed):
                yield Obstacle(("write code",), file, f"{voided} `mcp__{SERVER}`")
            # A bare `Edit` does not let it create the draft.
            if not any(re.match(r"Write$|Edit\([./]*\*", rule) for rule in allowed):
                yield Obstacle(("write a plan",), file, f"{voided} `Edit(**)`")
        refused = rules({file: table}, "deny", "ask")
        for tool, work in _NEEDED_TOOLS.items():
            if any(re.fullmatch(rf"{tool}(\([./]*\*+\))?", rule) for rule in refused):
                yield Obstacle(work, file, f"a `deny` or `ask` rule covers all of `{tool}`")
        if _covers_tools(refused):
            yield Obstacle(("write code",), file, f"a `deny` or `ask` rule covers ccb's tools, `mcp__{SERVER}`")
        if {"serverName": SERVER} in (table.get("deniedMcpServers") or []):
            yield Obstacle(("write code",), file, f"`deniedMcpServers` names `{SERVER}`")
        # Whether a listed command is ccb's own is left to Claude.
        may_be_listed = any(entry == {"serverName": SERVER} or "serverCommand" in entry for entry in listed)
        if table.get("allowedMcpServers") is not None and not may_be_listed:
            yield Obstacle(("write code",), file, f"`allowedMcpServers` lacks `{SERVER}`")


def _covers_tools(rules: list[str]) -> bool:
    return any(fnmatchcase(name, rule) for rule in rules for name in _RUN_TOOL)
