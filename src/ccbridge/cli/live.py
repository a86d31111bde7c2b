"""`ccb mcp`, `ccb send`, `ccb watch` and `ccb broker`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from ccbridge.cli.options import json_option
from ccbridge.core.records import AGENTS
from ccbridge.core.text import count, one_line, printable
from ccbridge.live.auto_reply import receipt
from ccbridge.live.mailbox import MAX_CHARACTERS, Mailbox
from ccbridge.live.slots import DEFAULT_SLOT
from ccbridge.live.status import describe_store, release
from ccbridge.places import workspace_root

_slot = click.option("--slot", default=DEFAULT_SLOT, metavar="NAME", help="Which of the checkout's conversations.")
_side = click.option("--as", "side", type=click.Choice(AGENTS), required=True, help="The side to serve.")


def _root() -> Path:
    return workspace_root(Path.cwd())


@click.command()
@_side
@_slot
def mcp(side: str, slot: str) -> None:
    """Serve MCP on stdio. `ccb init` has both CLIs run this.

    \b
    ccb mcp --as claude
    """
    import asyncio

    from ccbridge.server.start import start_server

    asyncio.run(start_server(_root(), side, slot))


@click.command("auto-reply", hidden=True)
@_side
@_slot
def auto_reply(side: str, slot: str) -> None:
    from ccbridge.control.stand_in import stand_in

    stand_in(_root(), side, slot)


@click.command()
@click.argument("text")
@click.option("--to", type=click.Choice(AGENTS), required=True, help="Who gets it.")
@_slot
@json_option
def send(text: str, to: str, slot: str, wants_json: bool) -> None:
    """Post a message to an agent's conversation. TEXT - reads stdin.

    \b
    ccb send --to codex "The build on main is green again"
    """
    if text == "-":
        text = sys.stdin.buffer.read(4 * MAX_CHARACTERS + 1).decode("utf-8-sig", errors="replace")
    with Mailbox(_root(), slot) as box:
        result = receipt(box, box.send("user", to, text))
    waking = "It is being woken." if result["trigger_sent"] else "It will see it at its next read."
    click.echo(
        json.dumps(result) if wants_json else f"Sent message {result['message_id']}. {result.get('note', waking)}"
    )


@click.command()
@_slot
def watch(slot: str) -> None:
    """Follow what the agents say to each other, and the active runs. Nothing is marked as read.

    \b
    ccb watch --slot review
    """
    from ccbridge.panes.watch import follow

    follow(_root(), slot)


@click.group()
def broker() -> None:
    """Look into the mailbox, or hold its wake-ups. There is no daemon.

    \b
    ccb broker inspect --show-messages
    """


@broker.command()
@json_option
def status(wants_json: bool) -> None:
    """Show each slot, and who is attached.

    \b
    ccb broker status
    """
    _print_store(describe_store(_root()), wants_json)


@broker.command()
@click.option("--slot", metavar="NAME", help="Only this slot.")
@click.option("--include-archived", is_flag=True, help="Also conversations that were reset.")
@click.option("--show-messages", is_flag=True, help="Print the latest messages.")
@click.option("--message-limit", type=click.IntRange(min=1), default=20, metavar="N", help="How many of them.")
@json_option
def inspect(
    slot: str | None, include_archived: bool, show_messages: bool, message_limit: int, wants_json: bool
) -> None:
    """Show the slots in detail.

    \b
    ccb broker inspect --show-messages --message-limit 5
    """
    limit = message_limit if show_messages else 0
    _print_store(describe_store(_root(), slot=slot, archived=include_archived, messages=limit), wants_json)


@broker.command()
def stop() -> None:
    """Hold all wake-ups and auto-replies here. Messages are still stored.

    \b
    ccb broker stop
    """
    with Mailbox(_root()) as box:
        box.set_option("held", True)
    click.echo("Wake-ups and auto-replies are held; messages are still stored. `ccb broker start` releases them.")


@broker.command()
def start() -> None:
    """Release wake-ups and auto-replies.

    \b
    ccb broker start
    """
    release(_root())
    click.echo("Wake-ups and auto-replies are released.")


@broker.command()
def restart() -> None:
    """Release them, and forget peers that have died.

    \b
    ccb broker restart
    """
    release(_root(), clear_dead=True)
    click.echo("Wake-ups and auto-replies are released, and dead peers are forgotten.")


def _print_store(store: dict[str, Any], wants_json: bool) -> None:
    lines = [f"{store['path']}: wake-ups {'held' if store['held'] else 'on'}, {count(len(store['slots']), 'slot')}"]
    for slot in store["slots"]:
        unread = ", ".join(f"{number} for {side}" for side, number in slot["unread"].items())
        lines.append(f"{slot['slot']}: {slot['mode']}, {count(slot['messages'], 'message')}; unread: {unread}")
        for peer in slot["peers"]:
            lines.append(
                f"  {peer['side']} is attached (pid {peer['pid']}, wake: {peer['wake_error'] or peer['wake']})"
            )
        for old in slot.get("archived", []):
            lines.append(f"  session {old['session']} is archived: {count(old['messages'], 'message')}")
        for message in slot.get("history", []):
            mark = " (archived)" if message["archived"] else "" if message["read"] else " (unread)"
            lines.append(
                f"  #{message['id']} {message['sender']} → {message['to']}{mark}: {one_line(message['content'])}"
            )
    click.echo(json.dumps(store, indent=2) if wants_json else printable("\n".join(lines)))
