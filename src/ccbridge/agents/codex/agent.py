"""Codex as an agent: inside its sandbox, never asking to leave it, with nobody's extensions."""

import glob
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ccbridge.agents.codex.events import CodexEvents
from ccbridge.agents.codex.log import LOG_FILTER, Log, has_compacted, in_denied_folder, take_log
from ccbridge.agents.codex.policy import SERVER
from ccbridge.agents.codex.sandbox import filesystem_profile, require_sandbox
from ccbridge.agents.codex.session import Thread, delete_abandoned_threads
from ccbridge.agents.codex.settings import (
    CODEX,
    choose_account,
    codex_home,
    denied_paths,
    denies_whole,
    load_config,
    override,
    provider_variables,
    require_confined_rules,
)
from ccbridge.agents.contract import READER_PROMPT, Connection, Session, ToolServer, Trace, Turn
from ccbridge.agents.environment import NO_REPOSITORY, turn_environment
from ccbridge.agents.failures import overflow
from ccbridge.agents.installed import complaint, describe, private_folder, probe
from ccbridge.agents.stream import end_of_stderr, follow
from ccbridge.core.errors import TurnFailure, UsageError
from ccbridge.system.platform import TEMP_VARIABLES

_HEADLESS = ("--json", "--skip-git-repo-check")
_NEEDED_FLAGS = (*_HEADLESS, "--ephemeral", "--output-schema", "--disable")
# With the last one on, a refused connection is retried for ever.
_FEATURES_OFF = ("hooks", "plugins", "apps", "unbounded_connection_retries")
_FEATURES_OFF_IF_KNOWN = (
    "agent_message_board",
    "agent_message_board_mcp",
    "browser_use",
    "computer_use",
    "context_management",
    "default_mode_request_user_input",
    "deferred_executor",
    "goals",
    "image_generation",
    "memories",
    "multi_agent_v2",  # which outranks `agents.enabled`
    "request_permissions_tool",
    "shell_snapshot",
    "skill_mcp_dependency_install",
    "sleep_tool",
    "token_budget",  # whose tool drops the request from the context
)
_SETTINGS = (
    *override("approval_policy", "never"),  # the flag of this name is silently ignored
    *override("approvals_reviewer", "user"),  # where a policy forbids `never`, no model may approve instead
    *override("notify", []),
    *override("analytics.enabled", False),
    *override("agents.enabled", False),
    *override("tools.experimental_request_user_input.enabled", False),
    *override("skills.include_instructions", False),
    *override("project_doc_max_bytes", 0),  # the prompt already holds the project's instructions
    *override("allow_login_shell", False),  # a login shell resets PATH
    *override("shell_environment_policy.ignore_default_excludes", False),
)
# The other two blocks list paths that differ from run to run, and would keep all that follows out of the cache.
_AS_READER = (
    *override("model_instructions_file", str(READER_PROMPT)),
    *override("include_permissions_instructions", False),
    *override("include_environment_context", False),
)
_VERDICT_EFFORT = "high"  # its models' own default is low
_PROMPT_REFUSED = "Instructions are not valid"  # as ChatGPT's backend answered any but its own until January 2026


