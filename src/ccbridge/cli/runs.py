"""Commands on stored runs. RUN is an id or the start of one, and defaults to the latest."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from ccbridge.cli.options import all_option, json_option
from ccbridge.cli.output import FORMS, finish, print_json, print_run, watch_from_outside
from ccbridge.control import cleaning
from ccbridge.control.background import cancel_run
from ccbridge.control.delivery import apply_run, discard_run
from ccbridge.core.text import count, printable
from ccbridge.repo.git import Repo
from ccbridge.report.result import as_json, row_of
from ccbridge.runs.store import find_run, list_runs, runs_left_behind
from ccbridge.workflows.registry import find_code_run, state_of
from ccbridge.workflows.relay.delivery import patch_of
from ccbridge.workflows.relay.messages import caveat
from ccbridge.workflows.relay.records import RelayState

run_argument = click.argument("run", required=False)


@click.command()
@json_option
def runs(wants_json: bool) -> None:
    """List this checkout's runs, newest first.

    \b
    ccb runs
    """
    repo = Repo(Path.cwd())
    rows = [row_of(folder) for folder in list_runs(repo)]
    if wants_json:
        print_json({"runs": rows})
        return
    lines = list(map(_line, rows))
    click.echo("\n".join(lines) or f"No runs yet.{runs_left_behind(repo)}")


def _line(row: dict[str, Any]) -> str:
    cost = f"${row['cost_usd']:.2f}" if row["cost_usd"] else ""
    marks = [
        row["branch"] and f"branch {row['branch']}",
        row["applied"] and "applied",
        row["parent"] and f"in {row['parent']}",
    ]
    notes = f" ({', '.join(filter(None, marks))})" if any(marks) else ""
    title = f"{'└ ' * bool(row['parent'])}{row['title']}{notes}"
    return printable(
        f"{row['run']}  {datetime.fromtimestamp(row['created']):%Y-%m-%d %H:%M}  {row['workflow']:<6}  "
        f"{row['outcome']:<11}  {row['tokens']:>11,} tokens {cost:>7}  {title}"
    )


@click.command()
@run_argument
@click.option("--follow", is_flag=True, help="Watch until it ends, and exit with its outcome. Ctrl+C only detaches.")
@click.option("--html", type=Path, metavar="FILE", help="Write it as one self-contained page.")
@click.option("--format", "form", type=click.Choice(FORMS), default="text", help="The report's form.")
@all_option
@json_option
def show(run: str | None, follow: bool, html: Path | None, form: str, whole: bool, wants_json: bool) -> None:
    """Show a run's report.

    \b
    ccb show 3fa --follow
    """
    folder, form = find_run(Repo(Path.cwd()), run), "json" if wants_json else form
    if follow:
        watch_from_outside(folder)
    if html:
        from ccbridge.report.page import as_page

        html.write_text(as_page(folder), encoding="utf-8")
        click.echo(f"Wrote {html}", err=True)
    if follow:
        finish(folder, form, whole=whole)
    if wants_json or not html:
        print_run(folder, form, whole)


@click.command()
@run_argument
@json_option
def cancel(run: str | None, wants_json: bool) -> None:
    """Stop a run. What it has done is kept, and it can be resumed.

    \b
    ccb cancel 3fa
    """
    folder = find_run(Repo(Path.cwd()), run)
    folder = folder.parent() or folder  # they have one process
    cancel_run(folder)
    print_run(folder, "json" if wants_json else "text")


@click.command()
@click.option("--days", type=click.FloatRange(0), default=14, show_default=True, help="Keep runs newer than this.")
@click.option("--force", is_flag=True, help="Also remove unapplied accepted work, and runs that could be resumed.")
@json_option
def clean(days: float, force: bool, wants_json: bool) -> None:
    """Remove old runs and spare worktrees.

    \b
    ccb clean --days 0
    """
    cleaned = cleaning.clean(Repo(Path.cwd()), days, force=force)
    if wants_json:
        print_json(vars(cleaned))
    else:
        kept = [f"Kept {run}: {reason}." for run, reason in cleaned.kept.items()]
        click.echo("\n".join([f"Removed {count(len(cleaned.removed), 'run')}.", *kept]))


@click.command()
@run_argument
@json_option
def diff(run: str | None, wants_json: bool) -> None:
    """Print a run's patch.

    \b
    ccb diff 3fa
    """
    folder = find_code_run(Repo(Path.cwd()), run)
    patch = patch_of(folder).read_bytes()
    if isinstance(state := state_of(folder), RelayState) and state.shortfall:
        click.echo(f"ccb: {printable(state.shortfall)}", err=True)
    if wants_json:
        print_json({"run": folder.id, "diff": patch.decode(errors="replace")})
    elif sys.stdout.isatty():
        from rich.console import Console
        from rich.syntax import Syntax

        text = printable(patch.decode(errors="replace"))
        Console().print(Syntax(text, "diff", theme="ansi_dark", word_wrap=True))
    else:
        click.echo(patch, nl=False)


@click.command()
@run_argument
@click.option("--commit", is_flag=True, help="Also commit the run's change, and only that, with your `git commit`.")
@click.option("--branch", metavar="NAME", help="Commit it on a new branch instead, and leave the checkout alone.")
@click.option("--force", is_flag=True, help="Also take work that was not accepted, or a run's accepted steps so far.")
@json_option
def apply(run: str | None, commit: bool, branch: str | None, force: bool, wants_json: bool) -> None:
    """Apply a run's work to the checkout: all of it or none.

    \b
    ccb apply 3fa
    ccb apply 3fa --branch category-filter
    """
    repo = Repo(Path.cwd())
    folder = find_code_run(repo, run)
    before = folder.state_as(RelayState)
    head = repo.resolve("HEAD") if commit else None
    state = apply_run(repo, folder, force=force, commit=commit, branch=branch)
    if wants_json:
        print_json(as_json(state, folder))
        return
    work = f"{count(len(state.files), 'file')} from run {folder.id}"
    if branch is not None:
        verb = "already has" if (state.branch, state.branched) == (before.branch, before.branched) else "now has"
        done = f"The branch {branch} {verb} the changes to {work}. Your checkout is as it was, and nothing was pushed."
    elif not commit:
        done = f"Applied {work}. Nothing was staged or committed."
    elif state.committed and state.committed.commit != head:
        done = f"Applied {work}, and committed only that as {state.committed.commit[:10]}."
    else:
        done = f"HEAD already has the changes to {work}, so no commit was made."
    click.echo(printable("\n".join(filter(None, [done, caveat(state), *state.warnings[len(before.warnings) :]]))))


@click.command()
@run_argument
@click.option("--force", is_flag=True, help="Also discard accepted work that was never applied.")
@json_option
def discard(run: str | None, force: bool, wants_json: bool) -> None:
    """Delete a run and its evidence.

    \b
    ccb discard 3fa
    """
    folder = find_run(Repo(Path.cwd()), run)
    discard_run(folder, force=force)
    if wants_json:
        print_json({"run": folder.id, "discarded": True})
    else:
        click.echo(f"Discarded run {folder.id}.")
