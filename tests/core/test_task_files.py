"""A task gives the title, criteria and exclusions that it states, however it is written and handed over."""

import json
import time
from types import SimpleNamespace

import pytest
from lines import brief, draft, review, writes
from portable import needs_posix

from ccbridge.core.errors import UsageError
from ccbridge.core.task_text import TaskText, read_task_text
from ccbridge.workflows.shared.inputs import MAX_TASK_CHARACTERS, read_task

OPENSPEC_DESIGN = """## Context

The calculator only adds. People ask for more.

## Goals / Non-Goals

**Goals:**
- Subtract integers

**Non-Goals:**
- Divide anything

## Decisions
- One function
"""
SPEC_KIT = """# Feature Specification: Subtraction

**Status**: Draft

## User Scenarios & Testing *(mandatory)*

### User Story 1 - Subtract for future budgets (Priority: P1)

**Independent Test**: Call it.

**Acceptance Scenarios**:

1. **Given** 3 and 1, **Then** 2
1a. **Given** 1 and 3, **Then** -2

---

### Edge Cases
- What about floats?

## Success Criteria *(mandatory)*
<!-- Define them. -->
### Measurable Outcomes
- **SC-001**: It is exact

## Scope Boundaries
### In Scope
- Integers
### Out of Scope
- Division
"""
RALPHEX = """# Add subtraction

## Implementation Steps

### Task 1: Write sub
- [ ] add sub to calc.py

### Task 2: Verify acceptance criteria
- [ ] run the linter
"""
ISSUE_FORM = """### Is there an existing issue for this?

- [x] I have searched

### Version

1.2

### What happened?

Adding crashes. It did not before.

### Acceptance criteria

- [ ] No crash

### Out of scope

_No response_
"""
MIXED = """# Add sub
## Acceptance criteria
It stays exact.

    - It takes integers

**Errors**
- It refuses text

```gherkin
Scenario: negative
  Then it is below zero
```
"""
STORIES = {"project": "Calc", "description": "Add sub", "userStories": [{"title": "Subtract", "passes": False}]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (OPENSPEC_DESIGN, TaskText("The calculator only adds.", [], ["Divide anything"])),
        ("## Why\nIt only adds.\n## What Changes\n- Add sub\n", TaskText("It only adds.")),
        ("## 1. Subtraction\n- [ ] 1.1 Write it\n## 2. Docs\n- [ ] 2.1 Say so\n", TaskText("Subtraction")),
        ("## ADDED Requirements\n### Requirement: Subtraction\nIt SHALL subtract.\n", TaskText("Subtraction")),
        (
            SPEC_KIT,
            TaskText(
                "Feature Specification: Subtraction",
                ["**Given** 3 and 1, **Then** 2", "**Given** 1 and 3, **Then** -2", "**SC-001**: It is exact"],
                ["Division"],
            ),
        ),
        (RALPHEX, TaskText("Add subtraction")),
        (ISSUE_FORM, TaskText("Adding crashes.", ["No crash"])),
        (
            "---\ntitle: Sub\nacceptance_criteria:\n  - a\nlabels:\n  - bug\nout-of-scope: b\n---\n## Done when\n- c\n",
            TaskText("Sub", ["a", "c"], ["b"]),
        ),
        (json.dumps(STORIES, indent=2), TaskText("Add sub")),
    ],
)
def test_common_forms(text, expected):
    assert read_task_text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Add sub\nand test it",
        "# Add sub #\nMore",
        "Add sub\n===\nMore",
        "<!-- A template -->\n# Add sub",
        "# Task\nAdd sub",
        "Status: draft\n\n# Add sub",
        "---\ntitle: 'Add sub' # why\n---\n# Other",
        "---\ntitle: >-\n  Add\n  sub\nid: 1\n---\n",
        '+++\ntitle = "Add sub"\n[owner]\ntitle = "Dr"\n+++\n',
        "---\ndescription: A template\n---\n# Add sub",
        "---\ndescription: Add sub\n---\n## Done when\n- a",
        "**Is your request related to a problem?**\nAdd sub",
    ],
)
def test_the_title(text):
    assert read_task_text(text).title == "Add sub"


