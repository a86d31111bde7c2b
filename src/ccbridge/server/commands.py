"""Which setup and checks a conversation's run gets."""

import json

from ccbridge.config import SETTINGS_FILE, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.server.consent import can_ask, require_consent
from ccbridge.server.offered_commands import OfferedCommands, in_title, offered_commands, spelt
from ccbridge.server.run_arguments import WritingArguments
from ccbridge.server.tools import Call, Json

_CODEX_SHOWS, _CODEX_WIDTH = 3, 55  # arguments, and characters of each


async def approved_commands(call: Call, given: WritingArguments) -> Json:
    """The request's `checks` and `setup`. The user's settings always win, and nothing else runs unless they saw it."""
    root = call.side.box.root
    settings = load_settings(root)
    offered = offered_commands(root, settings)
    for name in (name for name in OfferedCommands._fields if getattr(settings, name) and getattr(given, name)):
        if spelt(getattr(given, name)) != getattr(offered, name):
            raise UsageError(
                f"Nothing was started: {SETTINGS_FILE} sets other `{name}`, and only the user may change them. "
                f"Call again with {offered.as_arguments}."
            )
    if given.no_checks and given.checks:
        raise UsageError("`checks` and `no_checks` contradict each other. Drop one.")
    is_own = any(
        spelt(getattr(given, name) or []) not in ([], getattr(offered, name)) for name in OfferedCommands._fields
    )
    checks = [] if settings.checks or given.no_checks else given.checks or offered.checks
    setup = [] if settings.setup else given.setup or ([] if is_own or not checks else offered.setup)
    if is_own:
        was_seen = all(
            _is_in_dialog(call, name, whole=True) for name in OfferedCommands._fields if getattr(given, name)
        )
    else:
        was_seen = _is_in_dialog(call, "checks", whole=False) or (call.side.name == "claude" and in_title == [offered])
    # In the sandbox, they can do no more than the writer's own shell.
    if (checks or setup) and not (was_seen and can_ask(call) and settings.sandbox):
        if not (can_ask(call) or given.checks or given.setup):
            return {}  # the run is refused, with the proposal
        await require_consent(call, "run these as the setup and checks, in a copy of the project", [*setup, *checks])
    return {"checks": checks, "setup": setup}


def _is_in_dialog(call: Call, name: str, *, whole: bool) -> bool:
    sent = call.params.arguments or {}
    fits = name in sorted(sent)[:_CODEX_SHOWS] and not (whole and len(json.dumps(sent[name])) > _CODEX_WIDTH)
    return bool(sent.get(name)) and (call.side.name == "claude" or fits)
