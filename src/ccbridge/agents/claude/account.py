"""Who pays for Claude's turns. A key that merely sits in the environment never displaces a subscription."""

import json
from collections.abc import Mapping
from urllib.parse import urlsplit

from ccbridge.agents.claude.settings import Carried, state_file
from ccbridge.agents.installed import probe
from ccbridge.core.errors import UsageError

_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
_CLOUDS = {
    "BEDROCK": "Bedrock",
    "VERTEX": "Vertex",
    "FOUNDRY": "Foundry",
    "MANTLE": "Bedrock Mantle",
    "ANTHROPIC_AWS": "AWS",
    "ANTHROPIC_GOOGLE_CLOUD": "Google Cloud",
}
_SUBSCRIPTION = "your Claude subscription"


def choose_account(
    program: str, env: dict[str, str], carried: Carried, *, use_api_key: bool
) -> tuple[str, dict[str, str]]:
    """Who pays, and the environment that makes it so."""
    for cloud, name in _CLOUDS.items():
        if env.get(f"CLAUDE_CODE_USE_{cloud}", "").lower() in ("1", "true", "yes", "on"):
            return f"your {name} account", env
    host = urlsplit(env.get("ANTHROPIC_BASE_URL", "")).hostname
    through = f" through {host}" if host not in (None, "api.anthropic.com") else ""
    key = next((name for name in _KEYS if env.get(name)), None)
    if "apiKeyHelper" in carried.settings:
        return (f"the key in {key}" if key else "the key from your apiKeyHelper") + through, env
    if key and (use_api_key or through or key in carried.env or _approved(env[key], env)):
        return f"the key in {key}{through}", env
    if use_api_key:
        raise UsageError("`use_api_key` is set for Claude, but ANTHROPIC_API_KEY is not. Set it.")

    keyless = {name: value for name, value in env.items() if name not in _KEYS}
    login = _SUBSCRIPTION if env.get("CLAUDE_CODE_OAUTH_TOKEN") else _login(program, keyless)
    if login is not None:
        return login + through + (f" ({key} is ignored)" if key else ""), keyless
    if key:
        return f"the key in {key}", env
    raise UsageError("Claude Code is not logged in. Run `claude auth login`, or set ANTHROPIC_API_KEY.")


def _login(program: str, env: Mapping[str, str]) -> str | None:
    try:
        status = json.loads(probe([program, "--restricted", "auth", "status"], env).stdout)
    except ValueError:  # not plainly logged out; the turn will tell
        status = {}
    if status.get("loggedIn") is False:
        return None
    if status.get("authMethod") == "third_party":  # one that is newer than ccb, or that an administrator chose
        return f"your account with the provider {status.get('apiProvider')}"
    return _SUBSCRIPTION if status.get("authMethod") == "claude.ai" else "your Claude Code login"


def _approved(key: str, env: Mapping[str, str]) -> bool:
    """Whether the user said yes when Claude Code asked about this key."""
    try:
        return key[-20:] in json.loads(state_file(env).read_bytes())["customApiKeyResponses"]["approved"]
    except (OSError, ValueError, LookupError, TypeError):
        return False
