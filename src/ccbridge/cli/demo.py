"""`ccb demo`."""

import sys

import click

from ccbridge.agents import sandbox
from ccbridge.cli.output import print_blocks, watching
from ccbridge.control.launch import launch
from ccbridge.core.blocks import Block
from ccbridge.core.outcomes import Outcome
from ccbridge.demo.show import staged
from ccbridge.report.describing import describe_work
from ccbridge.workflows.relay.delivery import patch_of
from ccbridge.workflows.relay.records import RelayState

_LABEL = (
    "The models in this demo are SCRIPTED. Claude Code, Codex, git and the checks are real, in a throw-away "
    "home. It needs no login and spends nothing; the tokens and costs shown are made up."
)


@click.command()
def demo() -> None:
    """Watch a two-round relay on a sample project, with scripted models.

    \b
    ccb demo
    """
    print_blocks([Block("text", _LABEL, "warning")])
    with staged(pace=1.2 if sys.stderr.isatty() else 0) as (repo, spec):
        try:
            sandbox.require_sandbox()
        except sandbox.SandboxUnavailable as problem:
            spec = spec.changed(settings=spec.settings.overridden(sandbox=False))
            remedy = "The demo goes on without it: its check is harmless, and its Codex runs no commands."
            print_blocks([Block("text", f"{problem} {remedy}", "warning")])
        with watching() as watcher:
            folder = launch(repo, spec, watcher, check_sandbox=False)
        state = folder.state_as(RelayState)
        print_blocks(describe_work(state))
        if state.files:
            print_blocks([Block("heading", "The patch"), Block("code", patch_of(folder).read_text("utf-8"))])
    print_blocks([Block("heading", "Next, in your own project"), Block("code", 'ccb relay "TASK" --check "COMMAND"')])
    sys.exit((state.outcome or Outcome.FAILED).exit_code)
