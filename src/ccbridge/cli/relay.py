"""`ccb relay` and `ccb codify`."""

from pathlib import Path
from typing import Any

import click

from ccbridge.checks.proposals import NoChecks
from ccbridge.cli.offer import in_terminal, offer
from ccbridge.cli.options import allow_option, context_option, ref_option, rounds_option, stacked
from ccbridge.cli.starting import RunOptions, run_options, start
from ccbridge.core.records import AGENTS
from ccbridge.repo.git import Repo
from ccbridge.workflows.relay.records import RelayRequest

_shared_options = stacked(
    click.argument("task", metavar="TASK|FILE", required=False),
    click.option("--plan", metavar="RUN", help="Implement this accepted plan."),
    click.option("--check", "checks", multiple=True, metavar="CMD", help="A command that must pass. Repeatable."),
    click.option("--setup", multiple=True, metavar="CMD", help="Prepares a fresh copy for the checks. Repeatable."),
    click.option("--no-checks", is_flag=True, help="Accept on the review alone."),
    ref_option,
    context_option,
    allow_option,
    click.option("--writer", type=click.Choice(AGENTS), help="Who writes; the other reviews."),
    click.option("--apply", is_flag=True, help="Apply the work to the checkout if it is accepted."),
    run_options,
)


@click.command()
@_shared_options
@rounds_option
def relay(how: RunOptions, **options: Any) -> None:
    """Implement, check and review a task, unattended.

    \b
    ccb relay "Add a category filter" --setup "npm ci" --check "npm test"
    """
    _start(how, RelayRequest(**options))


@click.command()
@_shared_options
def codify(how: RunOptions, **options: Any) -> None:
    """Have Codex write and Claude review, for two rounds at most.

    \b
    ccb codify design.md --check pytest
    """
    _start(how, RelayRequest(workflow="codify", **options))


def _start(how: RunOptions, request: RelayRequest) -> None:
    try:
        start(request, how)
    except NoChecks as missing:
        can_ask = missing.proposal.checks and in_terminal() and not how.wants_json
        if not (can_ask and offer(Repo(Path.cwd()).root, missing.proposal)):
            raise
        start(request, how)