@pytest.mark.parametrize(
    "text",
    [
        "## Goals / Non-Goals\nGoals\n- goal\n\nNon-Goals\n- no",
        "## Goals and non-goals\n### Non-goals\n- no\n### Goals\n- goal",
        "## Goals / Non-Goals\n- **Goals:**\n  - goal\n- **Non-Goals:**\n  - no",
        "## Scope\nIn scope: goal\nOut of scope: no",
        "## Non-goals\n- no\n\n**What we do instead:**\n- goal",
        "## Non-goals\n- no\n\n### Must have\n- goal",
        "## Non-goals\n- no\n\nIn scope\n- goal",
        "## Non-goals\n- no\n- Goal: goal",
        "## Out of scope\n- no\n\nPlease reach the goal.",
        "## Out of scope\nno\n\n- goal",
        "## Out of scope\nThis change will not:\n- no\n\nIt will:\n- goal",
        "## Out of scope\n- ~~goal~~\n- no",
        "## Step 1: Parse\nOut of scope: goal\n## Non-goals\n- no",
    ],
)
def test_only_what_is_excluded_is_an_exclusion(text):
    assert read_task_text(f"# Task\n{text}").out_of_scope == ["no"]


@pytest.mark.parametrize(
    "text",
    [
        "## Goals / Non-Goals\n- a",
        "## In scope and out of scope\n- a",
        "## Reject out-of-scope tokens\n- a",
        "## Out of scope\nNothing. All of these are required:\n- a",
        "## Selection criteria\n- a",
        "## Acceptance testing\n- a",
        "- [ ] Acceptance criteria:\n  - a",
        "## Future work\n### Acceptance criteria\n- a",
        "## Phase 2 (deferred)\n### Acceptance criteria\n- a",
        "```md\n## Acceptance criteria\n- a\n```",
        "<!--\n## Acceptance criteria\n- a\n-->",
    ],
)
def test_a_list_in_doubt_is_left_to_the_lead(text):
    assert read_task_text(f"# Add sub\n{text}") == TaskText("Add sub")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n    - a\n    - b", ["a", "b"]),
        ("\t1. a\n\t2. b", ["a", "b"]),
        ("It is a.\n- b\n\nIt is c.", ["It is a.", "b", "It is c."]),
        ("**Must**\n- a\n\nMust not:\n- b\n\nIt is c.", ["Must: a", "Must not: b", "It is c."]),
        ("### API\n- a\n### Notes\n- no\n### UI\n- b", ["API: a", "UI: b"]),
        ("- a\n### Nice to have\n- no", ["a"]),
        ("```gherkin\nScenario: a\n  Then b\nScenario: c\n```", ["Scenario: a\nThen b", "Scenario: c"]),
        ("Given a\nWhen b\nThen c", ["Given a\nWhen b\nThen c"]),
        ("| In | Out |\n|--|--|\n| a | b |", ["In: a; Out: b"]),
    ],
)
def test_no_criterion_is_lost(text, expected):
    assert read_task_text(f"# Task\n## Acceptance criteria\n{text}\n## Plan\n- no").criteria == expected


