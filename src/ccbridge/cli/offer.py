"""Offering the proposed setup and checks, and saving them once the user accepts."""

import sys
from pathlib import Path

import click
import tomlkit

from ccbridge.checks.proposals import Proposal
from ccbridge.config import SETTINGS_FILE
from ccbridge.install.documents import TomlDocument


def in_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def offer(root: Path, proposal: Proposal) -> bool:
    """Whether the user accepted it, and so it is saved."""
    click.echo(f"No checks are set. Proposed from {proposal.origin}:\n\n{proposal.shown}\n", err=True)
    click.echo(f"Save them in {SETTINGS_FILE}, to run on a copy of this project? [Y/n] ", err=True, nl=False)
    answer = sys.stdin.buffer.readline()  # click.confirm cannot tell Ctrl-C from the end of input
    if not answer or answer.strip().lower() not in (b"", b"y", b"yes"):
        return False
    save(root / SETTINGS_FILE, proposal)
    click.echo(f"Saved {SETTINGS_FILE}.", err=True)
    return True


def save(path: Path, proposal: Proposal) -> None:
    path.touch()  # so that a new file gets the usual permissions
    document = TomlDocument(path)
    settings, added = tomlkit.parse(document.text), tomlkit.parse(proposal.toml + "\n")
    for key in [key for key in added if key in settings]:
        settings[key] = added.pop(key)
    # At the top, a key falls into no table and parts no comment from its subject.
    document.text = added.as_string() + settings.as_string()
    document.save()
