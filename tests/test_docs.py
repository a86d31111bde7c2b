"""The manual says what is true."""

import os
import re
import runpy
import shlex
from pathlib import Path

import click
import pytest
from project import Project

from ccbridge.cli.main import ccb
from ccbridge.config import AgentSettings, LiveSettings, Settings

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
CODE = "".join(block for text in PAGES.values() for block in re.findall(r"```\w+\n(.*?)```", text, re.S))
SCRIPT = runpy.run_path(str(ROOT / "scripts/reference.py"))


def test_the_command_reference_is_current():
    assert PAGES[ROOT / "docs/commands.md"] == SCRIPT["reference"](), "run `make docs`"


def test_every_command_has_an_example():
    assert [each.command_path for each in SCRIPT["commands"]() if each.command_path not in each.command.help] == []


@pytest.mark.parametrize("line", sorted(set(re.findall(r"^ *(ccb .*)$", CODE, re.M))))
def test_every_example_parses(line):
    for example in re.sub(r" [>|] .*", "", line).split(" && "):
        command, context, words = ccb, click.Context(ccb), shlex.split(example, comments=True)[1:]
        while isinstance(command, click.Group) and words:
            command = command.get_command(context, words.pop(0))
        assert command.make_context("example", words)


def test_links_named_tests_and_settings_exist():
    links = [page.parent / link for page, text in PAGES.items() for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    assert links and [link for link in links if not link.exists()] == []
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert [
        name for name in re.findall(r"`(test_\w+)`", PAGES[ROOT / "docs/guarantees.md"]) if f"def {name}(" not in tests
    ] == []
    sections = (Settings, AgentSettings, LiveSettings)
    settings = [field.alias or name for section in sections for name, field in section.model_fields.items()]
    assert [name for name in settings if not re.search(rf"`\[?{name}\]?`", PAGES[ROOT / "docs/settings.md"])] == []


def test_the_shell_completes_commands(tmp_path):
    assert "_CCBRIDGE_COMPLETE" in Project(tmp_path).ccb("completion", "bash").out
    os.environ.update(_CCBRIDGE_COMPLETE="bash_complete", COMP_WORDS="ccb rev", COMP_CWORD="1")
    assert Project(tmp_path).ccb().out == "plain,review\n"
