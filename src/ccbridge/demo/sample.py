"""The demo's sample project, and the lines that its scripted models speak."""

from typing import Any

from ccbridge.demo.script import Read, Reply, Write
from ccbridge.demo.stage import Stage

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
_EXACT = 'project["category"] == category'
_CASELESS = 'project["category"].casefold() == category.casefold()'
_FIRST_TEST = '\n    def test_filters(self):\n        self.assertEqual(list_projects("Tools"), ["beacon"])\n'
_SECOND_TEST = (
    '\n    def test_ignores_case(self):\n        self.assertEqual(list_projects("WEB"), ["atlas", "comet"])\n'
)


def write_script(stage: Stage, pace: float) -> None:
    """Round one passes its checks but has a fault, which the reviewer finds. Round two fixes it."""
    criteria = ["Given a category, all of its projects are listed, and no others.", "With none, all are listed."]
    brief = {
        "criteria": criteria,
        "out_of_scope": [],
        "next_prompt": "Add `category` to list_projects, with tests.",
        "protected_files": [],
        "blocker": None,
    }
    finding = {
        "type": "risk",
        "severity": "high",
        "confidence": 0.95,
        "title": "The filter misses projects whose category differs in case",
        "content": 'The data holds "Web" and "web", so list_projects("Web") leaves comet out.',
        "recommendation": "Compare with casefold(), and test it.",
        "file": "projects.py",
        "line": 12,
        "quote": _EXACT,
        "same_as": None,
    }
    ruling = {"finding_id": "F1", "status": "closed", "reason": "Both sides are case-folded, and a test shows it."}
    answer = {"finding_id": "F1", "action": "fixed", "reason": "Categories are compared with casefold()."}
    stage.codex.play(
        Reply(brief, delay=pace),
        Reply(_review("revise", "The filter must ignore case.") | {"key_findings": [finding]}, delay=pace),
        Reply(
            _review("approve", "The filter lists exactly the category's projects.") | {"rulings": [ruling]}, delay=pace
        ),
    )
    stage.claude.play(
        Read("projects.py", delay=pace / 2),
        _edit(_EXACT, _FIRST_TEST, pace),
        _report("Added a category argument, with a test.", []),
        _edit(_CASELESS, _FIRST_TEST + _SECOND_TEST, pace),
        _report("list_projects takes a category and ignores its case.", [answer]),
    )


def _edit(condition: str, tests: str, pace: float) -> Write:
    return Write({"projects.py": _PROJECTS + _FILTER.format(condition), "test_projects.py": _TESTS + tests}, delay=pace)


def _report(summary: str, answers: list[dict[str, str]]) -> Reply:
    files = ["projects.py", "test_projects.py"]
    fields = {"summary": summary, "files_changed": files, "answers": answers, "blocker": None}
    return Reply(fields | {"commit_message": None})


def _review(verdict: str, result: str) -> dict[str, Any]:
    return {
        "task_understanding": TASK,
        "verdict": verdict,
        "result": result,
        "key_findings": [],
        "rulings": [],
        "criteria": [
            {"id": "C1", "met": verdict == "approve", "evidence": "projects.py:12"},
            {"id": "C2", "met": True, "evidence": "test_lists_all"},
        ],
        "specific_suggestions": [],
        "open_questions": [],
        "uncertainty": "",
    }
