"""The `ccb` command. A subcommand's module is imported only when it is called."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import click

from ccbridge.core.errors import Cancelled, CcbError, UsageError
from ccbridge.core.text import printable
from ccbridge.places import project_home, unfinished_apply, workspace_root

COMPLETE_VARIABLE = "_CCBRIDGE_COMPLETE"

_MODULES = {
    **dict.fromkeys(("relay", "codify", "fix"), "relay"),
    **dict.fromkeys(("review", "ask", "rebut", "dismiss", "stats"), "review"),
    **dict.fromkeys(("plan", "debate"), "plan"),
    **dict.fromkeys(("runs", "show", "diff", "apply", "cancel", "discard", "clean"), "runs"),
    **dict.fromkeys(("resume", "work"), "starting"),
    **dict.fromkeys(("init", "uninstall", "statusline", "hud", "health"), "setup"),
    **dict.fromkeys(("start", "stop", "restart"), "panes"),
    **dict.fromkeys(("send", "watch", "broker", "mcp", "auto-reply"), "live"),
    "completion": "main",
    "demo": "demo",
}
_JOBS = {
    "Get a second opinion": "review ask rebut dismiss stats",
    "Plan": "plan debate",
    "Have code written": "relay fix codify",
    "Follow and finish a run": "runs show diff apply resume cancel discard clean",
    "Bridge two conversations": "start stop restart watch send broker",
    "Set up": "init uninstall health statusline demo completion mcp hud",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"ccbridge.cli.{_MODULES[name]}"), name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in _JOBS.items():
            commands = {name: self.get_command(ctx, name) for name in names.split()}
            with formatter.section(job):
                rows = [(name.ljust(10), each.get_short_help_str(200)) for name, each in commands.items() if each]
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        wants_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if not wants_json:
                raise
            _fail(UsageError(error.format_message()), wants_json)
        except CcbError as error:
            _fail(error, wants_json)
        except KeyboardInterrupt:
            _fail(Cancelled(), wants_json)
        except BrokenPipeError:
            raise  # click ends quietly when a pager or `head` closes the pipe
        except OSError as error:
            _fail(CcbError(f"{error}. Fix that, then try again."), wants_json)


def _fail(error: CcbError, wants_json: bool) -> NoReturn:
    click.echo(f"ccb: {printable(str(error))}", err=True)
    if wants_json:
        click.echo(json.dumps({"error": str(error), "exit_code": error.exit_code}))
    sys.exit(error.exit_code)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="ccbridge", prog_name="ccb")
@click.pass_context
def ccb(context: click.Context) -> None:
    """Make Claude Code and Codex work together. Models propose; ccb measures and decides."""
    if context.invoked_subcommand != "apply":  # which does so itself, and counts that as its own success
        _finish_interrupted_apply()


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes ccb's commands in a shell.

    For bash or zsh, have the shell's start-up file `eval` it, in zsh after `compinit`.

    \b
    mkdir -p ~/.config/fish/completions
    ccb completion fish > ~/.config/fish/completions/ccb.fish
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ccb, {}, "ccb", COMPLETE_VARIABLE).source())


def _finish_interrupted_apply() -> None:
    try:
        if not unfinished_apply(project_home(workspace_root(Path.cwd()))).exists():
            return
        from ccbridge.control.delivery import finish_interrupted_apply
        from ccbridge.repo.git import Repo

        news = finish_interrupted_apply(Repo(Path.cwd()))
    except (CcbError, OSError) as error:  # the command may be the one that shows what is wrong
        news = f"An interrupted apply could not be put right: {error}"
    if news:
        click.echo(f"ccb: {printable(news)}", err=True)
