"""Options that several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click


def or_stdin(_: click.Context, parameter: click.Parameter, text: str) -> str:
    """The callback of a parameter that is text and never a file."""
    # Not at the top: `ccb mcp` imports this file, and its host will not wait.
    from ccbridge.workflows.shared.inputs import MAX_TASK_CHARACTERS, STDIN, read_stdin

    return read_stdin(parameter.name or "text", MAX_TASK_CHARACTERS).strip() if text == STDIN else text


def stacked(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several decorators as one."""
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


all_option = click.option("--all", "whole", is_flag=True, help="Show low findings and proofs in full.")
allow_option = click.option("--allow", multiple=True, metavar="PATH", help="Let the writer change a protected path.")
json_option = click.option("--json", "wants_json", is_flag=True, help="Print one JSON object.")
context_option = click.option(
    "--context", default="", metavar="TEXT|FILE", help="Your goal, and what was tried or ruled out."
)
ref_option = click.option(
    "--ref", "references", multiple=True, type=Path, metavar="PATH", help="A file to send whole. Repeatable."
)
rounds_option = click.option("--rounds", type=click.IntRange(min=1), metavar="N", help="The most rounds to try.")
