"""One adapter per CLI. Nothing outside this package knows their flags or events."""

from pathlib import Path

from ccbridge.agents.contract import Agent, Restrictions
from ccbridge.config import AgentSettings
from ccbridge.core.records import AgentName


def connect(
    name: AgentName,
    settings: AgentSettings,
    checkout: Path,
    *,
    own_local_settings: bool,
    check_sandbox: bool = True,
) -> Agent:
    """The agent, once its CLI has shown that it can do a turn. Calls no model; raises `UsageError`.

    `own_local_settings` says that git does not track the checkout's `.claude/settings.local.json`,
    so the user wrote it and its commands may run.
    """
    if name == "claude":
        from ccbridge.agents.claude.agent import Claude

        return Claude(settings, checkout, own_local_settings=own_local_settings)

    from ccbridge.agents.codex.agent import Codex

    return Codex(settings, check_sandbox=check_sandbox)


def restrictions_on(name: str, checkout: Path) -> Restrictions:
    from ccbridge.agents.claude import settings as claude_settings
    from ccbridge.agents.codex import settings as codex_settings

    return claude_settings.restrictions(checkout) if name == "claude" else codex_settings.restrictions()


def private_paths() -> list[Path]:
    """Where the CLIs keep keys and conversations, and where ccb puts a turn's settings."""
    from ccbridge.agents.claude import settings as claude_settings
    from ccbridge.agents.codex import settings as codex_settings
    from ccbridge.agents.installed import private_folder

    return [*claude_settings.private_paths(), *codex_settings.private_paths(), private_folder()]


def key_variables() -> list[str]:
    """Variables that hold a CLI's credentials although their names may not say so."""
    from ccbridge.agents.codex.settings import load_config, provider_variables

    return ["ANTHROPIC_CUSTOM_HEADERS", *provider_variables(load_config())]
