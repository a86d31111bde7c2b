"""Looking at everything that the bridge needs. No model is called and no setting is changed."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ccbridge.agents import ADAPTERS, sandbox
from ccbridge.agents.contract import Connection
from ccbridge.agents.policy import require_allowed
from ccbridge.config import SETTINGS_FILE, Settings, load_settings
from ccbridge.core.errors import CcbError
from ccbridge.core.records import AGENTS, AgentName
from ccbridge.install.documents import open_document
from ccbridge.install.receipt import registered_slots
from ccbridge.install.registration import codex_distrust, slot_items
from ccbridge.live.mux import multiplexer
from ccbridge.live.status import describe_store
from ccbridge.repo.git import Repo

Status = Literal["ok", "warning", "failed"]
Results = Iterator[tuple[Status, str]]


class HealthCheck(NamedTuple):
    name: str
    status: Status
    detail: str  # for a problem, with its remedy


def examine(root: Path) -> list[HealthCheck]:
    subjects: dict[str, Callable[[], Results]] = {
        "settings": partial(_settings, root),
        "git": partial(_git, root),
        "registration": partial(_registration, root),
        **{name: partial(_cli, name, root) for name in AGENTS},
        "sandbox": lambda: _sandbox(root),
        "multiplexer": _multiplexer,
        "store": partial(_store, root),
    }
    with ThreadPoolExecutor() as pool:
        found = [check for checks in pool.map(_checks, subjects, subjects.values()) for check in checks]
    # A fault that stops several checks is told once, by the first: they are in order of what needs what.
    first = {check.detail: check for check in reversed(found) if check.status == "failed"}
    return [check for check in found if first.get(check.detail, check) is check]


def _checks(name: str, look: Callable[[], Results]) -> list[HealthCheck]:
    try:
        return [HealthCheck(name, *result) for result in look()]
    except CcbError as error:
        return [HealthCheck(name, "failed", str(error))]
    except OSError as error:
        return [HealthCheck(name, "failed", f"{error}. Fix that, then try again.")]


def _settings(root: Path) -> Results:
    live = load_settings(root).live
    if "http_post" in (live.claude_wake, live.codex_wake) and not live.wake_url:
        yield "failed", "`http_post` has no address. Set `wake_url` under [live] in ccb.toml."
    else:
        yield "ok", f"valid; wake-ups: {live.claude_wake} for Claude, {live.codex_wake} for Codex"


def _git(root: Path) -> Results:
    if (repo := Repo(root)).has_git:
        repo.tracks(SETTINGS_FILE)  # reads the index
    yield "ok", "it can read this checkout" if repo.has_git else "this folder is in no repository"


def _registration(root: Path) -> Results:
    if not (slots := registered_slots(root)):
        yield "warning", "This project is not set up for the tools inside both CLIs. If you want those, run `ccb init`."
    for slot in slots:
        stale = [item for item in slot_items(root, slot) if not item.is_in(open_document(Path(item.file)))]
        for file in dict.fromkeys(item.file for item in stale):
            what = " and ".join(dict.fromkeys(item.what for item in stale if item.file == file))
            yield "failed", f"Missing or different in {file}: {what}. Run `ccb init --slot {slot}`."
        if not stale:
            yield "ok", f"slot {slot} is registered with both CLIs"
    if slots and (distrust := codex_distrust(root)):
        yield "failed", distrust


def _cli(name: AgentName, root: Path) -> Results:
    try:
        settings = load_settings(root)
    except CcbError:
        settings = Settings()  # the problem has a line of its own
    obstacles = list(ADAPTERS[name].obstacles())
    require_allowed(name, obstacles, "answer")
    yield from (("warning", obstacle.with_remedy(name)) for obstacle in obstacles)
    connection = Connection(settings.agent(name), root, lambda path: Repo(root).is_untracked(path), check_sandbox=False)
    agent = ADAPTERS[name].connect(connection)
    yield "ok", f"{agent.version}, with every flag that ccb needs; uses {agent.account}"


def _sandbox(root: Path) -> Results:
    try:
        sandbox.require_sandbox()
    except sandbox.SandboxUnavailable as error:
        if load_settings(root).sandbox:
            yield "failed", f"{error} {sandbox.WITHOUT_SANDBOX}"
        else:
            yield "warning", f"{error} Your checks run without it, but Codex's turns and --prove need it."
    else:
        yield "ok", "Codex's sandbox starts"


def _multiplexer() -> Results:
    if found := multiplexer():
        yield "ok", found
    else:
        yield "warning", "None found. For `ccb start`, install tmux (psmux on Windows), or use two terminals."


def _store(root: Path) -> Results:
    store = describe_store(root)
    yield "ok", f"{store['path']}; headless auto-reply is {'on' if store['auto_reply'] else 'off'}"
    if store["held"]:
        yield "warning", "Wake-ups and auto-replies are held. Release them with `ccb broker start`."
    for slot in store["slots"]:
        for status, detail in _slot(slot):
            yield status, f"slot {slot['slot']}: {detail}"


def _slot(slot: dict[str, Any]) -> Results:
    unread = ", ".join(f"{slot['unread'][side]} unread by {side}" for side in AGENTS)
    yield "ok", f"{slot['mode']}, {slot['messages']} stored, {unread}"
    for side in AGENTS:
        peers = [peer for peer in slot["peers"] if peer["side"] == side]
        if not peers:
            yield "ok", f"{side} is not open"
        for peer in peers:
            yield "ok", f"{side} is open (process {peer['pid']}); wake method: {peer['wake']}"
            if error := peer["wake_error"]:
                yield "failed", f"waking {side} failed ({error}). Restart it, or ask it to check its messages."
        if len(peers) > 1:
            yield "warning", f"{side} is open {len(peers)} times. Close the others, or give each its own --slot."
        auto = slot["auto_reply"][side]
        state = "on" if auto["auto_reply_enabled"] else f"off ({auto['auto_reply_disabled_reason']})"
        yield "ok", f"auto-reply for {side} is {state}"
        if error := auto["auto_reply_last_error"]:
            yield "warning", f"the last auto-reply for {side} failed ({error}). Fix that, then send again."
