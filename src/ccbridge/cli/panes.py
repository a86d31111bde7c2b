"""`ccb start`, `stop` and `restart`."""

import sys
from pathlib import Path

import click

from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS
from ccbridge.install.receipt import registered_slots
from ccbridge.install.registration import register
from ccbridge.live.mux import multiplexer
from ccbridge.panes.session import Launch, PaneSession, agent_command, sessions_on
from ccbridge.places import workspace_root
from ccbridge.system.programs import find_program
from ccbridge.system.spelling import join_command, split_command


def _sessions(name: str | None, slot: object) -> list[PaneSession]:
    """Without a name, those that run on the slot, if any do."""
    root = workspace_root(Path.cwd())
    on_slot = sessions_on(root, str(slot)) if slot and name is None else []
    return on_slot or [PaneSession(root, "bridge" if name is None else name)]


def _session(name: str | None, slot: object) -> PaneSession:
    first, *others = sessions = _sessions(name, slot)
    if others:
        raise UsageError(f"{', '.join(each.name for each in sessions)} all run on the slot `{slot}`. Name one.")
    return first


def _words(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str] | None:
    try:
        return None if text is None else split_command(text)
    except ValueError as error:
        raise UsageError(f"{parameter.opts[0]} cannot be read: {error}. Correct its quotes.") from error


_name = click.argument("name", required=False)
_slot = click.option("--slot", metavar="NAME", help="The conversation that both agents join.")
_claude_args = click.option("--claude-args", metavar="TEXT", callback=_words, help="More arguments for claude.")
_codex_args = click.option("--codex-args", metavar="TEXT", callback=_words, help="More arguments for codex.")
_no_attach = click.option("--no-attach", is_flag=True, help="Leave the session in the background.")


@click.command()
@_name
@_slot
@_claude_args
@_codex_args
@_no_attach
def start(name: str | None, no_attach: bool, **choices: object) -> None:
    """Open Claude and Codex side by side, able to message each other, above `ccb watch`.

    \b
    ccb start --claude-args "--model opus"
    """
    session = _session(name, choices["slot"])
    if not session.pane_pids():
        _open(session, _prepared(session, _changed(Launch(), choices)), no_attach)
    elif _changed(session.launch(), choices) != session.launch():
        raise UsageError(f"`{session.name}` already runs with other options. Use `ccb restart`, or another name.")
    else:
        _show(session, "already runs", no_attach)


@click.command()
@_name
@click.option("--slot", metavar="NAME", help="Only what runs on this slot.")
def stop(name: str | None, slot: str | None) -> None:
    """Close the panes that `ccb start` opened in this project. Messages are kept.

    \b
    ccb stop
    """
    # The caller's own comes last, since this command ends with it.
    for session in sorted(_sessions(name, slot), key=PaneSession.surrounds_caller):
        if slot in (None, session.launch().slot) and session.stop():
            click.echo(f"Stopped `{session.name}`.")
        elif slot:
            click.echo(f"{f'`{name}` does not run' if name else 'Nothing runs'} on the slot `{slot}` in this project.")
        else:
            click.echo(f"`{session.name}` does not run in this project.")


@click.command()
@_name
@_slot
@_claude_args
@_codex_args
@_no_attach
def restart(name: str | None, no_attach: bool, **choices: object) -> None:
    """Close the panes and open them again, with the same options unless you give others.

    \b
    ccb restart
    """
    session = _session(name, choices["slot"])
    if session.surrounds_caller():
        raise UsageError(f"Restarting `{session.name}` would end this command too. Run it in another terminal.")
    launch = _prepared(session, _changed(session.launch(), choices))
    session.stop()
    _open(session, launch, no_attach)


def _changed(launch: Launch, choices: dict[str, object]) -> Launch:
    return launch.model_copy(update={name: value for name, value in choices.items() if value is not None})


def _prepared(session: PaneSession, launch: Launch) -> Launch:
    for side in AGENTS:
        if not find_program(side, None, None):
            raise UsageError(f"`{side}` was not found. Install it; `ccb health` says how.")
    if launch.slot not in registered_slots(session.root):
        for change in register(session.root, launch.slot):
            click.echo(change)
    return launch


def _open(session: PaneSession, launch: Launch, no_attach: bool) -> None:
    if multiplexer() is None:
        click.echo(f"Neither tmux nor psmux was found. Open two terminals in {session.root}, and run one in each:")
        for side in AGENTS:
            click.echo(f"  {join_command(agent_command(side, session.root, launch))}")
        return
    session.remember(launch)
    session.start()
    _show(session, "has started", no_attach)


def _show(session: PaneSession, state: str, no_attach: bool) -> None:
    click.echo(f"`{session.name}` {state}, on the slot `{session.launch().slot}`.")
    if no_attach or session.surrounds_caller() or not (sys.stdin.isatty() and sys.stdout.isatty()):
        click.echo(f"To see it: {join_command(session.attach_command())}")
    else:
        sys.exit(session.attach())
