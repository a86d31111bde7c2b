"""A relay that is resumed with another writer, other commands, or other settings for them."""

from ccbridge.checks.protection import Protection
from ccbridge.checks.shell import parse_command
from ccbridge.config import load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.records import other
from ccbridge.core.text import some
from ccbridge.repo.git import Repo
from ccbridge.workflows.relay.prepare import scripts_of
from ccbridge.workflows.relay.records import Course, RelaySpec, RelayState
from ccbridge.workflows.shared.contract import Replacements
from ccbridge.workflows.shared.preparing import typed_in

_FOR_COMMANDS = ("copied", "writable", "pass_env", "sandbox", "shell")
_UNCONFINED = "The settings now say `sandbox = false`, so commands run unconfined since the resume."


def change_course(repo: Repo, earlier: RelaySpec, state: RelayState, given: Replacements) -> RelaySpec:
    """Scripts that the earlier commands ran stay protected."""
    spec, here = _with_present_settings(repo, earlier), typed_in(repo)
    checks, setup = list(map(parse_command, given.checks)), [parse_command(each) for each in given.setup if each]
    scripts = scripts_of(repo, [*checks, *setup], here)
    protection = Protection(scripts, spec.settings.allow)
    if edited := [file.path for file in state.files if file.path in protection]:
        raise UsageError(
            f"The new commands run {some(edited)}, which the writer has changed. Read `ccb diff {state.run}`, then "
            f"add --allow {edited[0]} if that is right, or name another command."
        )
    if checks:
        spec = spec.changed(checks=checks, checks_in=here)
    if given.setup:
        spec = spec.changed(setup=setup, setup_in=here)
    if given.writer:
        spec = spec.changed(author=given.writer, reviewers=[other(given.writer)])
    has_new_commands = _commands(spec) != _commands(earlier)
    if not has_new_commands and spec.author == earlier.author:
        return earlier
    author, reviewer = earlier.seats(state.rounds + 1)
    course = Course(
        after_round=state.rounds,
        earlier_author=author,
        earlier_reviewer=reviewer,
        has_new_commands=has_new_commands,
        has_note=given.has_note,
    )
    return spec.changed(courses=[*spec.courses, course], protected=[*spec.protected, *scripts])


def _with_present_settings(repo: Repo, spec: RelaySpec) -> RelaySpec:
    """A failing baseline names these, so a user who has just set one expects it to count."""
    present = load_settings(repo.root)
    share = list(dict.fromkeys([*spec.settings.share, *(path for path in present.share if path.startswith("~"))]))
    settings = spec.settings.overridden(share=share, **{name: getattr(present, name) for name in _FOR_COMMANDS})
    warnings = [_UNCONFINED] if spec.settings.sandbox and not settings.sandbox else []
    return spec.changed(settings=settings, warnings=[*spec.warnings, *warnings])


def _commands(spec: RelaySpec) -> list[object]:
    settings = [getattr(spec.settings, name) for name in (*_FOR_COMMANDS, "share")]
    return [spec.checks, spec.checks_in, spec.setup, spec.setup_in, *settings]
