"""Settings: flags over the project's `ccb.toml` over the user's. None is required."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import platformdirs
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError, model_validator

from ccbridge.core.errors import UsageError
from ccbridge.core.records import AgentName, Record
from ccbridge.core.secrets import Credentials

SETTINGS_FILE = "ccb.toml"

# A repository must not be able to run a command, or reach a private file, by being reviewed.
_USER_ONLY = ("notify", "share_transcript")

WakeChoice = Literal["auto", "mux_send_keys", "http_post", "none"]


class SettingsTable(Record):
    """A table that a person wrote: a misspelt key is an error, never a silent default."""

    model_config = ConfigDict(strict=True, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in known:
                nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
                raise ValueError(f"unknown setting `{key}`; did you mean `{nearest}`?")
        return table

    @classmethod
    def without_unknown(cls, table: Any) -> Any:
        """For settings that a run stored, so that removing a setting never damages the run."""
        if not isinstance(table, dict):
            return table
        kinds = {field.alias or name: field.annotation for name, field in cls.model_fields.items()}
        inner = {key: kind for key, kind in kinds.items() if isinstance(kind, type) and issubclass(kind, SettingsTable)}
        return {key: inner[key].without_unknown(v) if key in inner else v for key, v in table.items() if key in kinds}


class AgentSettings(SettingsTable):
    model: str | None = None
    effort: str | None = None
    native_schema: bool | None = None
    use_api_key: bool = False


class LiveSettings(SettingsTable):
    claude_wake: WakeChoice = "auto"
    codex_wake: WakeChoice = "auto"
    wake_url: str | None = None
    sampling: bool = True
    automatic_turns: PositiveInt = 10
    nudge_seconds: PositiveFloat = 180


class Settings(SettingsTable):
    checks: list[str | list[str]] = []
    setup: str | list[str | list[str]] = []
    sandbox: bool = True
    shell: bool = True
    parallel_checks: bool = False
    pass_env: list[str] = []
    copied: list[str] = Field(default=[], alias="copy")  # every pydantic model has a method of that name
    writable: list[str] = []
    keep_gb: NonNegativeFloat = 10
    allow: list[str] = []
    protect: list[str] = []
    withhold: list[str] = []
    share: list[str] = []
    writer: AgentName = "claude"
    reviewer: AgentName = "codex"
    rounds: PositiveInt = 3
    jobs: PositiveInt = 3
    plan_rounds: PositiveInt = 5
    debate_rounds: PositiveInt = 5
    turn_minutes: PositiveFloat = 30
    check_minutes: PositiveFloat = 20
    total_minutes: PositiveFloat = 180
    max_tokens: PositiveInt | None = None
    max_cost: PositiveFloat | None = None
    wait_for_quota: bool = False
    notify: str | list[str] | None = None
    native_schema: bool = True
    share_transcript: bool = False
    review_plans: Literal["when_invoked", "always", "never"] = "when_invoked"
    review_changes: Literal["never", "on_stop"] = "never"
    live: LiveSettings = LiveSettings.model_construct()
    claude: AgentSettings = AgentSettings.model_construct()
    codex: AgentSettings = AgentSettings.model_construct()

    def agent(self, name: AgentName) -> AgentSettings:
        """The agent's own table, with the shared defaults filled in."""
        own = self.claude if name == "claude" else self.codex
        if own.native_schema is None:
            return own.model_copy(update={"native_schema": self.native_schema})
        return own

    @property
    def setup_steps(self) -> list[str | list[str]]:
        return [self.setup] if isinstance(self.setup, str) else self.setup

    def credentials(self) -> Credentials:
        return Credentials(self.withhold, self.share)

    def overridden(self, **flags: Any) -> Self:
        return self.model_copy(update={name: value for name, value in flags.items() if value is not None})


def user_settings_path() -> Path:
    return platformdirs.user_config_path("ccbridge") / SETTINGS_FILE


def read_text(path: Path, limit: int = 1_000_000) -> str:
    """A file that a person saved, as text with plain newlines."""
    try:
        if not path.is_file():
            kind = "is not a regular file" if path.exists() else "does not exist"
            raise UsageError(f"{path} {kind}. Check the path.")
        if path.stat().st_size > limit:
            raise UsageError(f"{path} is over the limit of {limit:,} bytes. Give a shorter file.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def explain(error: ValidationError) -> str:
    """The first problem, in one line."""
    problem = error.errors()[0]
    where = ".".join(str(part) for part in problem["loc"] if "[" not in str(part) and part != "str")
    message = problem["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message


def load_settings(checkout: Path, project_text: str | None = None) -> Settings:
    """`project_text` stands in for the checkout's own file."""
    merged: dict[str, Any] = {}
    for path, text in ((user_settings_path(), None), (checkout / SETTINGS_FILE, project_text)):
        if text is None:
            text = read_text(path) if path.exists() else ""
        for key, value in _parse(text, path).items():
            if key in _USER_ONLY and path != user_settings_path():
                raise UsageError(f"A project's {SETTINGS_FILE} may not set `{key}`. Move it to {user_settings_path()}.")
            if key == "review_changes" and merged.get(key) == "never":
                continue  # it starts turns that nobody typed, so a project cannot overrule the user's no
            merged[key] = {**merged.get(key, {}), **value} if isinstance(value, dict) else value
    return Settings.model_validate(merged)


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(text)
        Settings.model_validate(table)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    except ValidationError as error:
        raise UsageError(f"Correct {path}: {explain(error)}") from error
    return table
