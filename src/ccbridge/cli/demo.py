"""`ccb demo`."""

import sys
from itertools import takewhile

import click

from ccbridge.agents import sandbox
from ccbridge.cli.output import print_blocks, watching
from ccbridge.control.launch import Origin, launch, prepare
from ccbridge.core.blocks import Block
from ccbridge.core.errors import CcbError
from ccbridge.core.outcomes import Outcome
from ccbridge.demo.show import staged
from ccbridge.demo.tour import BRANCH, tour
from ccbridge.report.describing import describe_work
from ccbridge.system import process
from ccbridge.workflows.registry import state_of
from ccbridge.workflows.shared.contract import WorkflowRequest

_LABEL = (
    "The models in this demo are SCRIPTED. Claude Code, Codex, git and the checks are real, in a throw-away "
    "home. It needs no login and spends nothing; the tokens and costs shown are made up."
)
_LEFT_OUT = ("Criteria", "Checks")  # a report is shown up to these


@click.command()
def demo() -> None:
    """Watch a review, a fix, a plan and its steps on a sample project, with scripted models.

    \b
    ccb demo
    """
    print_blocks([Block("text", _LABEL, "warning")])
    with staged() as (repo, stage):
        has_sandbox = _has_sandbox()

        def play(command: str, request: WorkflowRequest, expected: Outcome) -> str:
            print_blocks([Block("heading", f"$ {command}")])
            spec = prepare(repo, request, Origin({"sandbox": has_sandbox}))
            with watching() as watcher:
                state = state_of(launch(repo, spec, watcher, check_sandbox=False))
            print_blocks(takewhile(lambda block: block.text not in _LEFT_OUT, describe_work(state)))
            if state.outcome is not expected or state.undelivered:
                raise CcbError(f"The demo expected `{command}` to end {expected}. Run `ccb health` for the cause.")
            return state.run

        tour(repo, stage, play, 1 if sys.stderr.isatty() else 0, can_prove=has_sandbox)
        log = ["git", "log", "--oneline", BRANCH]
        shown = process.capture(log, cwd=repo.root).stdout.decode()
        print_blocks([Block("heading", f"$ {' '.join(log)}"), Block("code", shown.rstrip())])
    print_blocks([Block("heading", "Next, in your own project"), Block("code", "ccb review")])


def _has_sandbox() -> bool:
    try:
        sandbox.require_sandbox()
    except sandbox.SandboxUnavailable as problem:
        remedy = "The demo goes on without it and without a proof: its check is harmless, and its Codex runs nothing."
        print_blocks([Block("text", f"{problem} {remedy}", "warning")])
        return False
    return True
