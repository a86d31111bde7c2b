"""One adapter per CLI. Nothing outside this package knows their flags or events."""

from pathlib import Path

from ccbridge.agents.contract import Agent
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
        from ccbridge.agents.claude import Claude

        return Claude(settings, checkout, own_local_settings=own_local_settings)

    from ccbridge.agents.codex import Codex

    return Codex(settings, checkout, check_sandbox=check_sandbox)
