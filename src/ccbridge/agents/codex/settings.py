"""What a turn needs to know of the user's Codex settings: the provider, who pays, and the command rules."""

import ast
import glob
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from ccbridge.agents.codex.policy import forbidden_prefixes
from ccbridge.agents.contract import Restrictions
from ccbridge.agents.installed import Program, complaint, probe
from ccbridge.config import read_text
from ccbridge.core.errors import UsageError
from ccbridge.system.managed import codex_folder

CODEX = Program("codex", "npm install -g @openai/codex@latest")
_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
_DENIALS = ("deny", "none")
_CONFINES_RULES = (0, 173)  # the oldest that was seen to

Config = dict[str, Any]


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def private_paths() -> list[Path]:
    """Not the whole folder, which also holds programs that Codex runs inside its sandbox."""
    names = "auth.json .credentials.json .env config.toml secrets history.jsonl sessions shell_snapshots"
    return [codex_home() / name for name in names.split()]


def restrictions() -> Restrictions:
    inside, outside = [], []
    for path, access in denied_paths(load_config()).items():
        for part in access if isinstance(access, dict) else [""]:
            if not path.startswith(":"):
                outside.append(os.path.expanduser(os.path.join(path, part).rstrip("/")))
            elif path.endswith("_roots") and part:
                inside.append(f"/{part.removeprefix('./')}")
    return Restrictions(unreadable=inside, unreadable_outside=outside, commands=list(_forbidden_commands()))


def load_config() -> Config:
    config: Config = {}
    for path in (codex_folder() / "config.toml", codex_home() / "config.toml"):
        try:
            config |= tomllib.loads(read_text(path)) if path.exists() else {}
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    return config


def override(key: str, value: object) -> list[str]:
    """A Codex setting for one run. Codex splits `key` at every dot, so names and paths belong in `value`."""
    return ["-c", f"{key}={_toml(value)}"]


def _toml(value: object) -> str:
    """Importing tomlkit for this would add 9 ms to every review."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml_key(key)}={_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key)


def provider_variables(config: Config) -> list[str]:
    """The variables that hold the provider's credentials, whatever they are called."""
    provider = _provider(config)
    return [name for name in (provider.get("env_key"), *provider.get("env_http_headers", {}).values()) if name]


def choose_account(
    program: str, env: dict[str, str], config: Config, *, use_api_key: bool
) -> tuple[str, dict[str, str]]:
    """Who pays, and the environment that makes it so. A stray key never displaces a login."""
    name, provider = config.get("model_provider", "openai"), _provider(config)
    if variable := provider.get("env_key"):
        if not env.get(variable) and not (codex_home() / ".env").exists():
            raise UsageError(f"Codex's provider `{name}` takes its key from {variable}. Set that variable.")
        return f"the key in {variable} through the provider {name}", env
    if name != "openai" and not provider.get("requires_openai_auth"):
        return f"your Codex provider {name}", env

    key = next((variable for variable in _KEYS if env.get(variable)), None)
    if key and (use_api_key or config.get("forced_login_method") == "api"):
        return f"the key in {key}", env | {"CODEX_API_KEY": env[key]}  # the only one that outranks a login
    if use_api_key:
        raise UsageError("`use_api_key` is set for Codex, but CODEX_API_KEY is not. Set it.")
    if key == "CODEX_API_KEY" and (provider or config.get("openai_base_url")):
        return f"the key in {key} through your endpoint", env

    keyless = {variable: value for variable, value in env.items() if variable not in _KEYS}
    if login := _login(program, keyless):
        return login + (f" ({key} is ignored)" if key else ""), keyless
    if key == "CODEX_API_KEY":
        return f"the key in {key}", env
    if config.get("openai_base_url"):
        return "your endpoint, without a login", keyless
    raise UsageError(
        "Codex is not logged in. Run `codex login`, or set CODEX_API_KEY. "
        "OPENAI_API_KEY counts only with `use_api_key = true` under [codex] in ccb.toml."
    )


def denied_paths(config: Config) -> Config:
    """What the user's default permission profile hides, in the shape of its `filesystem` table."""
    profiles = dict(config.get("permissions", {}))
    name, denied = config.get("default_permissions"), Config()
    while profile := profiles.pop(name, None):
        for path, access in profile.get("filesystem", {}).items():
            if isinstance(access, dict) and denied.get(path) != "deny":
                if below := {part: "deny" for part in access if access[part] in _DENIALS}:
                    denied[path] = below | denied.get(path, {})
            elif access in _DENIALS and path != ":root":  # alone, that one would hide every program
                denied[path] = "deny"
        name = profile.get("extends")
    return denied


def denies_whole(denied: Config, folder: Path) -> bool:
    """Whether `denied_paths` hide all of the folder that Codex works in."""
    for path, access in denied.items():
        start = str(folder) if path.endswith("_roots") else os.path.expanduser(path)
        for part in access if isinstance(access, dict) else [""]:
            hidden = Path(start, part.removesuffix("**"))
            if hidden.is_absolute() and folder.resolve().is_relative_to(hidden.resolve()):
                return True
    return False


def require_confined_rules(version: str) -> None:
    """No flag shows whether a Codex keeps an `allow` rule's command in the sandbox, so its version has to."""
    number = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if number < _CONFINES_RULES and (files := _rule_files()):
        raise UsageError(
            f"`codex` {version} is too old: an `allow` rule in {files[0].parent} could run a command outside "
            "the sandbox. Run `codex update`."
        )


def _forbidden_commands() -> Iterator[str]:
    """Also those that need approval, which nobody is there to give."""
    prefixes = list(forbidden_prefixes())
    for path in _rule_files():
        with suppress(SyntaxError, UsageError):
            for rule in _rules(read_text(path)):
                if rule.get("decision") in ("forbidden", "prompt"):
                    prefixes.append([[word] if isinstance(word, str) else word for word in rule.get("pattern", [])])
    for choices in prefixes:
        yield from (glob.escape(" ".join(words)) + rest for words in product(*choices) for rest in ("", " *"))


def _rule_files() -> list[Path]:
    return [path for folder in (codex_folder(), codex_home()) for path in folder.glob("rules/*.rules")]


def _rules(source: str) -> Iterator[Config]:
    """The arguments of each plain rule. Starlark's syntax is a subset of Python's."""
    for statement in ast.parse(source).body:
        match statement:
            case ast.Expr(ast.Call(func=ast.Name("prefix_rule"), args=[], keywords=keywords)):
                with suppress(ValueError):
                    yield {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}


def _provider(config: Config) -> Config:
    provider: Config = config.get("model_providers", {}).get(config.get("model_provider"), {})
    return provider


def _login(program: str, env: Mapping[str, str]) -> str | None:
    said = complaint(probe([program, "login", "status"], env))
    if "Not logged in" in said:
        return None
    if "ChatGPT" in said:
        return "your ChatGPT subscription"
    return "the API key stored by `codex login`" if "API key" in said else "your Codex login"
