"""Settings that were given for one run: its limits, and its agents' models and efforts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ccbridge.config import Settings
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS

CHOICES = ("model", "effort")
_OF_CLAUDE = re.compile("claude|opus|sonnet|haiku", re.IGNORECASE)


def with_flags(settings: Settings, agents: Sequence[str], flags: Mapping[str, Any]) -> Settings:
    settings = settings.overridden(**{name: value for name, value in flags.items() if name not in CHOICES})
    for name in CHOICES:
        for given in flags.get(name, ()):
            whom, value = _addressed(name, given, agents)
            tables = {agent: getattr(settings, agent).model_copy(update={name: value}) for agent in whom}
            settings = settings.overridden(**tables)
    return settings


def _addressed(name: str, given: str, agents: Sequence[str]) -> tuple[Sequence[str], str]:
    """Without `AGENT=`, an effort is for all, and a model for the only agent or the one that its name suggests."""
    agent, sign, value = given.rpartition("=")
    if not value.strip() or (sign and agent not in AGENTS):
        raise UsageError(f"--{name} cannot be `{given}`. Give a value, alone or as claude=VALUE or codex=VALUE.")
    if sign and agent not in agents:
        raise UsageError(f"--{name} is for {agent}, which has no part in this run. Drop `{given}`.")
    if sign or (name == "model" and agents[1:]):
        return [agent or ("claude" if _OF_CLAUDE.search(value) else "codex")], value
    return agents, value
