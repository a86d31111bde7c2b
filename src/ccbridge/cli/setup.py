"""Setting a project up for the live bridge, checking that, and taking it out again."""

import sys
from pathlib import Path

import click

from ccbridge.checks.proposals import propose
from ccbridge.cli.offer import in_terminal, offer
from ccbridge.cli.options import json_option
from ccbridge.cli.output import print_blocks, print_json
from ccbridge.config import SETTINGS_FILE, load_settings
from ccbridge.core.blocks import Block, Tone
from ccbridge.core.errors import UsageError
from ccbridge.core.text import printable
from ccbridge.install.health import Status, examine
from ccbridge.install.registration import codex_distrust, register, unregister
from ccbridge.install.status_line import install_hud, remove_hud
from ccbridge.live.mailbox import Mailbox
from ccbridge.live.slots import DEFAULT_SLOT
from ccbridge.places import mailbox_path, workspace_root

_NOTHING_THERE = "Nothing to remove."
_LOOKS: dict[Status, tuple[str, Tone]] = {"ok": ("✓", "plain"), "warning": ("!", "warning"), "failed": ("✗", "bad")}


@click.command()
@click.option("--force", is_flag=True, help="Replace someone else's server of the same name, until uninstall.")
@click.option("--slot", default=DEFAULT_SLOT, metavar="NAME", help="Set up a separate conversation.")
@click.option("--backend", type=click.Choice(["v1", "broker"]), expose_value=False, help="Both mean the one store.")
@click.option("--auto-reply/--no-auto-reply", default=None, help="Let a headless turn answer for an absent side.")
def init(force: bool, slot: str, auto_reply: bool | None) -> None:
    """Connect Claude Code and Codex in this project.

    \b
    ccb init && ccb start
    """
    root = workspace_root(Path.cwd())
    _tell(register(root, slot, force), "Already set up; no file changed.")
    if auto_reply is not None:
        with Mailbox(root) as box:
            box.set_option("auto_reply", auto_reply)
        click.echo(f"Auto-reply is {'on' if auto_reply else 'off'}.")
    if distrust := codex_distrust(root):
        click.echo(distrust)
    _offer_checks(root)
    start = "ccb start" if slot == DEFAULT_SLOT else f"ccb start --slot {slot}"
    click.echo(f"Next: run `{start}`, or open `claude` and `codex` here. Restart them if they are open.")


@click.command()
@click.option("--slot", metavar="NAME", help="Remove only this slot.")
def uninstall(slot: str | None) -> None:
    """Take out what init and statusline put in. Messages and runs are kept.

    \b
    ccb uninstall --slot docs
    """
    root = workspace_root(Path.cwd())
    _tell(unregister(root, slot), _NOTHING_THERE)
    if slot is None and mailbox_path(root).exists():
        with Mailbox(root) as box:
            box.set_option("auto_reply", False)


@click.command()
@click.option("--remove", is_flag=True, help="Go back to the status line that you had.")
def statusline(remove: bool) -> None:
    """Show limits, context and unread messages in Claude Code.

    It applies to this project, and goes below a status line that you already have.

    \b
    ccb statusline
    """
    root = workspace_root(Path.cwd())
    if remove:
        _tell(remove_hud(root), _NOTHING_THERE)
    else:
        _tell(install_hud(root), "Already set up; no file changed.")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, metavar="[--state FOLDER] [--below COMMAND]")
def hud(arguments: tuple[str, ...]) -> None:
    """Print the status line, from the JSON that Claude Code sends.

    Example: echo '{"model": {"display_name": "Opus"}}' | ccb hud
    """
    from ccbridge.statusline import show

    show(list(arguments))


def _offer_checks(root: Path) -> None:
    try:
        settings = load_settings(root)
        proposal = None if settings.checks else propose(root, settings)
    except UsageError as error:  # the bridge is set up by now, so init has not failed
        click.echo(printable(str(error)), err=True)
        return
    if not (proposal and proposal.checks):
        return
    if in_terminal():
        offer(root, proposal)
    else:
        click.echo(f"A relay needs checks. Save these lines, from {proposal.origin}, as {SETTINGS_FILE} or at its top:")
        click.echo(proposal.shown)


def _tell(changes: list[str], otherwise: str) -> None:
    click.echo(printable("\n".join(changes)) or otherwise)


@click.command()
@json_option
def health(wants_json: bool) -> None:
    """Check the set-up, and say how to fix each problem.

    Calls no model. Exits 1 if a check fails.

    \b
    ccb health --json
    """
    checks = examine(workspace_root(Path.cwd()))
    is_healthy = all(check.status != "failed" for check in checks)
    if wants_json:
        print_json({"ok": is_healthy, "checks": [check._asdict() for check in checks]})
    else:
        print_blocks(
            Block("item", f"{_LOOKS[check.status][0]} {check.name:<12} {check.detail}", _LOOKS[check.status][1])
            for check in checks
        )
    sys.exit(0 if is_healthy else 1)
