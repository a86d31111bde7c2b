"""Rules about the source that neither the linter nor the type checker can state."""

import ast
import re
from collections import defaultdict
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
