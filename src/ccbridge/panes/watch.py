"""A slot's messages and the checkout's runs, as a transcript. Only ccb's own lines start at the margin."""

import json
import shutil
import sqlite3
import textwrap
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click

from ccbridge.core.text import count, cut, one_line, printable
from ccbridge.live.mailbox import MODERATOR, Mailbox
from ccbridge.live.slots import NAMES
from ccbridge.report.following import RunsFollower

_POLL_SECONDS = 0.3
_EARLIER_MESSAGES = 10
_MESSAGE_CHARACTERS, _NEWS_CHARACTERS = 2000, 400
_FIRST_LINES, _LAST_LINES = 12, 6
_COLOURS = {"claude": "magenta", "codex": "cyan"}
_MARGIN = "  │ "


def follow(root: Path, slot: str, goes_on: Callable[[], bool] = lambda: True) -> None:
    """Until Ctrl+C, or until `goes_on` says no."""
    with suppress(KeyboardInterrupt), Mailbox(root, slot) as box:
        runs, last = RunsFollower(box.folder), box.id_before_latest(_EARLIER_MESSAGES)
        session, mode = None, "freeform"
        click.secho(f"Watching the slot `{slot}` and this checkout's runs. Ctrl+C ends it.", dim=True)
        while goes_on():
            for message in box.after(last):
                if session not in (None, message["session"]):
                    click.secho("The conversation was reset.", dim=True)
                if message["mode"] not in (None, mode):
                    mode = message["mode"]
                    click.secho(f"The mode is now {mode}.", dim=True)
                last, session = message["id"], message["session"]
                _print_message(box, message)
            for news in runs.read():
                text = click.style(one_line(news.text, _NEWS_CHARACTERS), fg=news.colour)
                click.echo(f"{_clock(news.time or time.time())} {click.style(news.run, bold=True)} {text}")
            time.sleep(_POLL_SECONDS)


def _print_message(box: Mailbox, message: sqlite3.Row) -> None:
    sender, recipient = message["sender"], message["recipient"].partition("/")[0]
    who = f"{NAMES[sender]} → {NAMES[recipient]}{' (automatic)' if message['automatic'] else ''}"
    when = _clock(datetime.fromisoformat(message["timestamp"]).timestamp())
    text = str(message["content"])
    with suppress(OSError):  # without its attachment, there is still the preview
        text = box.whole_text(message)
    if sender == MODERATOR and text.startswith("# "):  # a request for a turn repeats the whole debate
        text = text.partition("\n")[0].removeprefix("# ")
    elif recipient == MODERATOR:
        with suppress(ValueError, AttributeError, RecursionError):
            text = "\n".join(f"{name}: {value}" for name, value in json.loads(text).items() if value)
    click.echo(f"{when} {click.style(who, fg=_COLOURS.get(sender), bold=True)}")
    click.echo("\n".join(_MARGIN + line for line in _shortened(text)))


def _shortened(text: str) -> list[str]:
    width = max(shutil.get_terminal_size().columns - len(_MARGIN), 20)
    paragraphs = printable(cut(text.strip(), _MESSAGE_CHARACTERS)).splitlines()
    lines = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, width) or [""]]
    if len(lines) <= _FIRST_LINES + _LAST_LINES + 1:
        return lines
    return [*lines[:_FIRST_LINES], f"[... shortened from {count(len(text), 'character')} ...]", *lines[-_LAST_LINES:]]


def _clock(moment: float) -> str:
    return click.style(f"{datetime.fromtimestamp(moment):%H:%M:%S}", dim=True)
