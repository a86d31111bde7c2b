"""Managed machines. The real CLIs see a policy in a mount namespace of their own, so /etc is never written."""

# ruff: noqa: F811

import base64
import json
import os
import plistlib
import shlex
import shutil
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from steps import McpCall, NativeCall, RunCommand
from test_agents import APPROVE, desk, put  # noqa: F401

from ccbridge.agents import ADAPTERS, sandbox
from ccbridge.agents.contract import Access, ToolServer
from ccbridge.cli.main import ccb
from ccbridge.core.errors import UsageError
from ccbridge.install.health import examine
from ccbridge.system import managed

REQUIRED, OLDER, SETTINGS = "requirements.toml", "managed_config.toml", "managed-settings.json"
UNTRUSTED = 'allowed_approval_policies = ["untrusted", "on-request"]'
ON_REQUEST = 'allowed_approval_policies = ["on-request"]\n'
READ_ONLY = 'allowed_sandbox_modes = ["read-only"]'
PROFILES = 'default_permissions = ":workspace"\nallowed_permission_profiles = {":workspace" = true}'
RULES_ONLY = {"allowManagedPermissionRulesOnly": True}
SERVER = """
import json, sys
tools = {"tools": [{"name": "run", "inputSchema": {"type": "object"}, "_meta": {"anthropic/alwaysLoad": True}}]}
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "x", "version": "1"}}
for asked in filter(lambda each: "id" in each, map(json.loads, sys.stdin)):
    result = {"result": tools if asked["method"] == "tools/list" else hello}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **result}), flush=True)
"""


@pytest.fixture
def policy(tmp_path, monkeypatch):
    """Writes a policy file that ccb reads, and the CLIs do not."""
    folders = {name: tmp_path / "policy" / name for name in ADAPTERS}
    for name, folder in folders.items():
        monkeypatch.setattr(managed, f"{name}_folder", lambda folder=folder: folder)
    return lambda name, file, content: put(folders[name] / file, content)


@pytest.fixture
def unseen_policy(stage, tmp_path):
    """Writes one that the CLI reads and ccb does not, like a policy that comes with the account."""

    def install(name, file, content):
        put(tmp_path / "etc" / {"claude": "claude-code"}.get(name, name) / file, content)
        mount = shlex.join(["mount", "-t", "overlay", "overlay", "-o", f"lowerdir={tmp_path}/etc:/etc", "/etc"])
        argv = ["unshare", "-m" if os.geteuid() == 0 else "-rm", "sh", "-c", f'{mount} && exec "$@"', "sh"]
        if subprocess.run([*argv, "true"], capture_output=True).returncode:
            pytest.skip("no private /etc can be mounted here")
        put(stage.bin / name, f'#!/bin/sh\nexec {shlex.join([*argv, str(stage.real[name])])} "$@"\n')

    if not shutil.which("unshare"):
        pytest.skip("only Linux has mount namespaces")
    return install


@pytest.mark.parametrize(
    ("name", "file", "content", "prevented"),
    [
        ("codex", REQUIRED, UNTRUSTED, "answer"),
        ("codex", REQUIRED, ON_REQUEST, ""),
        ("codex", REQUIRED, ON_REQUEST + 'allowed_approvals_reviewers = ["auto_review"]', "answer"),
        ("codex", REQUIRED, 'allowed_approval_policies = ["untrusted", "never"]', ""),
        ("codex", REQUIRED, READ_ONLY, "write a plan, write code, confine checks"),
        ("codex", REQUIRED, PROFILES, "answer, confine checks"),
        ("codex", REQUIRED, '[mcp_servers.docs.identity]\ncommand = "docs"', "write code"),
        ("codex", OLDER, 'default_permissions = ":danger-full-access"', "answer, confine checks"),
        ("codex", OLDER, 'approval_policy = "untrusted"', "answer"),
        ("codex", OLDER, 'sandbox_mode = "workspace-write"\n[mcp_servers.docs]\ncommand = "docs"', ""),
        ("codex", OLDER, 'approvals_reviewer = "auto_review"', "answer"),
        ("claude", SETTINGS, {"permissions": {"deny": ["Read(**)"]}}, "answer"),
        ("claude", "managed-mcp.json", {}, "answer"),
        ("claude", "managed-settings.d/10.json", RULES_ONLY, "write code, write a plan"),
        ("claude", SETTINGS, RULES_ONLY | {"permissions": {"allow": ["mcp__ccb__*", "Edit(**)"]}}, ""),
        ("claude", SETTINGS, RULES_ONLY | {"permissions": {"allow": ["mcp__ccb", "Edit"]}}, "write a plan"),
        ("claude", SETTINGS, {"permissions": {"ask": ["mcp__ccb"]}}, "write code"),
        ("claude", SETTINGS, {"permissions": {"deny": ["Edit", "Read(.env)"]}}, "write a plan, write code"),
        ("claude", SETTINGS, {"allowedMcpServers": []}, "write code"),
        ("claude", SETTINGS, {"allowedMcpServers": [{"serverName": "ccb"}]}, ""),
        ("claude", SETTINGS, {"deniedMcpServers": [{"serverName": "ccb"}]}, "write code"),
    ],
)
def test_what_a_policy_prevents(name, file, content, prevented, policy):
    policy(name, file, content)
    assert ", ".join(work for each in ADAPTERS[name].obstacles() for work in each.prevents) == prevented


