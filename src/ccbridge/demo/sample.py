"""The demo's sample project, and all that is written into it."""

TASK = "Add a category filter to the project list"

_PROJECTS = """\
PROJECTS = [
    {"name": "atlas", "category": "Web"},
    {"name": "beacon", "category": "Tools"},
    {"name": "comet", "category": "web"},
]


"""
_TESTS = """\
import unittest

from projects import list_projects


class ListProjects(unittest.TestCase):
    def test_lists_all(self):
        self.assertEqual(list_projects(), ["atlas", "beacon", "comet"])
"""
FILES = {
    ".gitignore": "__pycache__/\n",
    "AGENTS.md": "Use the standard library only. Every new behaviour gets a test.\n",
    "projects.py": _PROJECTS + 'def list_projects():\n    return [project["name"] for project in PROJECTS]\n',
    "test_projects.py": _TESTS,
}

_FILTER = """\
def list_projects(category=None):
    return [
        project["name"]
        for project in PROJECTS
        if category is None or {}
    ]
"""
EXACT = 'project["category"] == category'
UNCOMMITTED = {"projects.py": _PROJECTS + _FILTER.format(EXACT)}
FIXED = {"projects.py": _PROJECTS + _FILTER.format('project["category"].casefold() == category.casefold()')}

TOPIC = "Export the project list"
PLAN = """\
# Export the project list

## Decision
Add `as_json` in a new module, and then a command that prints it.

## Rejected alternatives
- CSV: nobody has asked for it.
"""


def _test(source: str, name: str, assertion: str) -> str:
    case = f"class Test(unittest.TestCase):\n    def test_{name}(self):\n        self.{assertion}\n"
    return f"import unittest\n\nfrom {source} import {name}\n\n\n{case}"


PROOF = {"test_case.py": _test("projects", "list_projects", 'assertIn("comet", list_projects("Web"))')}
STEPS = {
    "Export the list as JSON": {
        "export.py": "import json\n\nfrom projects import list_projects\n\n\n"
        "def as_json():\n    return json.dumps(list_projects())\n",
        "test_export.py": _test("export", "as_json", "assertIn('\"atlas\"', as_json())"),
    },
    "Add the export command": {
        "command.py": "from export import as_json\n\n\ndef run(write=print):\n    return write(as_json())\n",
        "test_command.py": _test("command", "run", 'assertIn("beacon", run(str))'),
    },
}
