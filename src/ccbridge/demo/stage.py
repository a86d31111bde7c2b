"""The real CLIs in a throw-away home, talking to scripted models. The user's own home is never used."""

import os
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from ccbridge.core.errors import UsageError
from ccbridge.demo.script import Script
from ccbridge.demo.server import ModelServer
from ccbridge.system.platform import TEMP_VARIABLES, WINDOWS, home_variables
from ccbridge.system.programs import find_program

# For each CLI: its makers' Python package, its folder in there, and its npm package.
_SOURCES = {
    "claude": ("claude_agent_sdk", "_bundled", "@anthropic-ai/claude-code"),
    "codex": ("codex_cli_bin", "bin", "@openai/codex"),
}

_CODEX_CONFIG = """\
model_provider = "scripted"

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_API_KEY"
request_max_retries = 0
stream_max_retries = 0

[analytics]
enabled = false
"""


def real_cli(name: str) -> Path:
    package, folder, npm_package = _SOURCES[name]
    spec = find_spec(package)
    bundled = spec and spec.origin and find_program(f"./{name}", Path(spec.origin).parent / folder, None)
    found = bundled or find_program(name, None, None)
    if not found:
        raise UsageError(f"`{name}` is not installed. Install it with `npm install -g {npm_package}`.")
    return Path(os.path.normpath(found))


def sealed_environment(folder: Path) -> dict[str, str]:
    """It inherits only PATH and what the system needs, and has a new home and temp folder inside `folder`."""
    # Siblings, because Codex does not set up its helpers in a home that is inside the temp folder.
    home, temp = folder / "home", folder / "tmp"
    home.mkdir(parents=True, exist_ok=True)
    temp.mkdir(exist_ok=True)
    return {
        **home_variables(home),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        "LANG": "C.UTF-8",
        **dict.fromkeys([*TEMP_VARIABLES, "TMUX_TMPDIR", "CLAUDE_CODE_TMPDIR"], str(temp)),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "Demo",
        "GIT_AUTHOR_EMAIL": "demo@example.com",
        "GIT_COMMITTER_NAME": "Demo",
        "GIT_COMMITTER_EMAIL": "demo@example.com",
    }


class Stage:
    """`bin` is first on PATH and holds a launcher for each CLI, where scripts can be run. A stand-in may go there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.bin = self.folder / "bin"
        self.claude = Script()
        self.codex = Script()
        self.env = sealed_environment(self.folder)
        self.home = Path(self.env["HOME"])
        self.codex_config = self.home / ".codex" / "config.toml"

    def __enter__(self) -> Self:
        self.bin.mkdir(exist_ok=True)
        self.real = real = {name: real_cli(name) for name in _SOURCES}
        folders = [self.bin, *(program.parent for program in real.values() if WINDOWS)]
        for name in () if WINDOWS else real:
            launcher = self.bin / name
            launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(str(real[name]))} "$@"\n', encoding="utf-8")
            launcher.chmod(0o755)
        self._server = ModelServer(self.claude, self.codex)
        self.url = self._server.url
        self.env |= {
            "PATH": os.pathsep.join([*map(str, folders), self.env["PATH"]]),
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "dummy-key-for-the-scripted-model",
            "SCRIPTED_API_KEY": "dummy-key-for-the-scripted-model",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        }
        self.codex_config.parent.mkdir(exist_ok=True)
        self.codex_config.write_text(_CODEX_CONFIG.format(url=self.url), encoding="utf-8")
        return self

    def __exit__(self, *error: object) -> None:
        self._server.close()
