"""`ccb review` and `ccb ask`, and what follows a finding: `rebut`, `dismiss` and `stats`."""

import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from ccbridge.cli.options import all_option, context_option, json_option, or_stdin, ref_option
from ccbridge.cli.output import FORMS, print_blocks, print_json
from ccbridge.cli.starting import RunOptions, run_options, start
from ccbridge.control.dismissing import dismiss_finding, raiser_of
from ccbridge.control.launch import prepare, preview
from ccbridge.core.blocks import Block
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AGENTS
from ccbridge.core.replies import SEVERITIES, Severity
from ccbridge.core.text import count, one_line
from ccbridge.repo.git import Repo
from ccbridge.report.result import finding_as_json
from ccbridge.runs.state import Document
from ccbridge.workflows.ask.records import AskRequest
from ccbridge.workflows.review.records import RebutRequest, ReviewRequest
from ccbridge.workflows.shared.contract import WorkflowRequest
from ccbridge.workflows.shared.inputs import MAX_REFERENCE_CHARACTERS, STDIN, read_stdin
from ccbridge.workflows.shared.preparing import plan_document, read_plan

_AGENT_OR_BOTH = click.Choice([*AGENTS, "both"])

_raised_in_option = click.option(
    "--run", metavar="RUN", help="The run that raised it; by default the latest with findings."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would be sent, and call no model.")


@click.command()
@click.argument("paths", nargs=-1, type=Path)
@click.option("--base", metavar="REF", help="Compare with this branch or commit instead of the likeliest base.")
@click.option("--commit", metavar="REV", help="Review one commit.")
@click.option("--staged", is_flag=True, help="Review what `git commit` would commit.")
@click.option(
    "--pr", type=click.IntRange(min=1), metavar="NUMBER", help="Fetch and review a pull request; post nothing."
)
@click.option("--plan", metavar="FILE", help="Audit a plan; - reads it from stdin.")
@click.option("--reviewer", type=_AGENT_OR_BOTH, help="Who reviews.")
@click.option("--focus", default="", metavar="TEXT", callback=or_stdin, help="Where to look hardest.")
@context_option
@ref_option
@click.option("--verify", is_flag=True, help="Have the other agent triage the findings, and hunt for their siblings.")
@click.option("--prove", is_flag=True, help="Have a test written for each serious finding, and run it.")
@click.option("--setup", multiple=True, metavar="CMD", help="Prepares a copy for those tests. Repeatable.")
@click.option("--fresh", is_flag=True, help="Carry nothing over from the last review.")
@dry_run_option
@click.option("--format", "form", type=click.Choice(FORMS), default="text", help="The result's form.")
@click.option("--fail-on", type=click.Choice(SEVERITIES), help="Exit 1 only for an open finding this severe or worse.")
@all_option
@run_options
def review(
    plan: str | None, dry_run: bool, form: str, fail_on: Severity | None, whole: bool, how: RunOptions, **options: Any
) -> None:
    """Review the branch and all uncommitted work, the index, a commit, a pull request, or a plan.

    \b
    ccb review --reviewer both --focus "the retry logic"
    """
    request = ReviewRequest(plan=None if plan is None else _plan(plan), **options)
    if dry_run:
        _preview(request, how)
    start(request, how, form, fail_on, whole)


@click.command()
@click.argument("question", callback=or_stdin)
@click.option("--to", type=_AGENT_OR_BOTH, help="Who answers.")
@context_option
@ref_option
@click.option("--continue", "follow_up", is_flag=True, help="Follow up on the last answer or review.")
@dry_run_option
@run_options
def ask(dry_run: bool, how: RunOptions, **options: Any) -> None:
    """Get advice from an agent that can read the project.

    \b
    ccb ask "Why does src/cache.py miss after a restart?" --to both
    """
    (_preview if dry_run else start)(AskRequest(**options), how)


@click.command()
@click.argument("finding", metavar="ID")
@click.option("--reason", required=True, metavar="TEXT", callback=or_stdin, help="Why the finding is mistaken.")
@_raised_in_option
@run_options
def rebut(how: RunOptions, **options: Any) -> None:
    """Answer one finding of a review, and have its reviewer rule on that.

    \b
    ccb rebut F2 --reason "parse() has already rejected an empty list"
    """
    start(RebutRequest(**options), how)


@click.command()
@click.argument("finding", metavar="ID")
@click.option(
    "--reason",
    required=True,
    metavar="TEXT",
    callback=or_stdin,
    help="Why it does not apply. Later reviewers are told.",
)
@_raised_in_option
@json_option
def dismiss(finding: str, reason: str, run: str | None, wants_json: bool) -> None:
    """Settle a finding for good in this repository.

    \b
    ccb dismiss F2 --reason "The gateway validates this input"
    """
    repo = Repo(Path.cwd())
    folder = raiser_of(repo, run, finding)
    entry = dismiss_finding(repo, folder, finding, reason)
    if wants_json:
        print_json(finding_as_json(entry))
    else:
        click.echo(f"Dismissed {entry.id}: {one_line(entry.title)}")
        for other in folder.state().findings:
            if other.blocks and entry.line and other.place == entry.place:
                click.echo(f"Still open at the same place: {other.id} {one_line(other.title)}")


@click.command()
@json_option
def stats(wants_json: bool) -> None:
    """Count what became of each reviewer's findings in this repository.

    \b
    ccb stats
    """
    from ccbridge.report.stats import ENOUGH, tallies

    rows = [each.as_json() for each in tallies(Repo(Path.cwd()))]
    if wants_json:
        print_json({"reviewers": rows})
        return
    if not rows:
        click.echo("No review has run here yet. Start one with `ccb review`.")
        return
    names = [name for name in rows[0] if name != "tokens"]
    table = [[name.replace("_", " ") for name in names], *([_cell(row[name]) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())
    click.echo("A finding held if it was reproduced or fixed. One that a passing test withdrew counts as rebutted.")
    if any(row["held"] < ENOUGH for row in rows):
        click.echo(f"With fewer than {ENOUGH} that held, a reviewer's figures are too few to compare.")


def _cell(value: str | int | None) -> str:
    return one_line(value) if isinstance(value, str) else "-" if value is None else f"{value:,}"


def _plan(name: str) -> Document:
    if name == STDIN:
        return plan_document(read_stdin("plan", MAX_REFERENCE_CHARACTERS))
    return read_plan(Repo(Path.cwd()), Path(name))


def _preview(request: WorkflowRequest, how: RunOptions) -> NoReturn:
    repo = Repo(Path.cwd())
    spec = prepare(repo, request)
    shown = preview(repo, spec)
    if how.wants_json:
        print_json(shown)
    else:
        blocks = [Block("text", each["text"]) for each in shown["requests"]]
        size = f"{count(len(shown['requests']), 'request')}, {count(shown['characters'], 'character')}"
        blocks += [
            Block("heading", f"Dry run: {spec.task}"),
            Block("item", f"{size}, to {' and '.join(spec.reviewers)}"),
        ]
        blocks += [] if shown["requests"] else [Block("item", "no text has changed that a review has not seen")]
        blocks += [
            Block("item", f"not sent: {each['path']} ({each['reason']})", "warning") for each in shown["skipped"]
        ]
        blocks += [Block("item", f"keys masked in {path}", "warning") for path in shown["masked"]]
        blocks += [Block("item", f"mentioned, but missing: {path}", "warning") for path in spec.missing]
        print_blocks(blocks)
    sys.exit(0 if shown["requests"] else Outcome.EMPTY.exit_code)
