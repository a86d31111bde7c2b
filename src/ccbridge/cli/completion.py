"""`ccb completion`."""

import click
from click.shell_completion import get_completion_class

from ccbridge.cli.main import COMPLETE_VARIABLE, ccb


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes ccb's commands in a shell.

    For bash or zsh, have the shell's start-up file `eval` it.

    \b
    mkdir -p ~/.config/fish/completions
    ccb completion fish > ~/.config/fish/completions/ccb.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ccb, {}, "ccb", COMPLETE_VARIABLE).source())
