"""A turn inherits the user's environment, less what ties it to another session, repository or vendor."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from ccbridge.core.records import AgentName

_HOST_SESSION = (
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_MESSAGING_*",
    "CLAUDE_CODE_PLUGIN_*",
    "CLAUDE_CODE_SESSION_*",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_EFFORT",
    "CLAUDE_ENV_FILE",
    "CLAUDE_PID",
    "CLAUDE_PLUGIN_*",
    "CLAUDE_PROJECT_DIR",
    "CODEX_CI",
    "CODEX_INTERNAL_ORIGINATOR_OVERRIDE",
    "CODEX_PERMISSION_PROFILE",
    "CODEX_SANDBOX*",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "TMUX",
    "TMUX_PANE",
)
_OTHER_REPOSITORY = (
    "GIT_*_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
    "OLDPWD",
    "PWD",
)
_VENDORS = {"claude": ("ANTHROPIC_*", "CLAUDE_*"), "codex": ("*OPENAI_*", "CODEX_*")}
_SECRETS = ("*KEY*", "*TOKEN*", "*SECRET*", "*PASSWORD*")
# A CLI runs git outside any sandbox. Commands can write a copy's .git, whose settings could name a program.
NO_REPOSITORY = {"GIT_DIR": os.devnull}
_SHORTEST_SECRET = 12  # shorter values, such as "1" or "true", are also ordinary words


def turn_environment(agent: AgentName, inherited: Mapping[str, str]) -> dict[str, str]:
    foreign = tuple(pattern for vendor, patterns in _VENDORS.items() if vendor != agent for pattern in patterns)
    kept = {name: value for name, value in inherited.items() if not (points_elsewhere(name) or _matches(name, foreign))}
    return kept | {"CCBRIDGE_TURN": "1"}


def outside_any_session(inherited: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in inherited.items() if not _matches(name, _HOST_SESSION)}


def points_elsewhere(name: str) -> bool:
    """Whether the variable ties a program to the user's session or repository."""
    return _matches(name, _HOST_SESSION + _OTHER_REPOSITORY)


def is_a_vendors(name: str) -> bool:
    return any(_matches(name, patterns) for patterns in _VENDORS.values())


def without_secrets(text: str, env: Mapping[str, str]) -> str:
    """Some endpoints repeat the rejected key in their error."""
    for name, value in env.items():
        if len(value) >= _SHORTEST_SECRET and _matches(name, _SECRETS):
            text = text.replace(value, f"${name}")
    return text


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
