"""Start or resume a run, show its progress, and exit with its outcome."""

from pathlib import Path
from typing import Any, NoReturn

import click

from ccbridge.cli.options import json_option, rounds_option
from ccbridge.cli.output import finish
from ccbridge.cli.progress import watching
from ccbridge.repo.git import Repo
from ccbridge.runs.resuming import reopen
from ccbridge.runs.state import Spec
from ccbridge.runs.store import find_run
from ccbridge.workflows.inputs import allowed_pattern
from ccbridge.workflows.launch import carry_on, launch


def start(repo: Repo, spec: Spec, form: str) -> NoReturn:
    with watching() as watcher:
        folder = launch(repo, spec, watcher)
    finish(folder, form)


@click.command()
@click.argument("run", required=False)
@click.option("--note", default="", metavar="TEXT", help="Your answer to a blocker, or your ruling on a deadlock.")
@rounds_option
@click.option("--minutes", "total_minutes", type=click.FloatRange(0, min_open=True), help="A new total time limit.")
@click.option("--allow", multiple=True, metavar="PATH", help="Let the writer change a protected path.")
@json_option
def resume(run: str | None, allow: tuple[str, ...], wants_json: bool, **changes: Any) -> None:
    """Go on with a run that stopped, paying for no finished turn twice.

    \b
    ccb resume --note "Keep the cache in process; one server is all we will have"
    """
    repo = Repo(Path.cwd())
    folder = find_run(repo, run)
    reopen(folder, allow=[allowed_pattern(repo, path) for path in allow], without_caller=True, **changes)
    with watching() as watcher:
        carry_on(repo, folder, watcher)
    finish(folder, "json" if wants_json else "text")


@click.command(hidden=True)
@click.argument("run")
def work(run: str) -> None:
    repo = Repo(Path.cwd())
    carry_on(repo, find_run(repo, run), lambda event, state: None, detached=True)
