"""`ccb plan` and `ccb debate`."""

from pathlib import Path
from typing import Any

import click

from ccbridge.cli.options import context_option, ref_option, rounds_option
from ccbridge.cli.output import print_json, print_run
from ccbridge.cli.starting import Manner, run_options, start
from ccbridge.control.delivery import require_free
from ccbridge.core.debate import latest
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS
from ccbridge.core.text import one_line
from ccbridge.repo.git import Repo
from ccbridge.runs.store import RunFolder, find_run
from ccbridge.workflows.debate.prepare import debate_spec
from ccbridge.workflows.plan.prepare import plan_spec


@click.command()
@click.argument("topic", required=False)
@click.option("--from", "source", type=Path, metavar="FILE", help="Harden this plan instead of drafting one.")
@click.option("--out", type=Path, metavar="DIR", help="Copy draft.md and debate.md here.")
@click.option("--writer", type=click.Choice(AGENTS), help="Who drafts; the other attacks.")
@rounds_option
@context_option
@ref_option
@run_options
def plan(out: Path | None, manner: Manner, **options: Any) -> None:
    """Have one agent draft a design and the other attack it.

    \b
    ccb plan "Move sessions out of process memory" --out docs/sessions
    """
    repo = Repo(Path.cwd())
    spec = plan_spec(repo, **options)
    if out:
        require_free(out)
        spec.out = str(out.absolute())
    start(repo, spec, manner)


@click.command()
@click.argument("topic", metavar="TOPIC|status|export")
@click.argument("run", required=False)
@rounds_option
@click.option(
    "--template", metavar="NAME", help="code-review, architecture, bug-analysis, design-decision or your own."
)
@context_option
@ref_option
@click.option("--slot", metavar="NAME", help="Debate in this slot's open conversations.")
@click.option("--headless", is_flag=True, help="Leave open conversations out of it.")
@click.option("--format", "form", type=click.Choice(["md", "json"]), default="md", help="The form of `export`.")
@run_options
def debate(topic: str, run: str | None, form: str, manner: Manner, **options: Any) -> None:
    """Have both argue a question to one conclusion, then divide the work.

    \b
    ccb debate "Polling or webhooks for billing events?" --template architecture
    ccb debate status
    ccb debate export --format json
    """
    repo = Repo(Path.cwd())
    if topic == "status":
        _print_status(_find_debate(repo, run), manner.wants_json)
    elif topic == "export":
        print_run(_find_debate(repo, run), manner.form(form))
    elif run is not None:
        raise UsageError("Put the topic in quotes, as one argument.")
    else:
        manner.wants_json |= form == "json"
        start(repo, debate_spec(repo, topic, **options), manner)


def _find_debate(repo: Repo, run: str | None) -> RunFolder:
    folder = find_run(repo, run, lambda state: state.workflow == "debate")
    if folder.state().workflow != "debate":
        raise UsageError('There is no such debate. Start one with `ccb debate "TOPIC"`.')
    return folder


def _print_status(folder: RunFolder, wants_json: bool) -> None:
    state, status = folder.look()
    limit, sides = max(folder.spec().settings.debate_rounds, state.rounds), latest(state.debate)
    speaker = state.speaker if status == "running" else ""
    if wants_json:
        summary = {"run": state.run, "outcome": status, "round": state.rounds, "max_rounds": limit}
        print_json(summary | {"speaker": speaker or None, "sides": {k: v.model_dump() for k, v in sides.items()}})
        return
    click.echo(f"{status}: {state.title}\nround {state.rounds} of {limit}" + (speaker and f"; speaking: {speaker}"))
    for turn in sides.values():
        click.echo(f"{turn.agent}: {turn.debate_status}, {len(turn.open_issues)} open: {one_line(turn.position)}")
