"""What `connect` refuses before any spend, and who pays."""

# ruff: noqa: F811

import base64
import json
import os
import shlex

import pytest
from portable import put_script
from test_agents import APPROVE, both, desk, put  # noqa: F401

from ccbridge.agents.claude.account import choose_account
from ccbridge.agents.claude.settings import Carried
from ccbridge.agents.codex.sandbox import SandboxUnavailable, require_sandbox
from ccbridge.agents.codex.settings import require_confined_rules
from ccbridge.core.errors import UsageError

KEY = "a-dummy-key-that-sits-in-the-environment"


def wrap(stage, name, before):
    """Runs a line of shell before each start of the real CLI."""
    put_script(stage.bin / name, f'{before}\nexec {shlex.quote(str(stage.real[name]))} "$@"')


@both
def test_a_missing_cli_is_named_with_its_install_command(name, desk, monkeypatch):
    monkeypatch.setenv("PATH", str(desk.folder))
    with pytest.raises(UsageError, match=f"`{name}` is not on PATH.*npm install"):
        desk.connect(name)


@both
def test_each_build_is_probed_once_and_an_old_one_is_refused(name, desk, stage):
    calls = desk.folder / "calls"
    wrap(stage, name, f'echo "$@" >> {calls.as_posix()}')
    desk.connect(name)
    calls.unlink()
    desk.connect(name)
    calls.touch()
    assert not any(word in calls.read_text() for word in ("--version", "--help", "features list"))

    wrap(stage, name, 'case "$*" in *--help) echo --json --print; exit;; esac')
    with pytest.raises(UsageError, match=r"too old: it lacks .*(--restricted|--ephemeral).*update"):
        desk.connect(name)


def test_a_codex_that_may_let_a_rule_leave_the_sandbox_is_refused(stage):
    require_confined_rules("0.99.0")
    put(stage.home / ".codex/rules/default.rules", 'prefix_rule(pattern=["touch"])')
    require_confined_rules("1.0.0-alpha.1")
    with pytest.raises(UsageError, match=r"too old.*outside the sandbox"):
        require_confined_rules("0.99.0")


@pytest.mark.parametrize(("name", "file"), [("claude", "settings.json"), ("codex", "config.toml")])
def test_broken_settings_are_named(name, file, desk, stage):
    put(stage.home / f".{name}" / file, "{ not valid")
    with pytest.raises(UsageError, match=f"{file} is not"):
        desk.connect(name)


@pytest.mark.parametrize("code", [0, 1])
def test_a_sandbox_that_runs_nothing_is_refused_with_its_reason(desk, stage, code):
    stage.wrap("codex", f'if "sandbox" in arguments: os.write(2, b"bwrap: no namespaces"); sys.exit({code})')
    for attempt in (require_sandbox, lambda: desk.connect("codex", check_sandbox=True)):
        with pytest.raises(SandboxUnavailable, match="bwrap: no namespaces"):
            attempt()
    stage.codex.play(APPROVE)
    assert "approve" in desk.take(desk.connect("codex", check_sandbox=False))


@pytest.mark.needs_sandbox
def test_a_working_sandbox_is_accepted(desk):
    require_sandbox()
    assert "SCRIPTED_API_KEY" in desk.connect("codex", check_sandbox=True).account


@pytest.fixture
def logged_out(stage, monkeypatch):
    """The vendors' own endpoints, so these tests take no turn."""
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    put(stage.home / ".codex/config.toml", "")


def subscribe(home):
    oauth = {"accessToken": "dummy", "expiresAt": 4e12, "scopes": ["user:inference"]}
    put(home / ".claude/.credentials.json", {"claudeAiOauth": oauth})
    claims = base64.urlsafe_b64encode(json.dumps({"email": "a@example.com"}).encode()).decode().rstrip("=")
    tokens = {"id_token": f"e30.{claims}.c2ln", "access_token": "dummy", "refresh_token": "dummy"}
    put(home / ".codex/auth.json", {"tokens": tokens, "last_refresh": "2999-01-01T00:00:00Z"})


@both
def test_a_cli_that_is_not_logged_in_is_refused(name, desk, logged_out):
    with pytest.raises(UsageError, match=f"not logged in. Run `{name}.* login`"):
        desk.connect(name)
    with pytest.raises(UsageError, match="`use_api_key` is set"):
        desk.connect(name, use_api_key=True)


@pytest.mark.parametrize(("cloud", "name"), [("MANTLE", "Mantle"), ("ANTHROPIC_GOOGLE_CLOUD", "Google Cloud")])
def test_a_cloud_pays_although_a_key_is_set(cloud, name):
    env = {f"CLAUDE_CODE_USE_{cloud}": "1", "ANTHROPIC_API_KEY": KEY}
    assert name in choose_account("claude", env, Carried(), use_api_key=True)[0]


def test_an_unset_provider_key_is_refused(desk, monkeypatch):
    monkeypatch.delenv("SCRIPTED_API_KEY")
    with pytest.raises(UsageError, match="SCRIPTED_API_KEY"):
        desk.connect("codex")


@pytest.mark.parametrize(
    ("name", "variable"),
    [("claude", "ANTHROPIC_API_KEY"), ("codex", "CODEX_API_KEY"), ("codex", "OPENAI_API_KEY")],
)
def test_a_subscription_pays_unless_the_key_was_chosen(name, variable, desk, stage, logged_out, monkeypatch):
    monkeypatch.setenv(variable, KEY)
    if variable == "OPENAI_API_KEY":  # Codex itself would not use it
        with pytest.raises(UsageError, match="use_api_key = true"):
            desk.connect(name)
    else:
        assert desk.connect(name).account == f"the key in {variable}"

    subscribe(stage.home)
    agent = desk.connect(name)
    assert agent.account.endswith(f"subscription ({variable} is ignored)")
    assert desk.connect(name, use_api_key=True).account == f"the key in {variable}"

    seen = desk.folder / "environment"
    wrap(stage, name, f'if [ "$1" = mcp ]; then echo []; else env > {seen.as_posix()}; fi; exit')
    desk.failure(agent)
    assert "CCBRIDGE_TURN=1" in seen.read_text()
    assert KEY not in seen.read_text()


@pytest.mark.parametrize(
    ("file", "content"),
    [
        (".claude/settings.json", {"env": {"ANTHROPIC_API_KEY": KEY}}),
        (".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}),
        (".claude.json", {"customApiKeyResponses": {"approved": [KEY[-20:]]}}),
    ],
)
def test_claudes_own_settings_can_choose_the_key(file, content, desk, stage, logged_out):
    subscribe(stage.home)
    os.environ["ANTHROPIC_API_KEY"] = KEY
    put(stage.home / file, content)
    assert desk.connect("claude").account.startswith("the key in ANTHROPIC_API_KEY")
