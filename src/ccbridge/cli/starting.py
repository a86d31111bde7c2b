"""Start or resume a run, show its progress, and exit with its outcome."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

import click

from ccbridge.cli.options import allow_option, json_option, or_stdin, rounds_option, stacked
from ccbridge.cli.output import finish, print_run, watching
from ccbridge.control.background import detach_worker
from ccbridge.control.launch import Origin, launch, prepare, refuse_nesting, resume_work
from ccbridge.control.worker import preflight
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS
from ccbridge.core.replies import Severity
from ccbridge.repo.git import Repo
from ccbridge.runs.store import RunFolder, find_run
from ccbridge.workflows.shared.contract import Replacements, WorkflowRequest
from ccbridge.workflows.shared.freezing import freeze
from ccbridge.workflows.shared.inputs import allowed_pattern

_POSITIVE = click.FloatRange(0, min_open=True)
_options = stacked(
    click.option("--background", is_flag=True, help="Detach; `ccb show --follow` attaches."),
    click.option("--wait-for-quota", is_flag=True, default=None, help="At a usage limit, sleep until it resets."),
    click.option("--minutes", "total_minutes", type=_POSITIVE, metavar="N", help="The run's total time."),
    click.option("--max-tokens", type=click.IntRange(min=1), metavar="N", help="Start no turn past this many tokens."),
    click.option("--max-cost", type=_POSITIVE, metavar="USD", help="The same for Claude's cost at API prices."),
    click.option("--model", multiple=True, metavar="[AGENT=]NAME", help="For this run. Repeatable."),
    click.option("--effort", multiple=True, metavar="[AGENT=]LEVEL", help="How hard it thinks. Repeatable."),
    json_option,
)


@dataclass
class RunOptions:
    """How a run is to go, whatever its workflow."""

    background: bool
    wants_json: bool
    wait_for_quota: bool | None
    total_minutes: float | None
    max_tokens: int | None
    max_cost: float | None
    model: tuple[str, ...]
    effort: tuple[str, ...]

    @property
    def limits(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("background", "wants_json")}

    def form(self, otherwise: str = "text") -> str:
        return "json" if self.wants_json else otherwise


def run_options(command: Callable[..., None]) -> Any:
    """Adds the options of every command that runs a workflow, and passes them as `how`."""

    @wraps(command)
    def with_run_options(**options: Any) -> None:
        how = RunOptions(**{each.name: options.pop(each.name) for each in fields(RunOptions)})
        command(how=how, **options)

    return _options(with_run_options)


def start(
    request: WorkflowRequest, how: RunOptions, form: str = "text", fail_on: Severity | None = None, whole: bool = False
) -> NoReturn:
    repo = Repo(Path.cwd())
    spec = prepare(repo, request, Origin(how.limits))
    if how.background:
        if fail_on or form != "text":
            flag = "--fail-on" if fail_on else "--format"
            raise UsageError(f"--background returns before there is a result, so {flag} would do nothing. Drop one.")
        refuse_nesting()
        preflight(repo, spec)
        _detach(repo, freeze(repo, spec), how)
    with watching() as watcher:
        folder = launch(repo, spec, watcher)
    finish(folder, how.form(form), fail_on, whole)


@click.command()
@click.argument("run", required=False)
@click.option(
    "--note",
    default="",
    metavar="TEXT",
    callback=or_stdin,
    help="Your answer or ruling, more to do for an accepted run, or a word to a running one.",
)
@rounds_option
@allow_option
@click.option("--check", "checks", multiple=True, metavar="CMD", help="Replace a relay's checks. Repeatable.")
@click.option("--setup", multiple=True, metavar="CMD", help="Replace a relay's setup; '' for none. Repeatable.")
@click.option("--writer", type=click.Choice(AGENTS), help="Who writes from now on; the other reviews.")
@run_options
def resume(
    run: str | None, note: str, rounds: int | None, allow: tuple[str, ...], how: RunOptions, **course: Any
) -> None:
    """Go on with a run that stopped, paying for no finished turn twice.

    \b
    ccb resume --note "Keep the cache in process; one server is all we will have"
    """
    from ccbridge.control.resuming import Wishes, reopen, tell_running

    refuse_nesting()
    repo = Repo(Path.cwd())
    folder = find_run(repo, run)
    allowed = [allowed_pattern(repo, path) for path in allow]
    wishes = Wishes(note, rounds, allowed, how.limits, Replacements(**course), without_caller=True)
    if tell_running(folder, wishes):
        click.echo(f"Run {folder.id} is going, and will take your note at its next turn.", err=how.wants_json)
        if how.wants_json:
            print_run(folder, "json")
        return
    folder = reopen(repo, folder, wishes, lambda spec: preflight(repo, spec))
    if how.background:
        _detach(repo, folder, how)
    with watching() as watcher:
        resume_work(repo, folder, watcher)
    finish(folder, how.form())


@click.command(hidden=True)
@click.argument("run")
def work(run: str) -> None:
    repo = Repo(Path.cwd())
    resume_work(repo, find_run(repo, run), lambda event, state: None, detached=True)


def _detach(repo: Repo, folder: RunFolder, how: RunOptions) -> NoReturn:
    detach_worker(repo, folder)
    if not folder.is_running():
        finish(folder, how.form())
    print_run(folder, how.form())
    sys.exit(0)
