"""`ccb relay`."""

from pathlib import Path
from typing import Any

import click

from ccbridge.cli.output import finish, json_option
from ccbridge.cli.progress import watching
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AGENTS
from ccbridge.repo.git import Repo
from ccbridge.runs.delivery import apply_run
from ccbridge.workflows.launch import launch
from ccbridge.workflows.relay_spec import relay_spec


@click.command()
@click.argument("task", metavar="TASK|FILE")
@click.option("--check", "checks", multiple=True, metavar="CMD", help="A command that must pass. Repeatable.")
@click.option("--setup", multiple=True, metavar="CMD", help="Prepares a fresh copy for the checks. Repeatable.")
@click.option("--no-checks", is_flag=True, help="Accept on the review alone.")
@click.option("--ref", "references", multiple=True, type=Path, metavar="PATH", help="A file that both agents get.")
@click.option("--allow", multiple=True, metavar="PATH", help="Let the writer change a protected path.")
@click.option("--writer", type=click.Choice(AGENTS), help="Who writes; the other reviews.")
@click.option("--rounds", type=click.IntRange(min=1), metavar="N", help="The most rounds to try.")
@click.option("--apply", is_flag=True, help="Apply the work to the checkout if it is accepted.")
@json_option
def relay(apply: bool, wants_json: bool, **options: Any) -> None:
    """Implement, check and review a task, unattended.

    \b
    ccb relay "Add a category filter" --setup "npm ci" --check "npm test"
    """
    repo = Repo(Path.cwd())
    spec = relay_spec(repo, **options)
    with watching() as watcher:
        folder = launch(repo, spec, watcher)
    if apply and folder.state().outcome is Outcome.ACCEPTED:
        apply_run(repo, folder)
    finish(folder, wants_json)