class Codex:
    def __init__(self, connection: Connection) -> None:
        self._program = CODEX.locate()
        self._settings = settings = connection.settings
        config = load_config()
        self._model = settings.model or config.get("model")
        self._effort = settings.effort or config.get("model_reasoning_effort")
        self._takes_own_prompt = True
        self._credentials = provider_variables(config)
        self._denied = denied_paths(config)
        self._has_network = config.get("sandbox_workspace_write", {}).get("network_access") is True
        self._excluded = config.get("shell_environment_policy", {}).get("exclude", [])
        env = turn_environment("codex", os.environ)
        env |= {name: os.environ[name] for name in self._credentials if name in os.environ}
        with ThreadPoolExecutor() as pool:
            account = pool.submit(choose_account, self._program, env, config, use_api_key=settings.use_api_key)
            sandbox = pool.submit(require_sandbox, env) if connection.check_sandbox else None
            version, usage, features = describe(
                self._program, env, ["--version"], ["exec", "--help"], ["features", "list", *_SETTINGS]
            )
            self.version = version.strip().rpartition(" ")[2]
            CODEX.require_support(self.version, _NEEDED_FLAGS + _FEATURES_OFF, f"{usage} {features}")
            require_confined_rules(self.version)
            unwanted = [name for name in _FEATURES_OFF + _FEATURES_OFF_IF_KNOWN if name in features.split()]
            self._features_off = [f"--disable={name}" for name in unwanted]
            self._managed_servers = self._list_servers(env) - set(config.get("mcp_servers", {}))
            self.account, self._env = account.result()
            if sandbox:
                sandbox.result()
        self._has_clear_log = True
        delete_abandoned_threads(self._delete_thread)

    def take(self, turn: Turn, trace: Trace) -> str:
        trace.model, trace.effort = self._model, self._effort_of(turn)  # the events name neither
        has_own_prompt = self._takes_own_prompt and not turn.writes
        try:
            return self._take(turn, trace)
        except TurnFailure as failure:
            if not (has_own_prompt and _PROMPT_REFUSED in str(failure)):
                raise
            self._takes_own_prompt = False
            raise TurnFailure(
                "transient", "Codex's provider takes only its own system prompt.", retry=True
            ) from failure

    def _effort_of(self, turn: Turn) -> str | None:
        return self._effort or (_VERDICT_EFFORT if turn.is_verdict else None)

    def _take(self, turn: Turn, trace: Trace) -> str:
        # A kept thread shows a compaction too, but deleting it takes a tenth of a second.
        keeps_thread = turn.keeps_session or (turn.must_see_all and not self._has_clear_log)
        with (
            tempfile.TemporaryDirectory(prefix="ccb-", ignore_cleanup_errors=True) as temp,
            Thread(turn, self._delete_thread) as thread,
        ):
            thread.restore()
            events = CodexEvents(turn, trace, thread.started if keeps_thread else lambda thread_id: None)
            # On macOS the sandbox refuses a writable folder whose path has a link in it.
            env = self._env | dict.fromkeys(TEMP_VARIABLES, os.path.realpath(temp))
            env |= NO_REPOSITORY if turn.access.unreadable else {}
            env |= {"RUST_LOG": LOG_FILTER} if turn.must_see_all else {}
            try:
                follow("codex", self._command(turn, keeps_thread=keeps_thread), env, turn, trace, events.add)
            finally:
                log = take_log(turn) if turn.must_see_all else None
        if turn.keeps_session and thread.id and thread.transcript:
            trace.session = Session(id=thread.id, transcript=str(thread.transcript), spent=events.session_usage)
        if log and log.compacted:
            raise overflow("codex")
        answer = events.answer(end_of_stderr(turn, env))
        if log:
            self._require_sight(turn, log, thread.transcript)
        return answer

    def _require_sight(self, turn: Turn, log: Log, rollout: Path | None) -> None:
        attempts = in_denied_folder(log.attempts) if denies_whole(self._denied, turn.worktree) else log.attempts
        attempts.require_access("codex")
        if log.is_understood:
            return
        self._has_clear_log = False
        if rollout is None:
            unknown = f"Codex {self.version} did not say whether it kept the whole request in sight."
            raise TurnFailure("transient", f"{unknown} If this repeats, update ccb.", retry=True)
        if has_compacted(rollout):
            raise overflow("codex")

    def _command(self, turn: Turn, *, keeps_thread: bool) -> list[str]:
        # The user may trust a folder above the worktree, which would load the copy's own settings.
        untrusted = override("projects", {str(turn.worktree.resolve()): {"trust_level": "untrusted"}})
        settings = [*self._features_off, *_SETTINGS, *untrusted]
        argv = [self._program, "exec", *_HEADLESS, *self._confinement(turn), *settings]
        # Read again for each turn, since the user may add or remove a server during a run.
        argv += _servers(sorted({*self._managed_servers, *load_config().get("mcp_servers", {})}), turn.access.server)
        argv += _skills_off(turn.worktree)
        own_filter = {"RUST_LOG": self._env.get("RUST_LOG")} if turn.must_see_all else {}
        argv += self._shell_variables({**own_filter, **turn.access.variables})
        if self._settings.model:
            argv.append(f"--model={self._settings.model}")
        if effort := self._effort_of(turn):
            argv += override("model_reasoning_effort", effort)
        argv += _AS_READER if self._takes_own_prompt and not turn.writes else []
        argv += override("web_search", "disabled") if turn.is_verdict else []  # 11 kB; its own review does the same
        if turn.schema is not None:
            schema = turn.folder.absolute() / "schema.json"
            schema.write_text(json.dumps(turn.schema), encoding="utf-8")
            argv += ["--output-schema", str(schema)]
        argv += [] if keeps_thread else ["--ephemeral"]
        return [*argv, *(["resume", turn.session.id] if turn.session else []), "-"]

    def _shell_variables(self, variables: Mapping[str, str | None]) -> list[str]:
        given = {name: value for name, value in variables.items() if value is not None}
        removed = [*self._excluded, *NO_REPOSITORY, *(name for name in variables if name not in given)]
        return [
            *override("shell_environment_policy.set", given | dict.fromkeys(self._credentials, "")),
            *override("shell_environment_policy.exclude", removed),
        ]

    def _delete_thread(self, thread_id: str) -> bool:
        argv = [self._program, "delete", "--force", thread_id, *self._features_off, *_SETTINGS]
        return probe(argv, self._env).returncode == 0

    def _confinement(self, turn: Turn) -> list[str]:
        """A profile, since `--sandbox` would discard the denied paths."""
        # A command that the user's rules allow leaves the sandbox, unless some path is denied. So one always is.
        unreadable = [private_folder(), *turn.access.unreadable]
        writable: list[Path | str] = [turn.worktree.resolve(), ":tmpdir", *turn.access.writable] if turn.writes else []
        profile = {
            "filesystem": filesystem_profile(writable, unreadable, turn.access.read_only) | self._denied,
            "network": {"enabled": turn.writes and self._has_network},
        }
        return override("permissions.ccbridge-turn", profile) + override("default_permissions", "ccbridge-turn")

    def _list_servers(self, env: Mapping[str, str]) -> set[str]:
        """Also those that an administrator's settings add."""
        # Listing contacts each enabled HTTP server, so those already known are turned off first.
        known = _servers(load_config().get("mcp_servers", {}))
        done = probe([self._program, "mcp", "list", "--json", *self._features_off, *_SETTINGS, *known], env)
        if done.returncode != 0:
            raise UsageError(f"Codex rejects its settings: {complaint(done)}. Correct them.")
        return {server["name"] for server in json.loads(done.stdout)}


