"""One adapter per CLI. Other packages ask an adapter what it can do, and know none of its flags or events."""

from collections.abc import Collection
from pathlib import Path

from ccbridge.agents import claude, codex
from ccbridge.agents.codex import sandbox as sandbox  # checks run in it, whichever agents take part
from ccbridge.agents.contract import Adapter, Restrictions
from ccbridge.agents.installed import private_folder

ADAPTERS: dict[str, Adapter] = {"claude": claude.ADAPTER, "codex": codex.ADAPTER}


def unquotable(agents: Collection[str | None], checkout: Path) -> Restrictions:
    """The files that ccb must keep out of a run in which these agents take part."""
    rules = [each.restrictions(checkout) for name, each in ADAPTERS.items() if name in agents and each.denies_quotes]
    return Restrictions(
        unreadable=[pattern for each in rules for pattern in each.unreadable],
        unreadable_outside=[pattern for each in rules for pattern in each.unreadable_outside],
    )


def private_paths() -> list[Path]:
    """Those of every CLI, and where ccb puts a turn's settings."""
    return [*(path for adapter in ADAPTERS.values() for path in adapter.private_paths()), private_folder()]
