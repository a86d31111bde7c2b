"""Start or resume a run, show its progress, and exit with its outcome."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

import click

from ccbridge.cli.options import json_option, or_stdin, rounds_option
from ccbridge.cli.output import finish, print_run
from ccbridge.cli.progress import watching
from ccbridge.control.background import detach_worker
from ccbridge.control.launch import carry_on, freeze, launch, refuse_nesting
from ccbridge.control.resuming import reopen
from ccbridge.control.worker import preflight
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS
from ccbridge.core.replies import Severity
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Spec
from ccbridge.runs.store import RunFolder, find_run
from ccbridge.workflows.shared.inputs import allowed_pattern

_POSITIVE = click.FloatRange(0, min_open=True)
_OPTIONS = [
    click.option("--background", is_flag=True, help="Detach; `ccb show --follow` attaches."),
    click.option("--wait-for-quota", is_flag=True, default=None, help="At a usage limit, sleep until it resets."),
    click.option("--minutes", "total_minutes", type=_POSITIVE, metavar="N", help="The run's total time."),
    click.option("--max-tokens", type=click.IntRange(min=1), metavar="N", help="Start no turn past this many tokens."),
    click.option("--max-cost", type=_POSITIVE, metavar="USD", help="The same for Claude's cost at API prices."),
    json_option,
]


@dataclass
class Manner:
    """How a run is to go, whatever its workflow."""

    background: bool
    wants_json: bool
    wait_for_quota: bool | None
    total_minutes: float | None
    max_tokens: int | None
    max_cost: float | None

    @property
    def limits(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("background", "wants_json")}

    def form(self, otherwise: str = "text") -> str:
        return "json" if self.wants_json else otherwise


def run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of every command that runs a workflow, and passes them as `manner`."""

    @wraps(command)
    def with_manner(**options: Any) -> None:
        manner = Manner(**{each.name: options.pop(each.name) for each in fields(Manner)})
        command(manner=manner, **options)

    decorated: Callable[..., None] = with_manner
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def start(repo: Repo, spec: Spec, manner: Manner, form: str = "text", fail_on: Severity | None = None) -> NoReturn:
    spec.settings = spec.settings.overridden(**manner.limits)
    if manner.background:
        if fail_on or form != "text":
            flag = "--fail-on" if fail_on else "--format"
            raise UsageError(f"--background returns before there is a result, so {flag} would do nothing. Drop one.")
        refuse_nesting()
        preflight(repo, spec)
        _detach(repo, freeze(repo, spec), manner)
    with watching() as watcher:
        folder = launch(repo, spec, watcher)
    finish(folder, manner.form(form), fail_on)


@click.command()
@click.argument("run", required=False)
@click.option(
    "--note",
    default="",
    metavar="TEXT",
    callback=or_stdin,
    help="Your answer to a blocker, or your ruling on a deadlock.",
)
@rounds_option
@click.option("--allow", multiple=True, metavar="PATH", help="Let the writer change a protected path.")
@click.option("--check", "checks", multiple=True, metavar="CMD", help="Replace a relay's checks. Repeatable.")
@click.option("--setup", multiple=True, metavar="CMD", help="Replace a relay's setup. Repeatable.")
@click.option("--writer", type=click.Choice(AGENTS), help="Who writes from now on; the other reviews.")
@run_options
def resume(
    run: str | None, note: str, rounds: int | None, allow: tuple[str, ...], manner: Manner, **course: Any
) -> None:
    """Go on with a run that stopped, paying for no finished turn twice.

    \b
    ccb resume --note "Keep the cache in process; one server is all we will have"
    """
    from ccbridge.workflows.relay.prepare import change_course

    refuse_nesting()
    repo = Repo(Path.cwd())
    folder = find_run(repo, run)

    def change(spec: Spec) -> None:
        change_course(repo, spec, folder.state(), **course)
        preflight(repo, spec)  # before anything about the run is stored

    allowed = [allowed_pattern(repo, path) for path in allow]
    reopen(folder, note=note, rounds=rounds, allow=allowed, without_caller=True, change=change, **manner.limits)
    if manner.background:
        _detach(repo, folder, manner)
    with watching() as watcher:
        carry_on(repo, folder, watcher)
    finish(folder, manner.form())


@click.command(hidden=True)
@click.argument("run")
def work(run: str) -> None:
    repo = Repo(Path.cwd())
    carry_on(repo, find_run(repo, run), lambda event, state: None, detached=True)


def _detach(repo: Repo, folder: RunFolder, manner: Manner) -> NoReturn:
    detach_worker(repo, folder)
    if not folder.is_running():
        finish(folder, manner.form())
    print_run(folder, manner.form())
    sys.exit(0)