@pytest.mark.parametrize("start", ["## Done when\n", "---\na: b\n", "## Non-goals\n- a\n "])
@pytest.mark.parametrize("piece", ["a:\n", " - a\n", "<!--", "`", "*", " ", "|", "("])
def test_the_longest_task_is_read_in_linear_time(start, piece):
    began = time.process_time()
    read_task_text(start + piece * (MAX_TASK_CHARACTERS // len(piece)) + "a")
    assert time.process_time() - began < 20


def json_task(folder, value):
    (folder / "task.json").write_text(json.dumps(value), encoding="utf-8")
    return read_task(SimpleNamespace(root=folder), str(folder / "task.json"))


@pytest.mark.parametrize(
    "value",
    [
        STORIES,
        STORIES["userStories"],
        STORIES | {"checks": ["touch ran"]},
        {"tasks": [{"title": "Subtract"}]},
        {"task": {"title": "Subtract"}},
        {"task": "Subtract", "checklist": ["a"], "references": ["b"]},
    ],
)
def test_json_in_another_form_is_text_and_sets_nothing(tmp_path, value):
    task = json_task(tmp_path, value)
    assert (json.loads(task.text), task.settings, task.references) == (value, {}, [])


@pytest.mark.parametrize(
    "value", [{}, {"checks": []}, {"task": "a", "chekcs": []}, {"task": "a", "checks": ["make"], "notes": "b"}]
)
def test_a_mistake_in_ccbs_own_form_is_an_error(tmp_path, value):
    with pytest.raises(UsageError, match="Correct"):
        json_task(tmp_path, value)


@pytest.fixture
def relay(project, stage):
    """Runs an accepted relay, and gives its result and what the writer was told."""

    def relay(task, stated=0, **options):
        stage.claude.play(*writes())
        stage.codex.play(brief(()) if stated else brief(), review(met=[f"C{n + 1}" for n in range(stated or 1)]))
        done = project.relay(task=task, **options)
        assert done.outcome == ("accepted", 0)
        return done.json, stage.claude.requests[0].text

    return relay


def test_a_piped_task_is_relayed(relay):
    result, told = relay("-", stdin="# Add café\n\nIt subtracts.\n")
    assert result["title"] == "Add café"
    assert "It subtracts." in told


def test_the_writer_is_not_told_to_skip_the_goals(project, relay):
    project.write({"design.md": OPENSPEC_DESIGN})
    _, told = relay("design.md")
    assert told.count("Subtract integers") == 1, "only in the task's own text"
    assert told.count("Divide anything") == 2


def test_the_chores_of_a_verifying_step_are_not_the_criteria(project, relay):
    project.write({"plan.md": RALPHEX})
    result, _ = relay("plan.md")
    assert [each["text"] for each in result["criteria"]] == ["sub subtracts"]


def test_criteria_in_mixed_styles_are_all_judged(project, relay):
    project.write({"task.md": MIXED})
    stated = ["It stays exact.", "It takes integers", "It refuses text", "it is below zero"]
    result, _ = relay("task.md", stated=len(stated))
    judged = "\n".join(each["text"] for each in result["criteria"])
    assert [each for each in stated if each not in judged] == []


def test_a_json_file_of_stories_is_relayed(project, relay):
    project.write({"prd.json": json.dumps(STORIES)})
    result, told = relay("prd.json")
    assert result["title"] == "Add sub"
    assert "userStories" in told


@pytest.mark.parametrize(
    "command", ["ask -", "ask Why --context -", "ask Why --ref -", "review --plan -", "review --focus -"]
)
def test_other_commands_read_stdin(project, command):
    project.write({"new.py": "x = 1\n"})
    assert "PIPED WORDS" in project.ccb(*command.split(), "--dry-run", stdin="PIPED WORDS").out


def test_a_piped_plan_is_hardened(project, stage):
    stage.codex.play(review(met=()))
    done = project.ccb("plan", "--from", "-", "--json", stdin=draft("Use a piped queue."))
    assert done.outcome == ("accepted", 0)
    assert "Use a piped queue." in stage.codex.requests[0].text


@needs_posix
@pytest.mark.parametrize(
    ("command", "piped", "cause"),
    [
        ("relay - --no-checks", " \n", "on stdin is empty"),
        ("relay - --no-checks", "a\0", "not UTF-8"),
        ("relay - --no-checks --context -", "a", "Only one argument"),
        ("relay -", '{"task": "a", "checks": ["touch ran"]}', "can carry commands"),
        ("relay /dev/stdin --no-checks", "a", "not a regular file"),
        ("debate -", "", "on stdin is empty"),
        ("dismiss F1 --reason -", "", "on stdin is empty"),
        ("resume --note -", "", "on stdin is empty"),
    ],
)
def test_what_cannot_be_piped_names_the_cause(project, command, piped, cause):
    done = project.ccb(*command.split(), stdin=piped)
    assert done.code == 2
    assert cause in done.err


def test_the_server_never_reads_a_task_from_its_stdin(project, connect):
    project.write({"prd.json": json.dumps(STORIES)})
    [claude] = connect((project, "claude"))
    assert "only the command line" in claude.call("relay", task="-")["error"]
    assert "does not exist" in claude.call("ask", question="Why?", refs=["-"])["error"]
    assert "none is set" in claude.call("relay", task="prd.json")["error"]
