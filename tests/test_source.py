"""Rules about the source that neither the linter nor the type checker can state."""

import ast
import re
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import ccbridge

PACKAGE = Path(ccbridge.__file__).parent
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}


def test_no_class_name_is_defined_twice():
    files = defaultdict(list)
    for file, text in SOURCES.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(file)
    assert {name: found for name, found in files.items() if len(found) > 1} == {}


def test_only_the_mailbox_names_its_tables():
    table = re.compile(r"\b(?:FROM|INTO|UPDATE|TABLE) (?:messages|slots|sides|peers|options)\b")
    # The status line counts unread messages itself, because importing the mailbox would slow its start.
    assert {file for file, text in SOURCES.items() if table.search(text)} == {"live/mailbox.py", "statusline.py"}


def test_a_group_that_repeats_possessively_is_atomic():
    """Early releases of Python 3.11, such as Debian 12's, keep what the last, failed try of `(?:...)*+` has read."""

    def has_plain_group(node):
        if isinstance(node, tuple) and node and node[0] is re._parser.POSSESSIVE_REPEAT:
            body = node[1][2]
            if len(body) > 1 or str(body[0][0]) not in ("ATOMIC_GROUP", "IN", "ANY", "LITERAL", "NOT_LITERAL"):
                return True
        return isinstance(node, tuple | list | re._parser.SubPattern) and any(map(has_plain_group, node))

    modules = [file.removesuffix(".py").replace("/", ".") for file, text in SOURCES.items() if "re.compile" in text]
    values = [value for name in modules for value in vars(import_module(f"ccbridge.{name}")).values()]
    patterns = [value for value in values if isinstance(value, re.Pattern)]
    assert has_plain_group(re._parser.parse("a|(?:bc)*+")) and patterns
    assert [each for each in patterns if has_plain_group(re._parser.parse(each.pattern, each.flags))] == []
