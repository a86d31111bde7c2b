"""`ccb plan` and `ccb debate`."""

from pathlib import Path
from typing import Any

import click

from ccbridge.cli.options import context_option, ref_option, rounds_option
from ccbridge.cli.output import print_json, print_run
from ccbridge.cli.starting import RunOptions, run_options, start
from ccbridge.core.debate import latest
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS
from ccbridge.core.text import one_line
from ccbridge.repo.git import Repo
from ccbridge.runs.store import RunFolder, find_run, list_runs
from ccbridge.workflows.debate.records import DebateRequest, DebateSpec, DebateState
from ccbridge.workflows.plan.records import PlanRequest


@click.command()
@click.argument("topic", required=False)
@click.option("--from", "source", type=Path, metavar="FILE", help="Harden this plan instead of drafting one.")
@click.option("--out", type=Path, metavar="DIR", help="Copy draft.md and debate.md here.")
@click.option("--writer", type=click.Choice(AGENTS), help="Who drafts; the other attacks.")
@rounds_option
@context_option
@ref_option
@run_options
def plan(how: RunOptions, **options: Any) -> None:
    """Have one agent draft a design and the other attack it.

    \b
    ccb plan "Move sessions out of process memory" --out docs/sessions
    """
    start(PlanRequest(**options), how)


@click.command()
@click.argument("topic", metavar="TOPIC|status|export")
@click.argument("run", required=False)
@rounds_option
@click.option(
    "--template", metavar="NAME", help="code-review, architecture, bug-analysis, design-decision or your own."
)
@context_option
@ref_option
@click.option("--slot", metavar="NAME", help="Debate in this slot's open conversations, or show its debate.")
@click.option("--headless", is_flag=True, help="Leave open conversations out of it.")
@click.option("--format", "form", type=click.Choice(["md", "json"]), default="md", help="The form of `export`.")
@run_options
def debate(topic: str, run: str | None, form: str, how: RunOptions, **options: Any) -> None:
    """Have both argue a question to one conclusion, then divide the work.

    \b
    ccb debate "Polling or webhooks for billing events?" --template architecture
    ccb debate status
    ccb debate export --format json
    """
    if topic == "status":
        _print_status(_find_debate(run, options["slot"]), how.wants_json)
    elif topic == "export":
        print_run(_find_debate(run, options["slot"]), how.form(form))
    elif run is not None:
        raise UsageError("Put the topic in quotes, as one argument.")
    else:
        how.wants_json |= form == "json"
        start(DebateRequest(topic=topic, **options), how)


def _find_debate(run: str | None, slot: str | None) -> RunFolder:
    def fits(folder: RunFolder) -> bool:
        return folder.state().workflow == "debate" and slot in (None, folder.spec_as(DebateSpec).slot)

    repo = Repo(Path.cwd())
    if found := next(filter(fits, [find_run(repo, run)] if run else list_runs(repo)), None):
        return found
    where, option = (f" in the slot `{slot}`", f" --slot {slot}") if slot else ("", "")
    raise UsageError(f'There is no such debate{where}. Start one with `ccb debate "TOPIC"{option}`.')


def _print_status(folder: RunFolder, wants_json: bool) -> None:
    status, state = folder.look()[1], folder.state_as(DebateState)
    limit, sides = max(folder.spec().settings.debate_rounds, state.rounds), latest(state.debate)
    speaker = state.speaker if status == "running" else ""
    if wants_json:
        summary = {"run": state.run, "outcome": status, "round": state.rounds, "max_rounds": limit}
        print_json(summary | {"speaker": speaker or None, "sides": {k: v.model_dump() for k, v in sides.items()}})
        return
    click.echo(f"{status}: {state.title}\nround {state.rounds} of {limit}" + (speaker and f"; speaking: {speaker}"))
    for turn in sides.values():
        click.echo(f"{turn.agent}: {turn.debate_status}, {len(turn.open_issues)} open: {one_line(turn.position)}")
