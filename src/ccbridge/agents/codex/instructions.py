"""Which instruction files Codex loads."""

import tomllib
from collections.abc import Callable
from contextlib import suppress

from ccbridge.agents.codex.settings import codex_home, load_config
from ccbridge.agents.contract import InstructionFiles
from ccbridge.core.errors import UsageError

_NAMES = ("AGENTS.override.md", "AGENTS.md")
_FALLBACKS = "project_doc_fallback_filenames"


def instruction_files(read: Callable[[str], str]) -> InstructionFiles:
    listed: object = None
    with suppress(UsageError):  # reported when Codex is connected
        listed = load_config().get(_FALLBACKS)
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        listed = tomllib.loads(read(".codex/config.toml")).get(_FALLBACKS, listed)
    names = [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
    fallbacks = [name for name in names if name.strip(".") and "/" not in name]
    personal = []
    for name in _NAMES:
        with suppress(OSError):
            personal += [codex_home() / name] if (codex_home() / name).stat().st_size else []
    # No setting keeps the user's own file out of a turn.
    return InstructionFiles(in_each_folder=[[*_NAMES, *fallbacks]], personal=personal[:1], loads_personal=True)
