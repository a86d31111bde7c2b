"""Prints the command reference, from the commands' own help."""

import inspect
from collections.abc import Iterator

import click

from ccbridge.cli.main import ccb


def commands(group: click.Group = ccb, parent: click.Context | None = None) -> Iterator[click.Context]:
    parent = parent or click.Context(group, info_name="ccb")
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        if not command.hidden:
            context = click.Context(command, info_name=name, parent=parent, terminal_width=116, max_content_width=116)
            context.help_option_names = []
            yield context
            if isinstance(command, click.Group):
                yield from commands(command, context)


def reference() -> str:
    parts = [f"## {each.command_path}\n\n```text\n{inspect.cleandoc(each.get_help())}\n```\n" for each in commands()]
    return "\n".join(["# Commands\n\nGenerated from `--help` by `make docs`.\n", *parts])


if __name__ == "__main__":
    print(reference(), end="")