def _servers(turned_off: Iterable[str], own: ToolServer | None = None) -> list[str]:
    table: dict[str, object] = {name: {"enabled": False} for name in turned_off}
    if own is None:
        return override("mcp_servers", table)
    table[SERVER] = {
        "command": own.argv[0],
        "args": list(own.argv[1:]),
        "required": True,
        "tool_timeout_sec": own.seconds,
        "default_tools_approval_mode": "approve",
    }
    # Otherwise the model sees no description of the tools, and a call returns "still running" after 30 seconds.
    direct = override("features.code_mode.direct_only_tool_namespaces", [f"mcp__{SERVER}"])
    return override("mcp_servers", table) + direct


def _skills_off(worktree: Path) -> list[str]:
    """`$name` in a prompt would pull in that skill, even from an untrusted project. No switch covers all."""
    homes = (worktree / ".agents", worktree / ".codex", Path.home() / ".agents", codex_home())
    # Not Path.glob, which raises when a folder vanishes: a Codex that is starting replaces its built-in skills.
    skills = {
        (home / name).resolve()
        for home in homes
        for name in glob.glob("skills/*/**/SKILL.md", root_dir=home, recursive=True, include_hidden=True)
    }
    return override("skills.config", [{"path": str(path), "enabled": False} for path in sorted(skills)])