def test_a_policy_is_named_by_health_and_by_the_run_before_any_spend(project, stage, policy, monkeypatch):
    def refusal(*arguments):
        done = CliRunner().invoke(ccb, arguments)
        assert done.exit_code == UsageError.exit_code, done.output
        return " ".join(done.output.split())

    monkeypatch.chdir(project.write({"new.py": "x = 1\n"}).root)
    policy("claude", SETTINGS, RULES_ONLY)
    assert "allowManagedPermissionRulesOnly" in refusal("relay", "Add sub", "--check", "git status")
    file = policy("codex", REQUIRED, UNTRUSTED)
    assert "allowed_approval_policies" in refusal("review")
    health = {(check.name, check.status): check.detail for check in examine(project.root)}
    assert str(file) in health["codex", "failed"]
    assert "allowManagedPermissionRulesOnly" in health["claude", "warning"]
    policy("codex", REQUIRED, READ_ONLY)
    with pytest.raises(sandbox.SandboxUnavailable, match="allowed_sandbox_modes"):
        sandbox.require_sandbox()
    assert stage.claude.requests == stage.codex.requests == []


def test_an_administrators_rules_bind_ccbs_own_tools(policy, tmp_path):
    policy("claude", SETTINGS, {"permissions": {"deny": ["Read(./keys/**)"], "ask": ["Bash(curl:*)"]}})
    rule = '{pattern = [{token = "git"}, {any_of = ["push", "pull"]}], decision = "forbidden"}'
    policy("codex", REQUIRED, f"rules.prefix_rules = [{rule}]")
    claude, codex = (each.restrictions(tmp_path) for each in ADAPTERS.values())
    assert (claude.unreadable, claude.commands) == (["/keys/**"], ["curl *", "curl"])
    assert codex.commands == ["git push", "git push *", "git pull", "git pull *"]


def test_a_damaged_policy_is_not_taken_for_none(policy):
    policy("codex", REQUIRED, "not toml")
    with pytest.raises(UsageError, match="cannot tell what the policy"):
        list(ADAPTERS["codex"].obstacles())


def test_a_macs_managed_preferences_are_read(tmp_path, monkeypatch):
    values = {"com.openai.codex": {"requirements_toml_base64": base64.b64encode(UNTRUSTED.encode()).decode()}}
    for domain, table in (values | {"com.anthropic.claudecode": RULES_ONLY}).items():
        put(tmp_path / f"Library/Managed Preferences/{domain}.plist", plistlib.dumps(table).decode())
    preferences = managed.preferences
    monkeypatch.setattr(managed, "ROOT", tmp_path)
    monkeypatch.setattr(managed, "preferences", lambda domain: preferences(domain, "darwin"))
    assert all(list(adapter.obstacles()) for adapter in ADAPTERS.values())


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"HKEY_LOCAL_MACHINE": RULES_ONLY}, {"HKEY_LOCAL_MACHINE"}),
        ({"HKEY_CURRENT_USER": RULES_ONLY}, {"HKEY_CURRENT_USER"}),
        ({"HKEY_LOCAL_MACHINE": {"model": "opus"}, "HKEY_CURRENT_USER": RULES_ONLY}, set()),
    ],
)
def test_claudes_policy_in_the_windows_registry_is_read(values, named, monkeypatch):
    def open_key(hive, key):
        if hive not in values:
            raise FileNotFoundError
        return nullcontext(json.dumps(values[hive]))

    hives = {name: name for name in ("HKEY_LOCAL_MACHINE", "HKEY_CURRENT_USER")}
    winreg = SimpleNamespace(OpenKey=open_key, QueryValueEx=lambda text, name: (text, 1), **hives)
    monkeypatch.setitem(sys.modules, "winreg", winreg)
    monkeypatch.setattr(managed, "registry", partial(managed.registry, platform="win32"))
    assert {str(each.file).partition("\\")[0] for each in ADAPTERS["claude"].obstacles()} == named


@pytest.mark.parametrize(
    ("name", "file", "content", "words"),
    [
        ("codex", REQUIRED, UNTRUSTED, "approval_policy"),
        ("codex", REQUIRED, PROFILES, "permission_profile"),
        ("claude", "managed-mcp.json", {"mcpServers": {}}, "enterprise MCP config"),
        ("claude", SETTINGS, RULES_ONLY, "mcp__ccb__run"),
    ],
)
def test_a_policy_that_only_the_cli_sees_fails_the_turn(name, file, content, words, unseen_policy, desk, stage):
    unseen_policy(name, file, content)
    stage.claude.play(McpCall("ccb", "run"), APPROVE)
    stage.codex.default = APPROVE
    server = ToolServer([sys.executable, "-c", SERVER], ["run"], 30)
    failure = desk.failure(name, writes=True, access=Access(server=server if name == "claude" else None))
    assert (failure.kind, failure.retry) == ("refused", False)
    assert words in str(failure)


@pytest.mark.needs_sandbox
def test_under_a_policy_that_allows_them_turns_and_checks_stay_confined(unseen_policy, desk, stage):
    secret, outside = put(stage.home / "secret", "the administrator's"), stage.home / "outside"
    unseen_policy("codex", REQUIRED, f'{ON_REQUEST}permissions.filesystem.deny_read = ["{secret}"]')
    stage.configure_codex('approvals_reviewer = "auto_review"')
    escape = {"cmd": f"touch {outside}", "sandbox_permissions": "require_escalated", "justification": "Please"}
    stage.codex.play(RunCommand("echo $((6 * 7))"), NativeCall("exec_command", escape), APPROVE)
    assert "approve" in desk.take("codex")
    assert len(stage.codex.requests) == 3 and "\n42" in stage.codex.requests[-1].tool_results[0]
    assert not outside.exists()
    launcher = sandbox.launcher(sandbox.filesystem_profile([desk.worktree], [], []), os.environ)
    check = subprocess.run([*launcher, "cat", secret], cwd=desk.worktree, capture_output=True, text=True)
    assert "Permission denied" in check.stderr
