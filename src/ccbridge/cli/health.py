"""The `health` command."""

import sys
from pathlib import Path

import click

from ccbridge.cli.options import json_option
from ccbridge.cli.output import print_blocks, print_json
from ccbridge.core.blocks import Block, Tone
from ccbridge.install.health import Status, examine
from ccbridge.places import workspace_root

_LOOKS: dict[Status, tuple[str, Tone]] = {"ok": ("✓", "plain"), "warning": ("!", "warning"), "failed": ("✗", "bad")}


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
