"""`ccb relay`, `ccb codify` and `ccb fix`."""

from pathlib import Path
from typing import Any

import click

from ccbridge.checks.proposals import NoChecks
from ccbridge.cli.offer import in_terminal, offer
from ccbridge.cli.options import allow_option, context_option, ref_option, rounds_option, stacked
from ccbridge.cli.starting import RunOptions, run_options, start
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS
from ccbridge.repo.git import Repo
from ccbridge.workflows.fix.records import FixRequest
from ccbridge.workflows.relay.records import RelayRequest
from ccbridge.workflows.relay.steps.records import StepsRequest

_task_options = stacked(
    click.argument("task", metavar="TASK|FILE", required=False),
    click.option("--plan", metavar="RUN", help="Implement this accepted plan."),
)
_shared_options = stacked(
    click.option("--check", "checks", multiple=True, metavar="CMD", help="A command that must pass. Repeatable."),
    click.option("--setup", multiple=True, metavar="CMD", help="Prepares a fresh copy for the checks. Repeatable."),
    click.option("--no-checks", is_flag=True, help="Accept on the review alone."),
    ref_option,
    context_option,
    allow_option,
    click.option("--writer", type=click.Choice(AGENTS), help="Who writes; the other reviews."),
    click.option("--apply", is_flag=True, help="Apply the work to the checkout if it is accepted."),
    click.option("--branch", metavar="NAME", help="Commit the work on this new branch if it is accepted."),
    run_options,
)


@click.command()
@_task_options
@_shared_options
@rounds_option
@click.option("--steps", is_flag=True, help="Split it into steps, each with its own rounds, checks, review and commit.")
@click.option("--jobs", type=click.IntRange(1, 16), metavar="N", help="The most steps to work on at once.")
@click.option("--dry-run", is_flag=True, help="Only show the steps, for one turn.")
def relay(how: RunOptions, steps: bool, jobs: int | None, dry_run: bool, **options: Any) -> None:
    """Implement, check and review a task, unattended.

    \b
    ccb relay "Add a category filter" --setup "npm ci" --check "npm test"
    ccb relay plan.md --steps --branch sessions --wait-for-quota --background
    """
    if (jobs or dry_run) and not steps:
        raise UsageError(f"{'--jobs' if jobs else '--dry-run'} is about a plan's steps. Add --steps, or drop it.")
    _start(how, StepsRequest(jobs=jobs, dry_run=dry_run, **options) if steps else RelayRequest(**options))


@click.command()
@_task_options
@_shared_options
def codify(how: RunOptions, **options: Any) -> None:
    """Have Codex write and Claude review, for two rounds at most.

    \b
    ccb codify design.md --check pytest
    """
    _start(how, RelayRequest(workflow="codify", **options))


@click.command()
@click.argument("review", metavar="[RUN]", required=False)
@click.option("--only", multiple=True, metavar="ID", help="Fix this finding, whatever its severity. Repeatable.")
@_shared_options
@rounds_option
def fix(how: RunOptions, **options: Any) -> None:
    """Fix a review's serious findings, and review first if need be.

    \b
    ccb fix --check "npm test" --apply
    """
    _start(how, FixRequest(**options))


def _start(how: RunOptions, request: RelayRequest) -> None:
    try:
        start(request, how)
    except NoChecks as missing:
        can_ask = missing.proposal.checks and in_terminal() and not how.wants_json
        if not (can_ask and offer(Repo(Path.cwd()).root, missing.proposal)):
            raise
        start(request, how)
