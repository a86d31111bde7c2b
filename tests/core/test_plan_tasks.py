import json
import time
from collections.abc import Callable

import pytest

from ccbridge.core.plan_tasks import has_many_steps, own_tasks

SECTIONS = "# Plan\n### Task 1: Parse\n- [x] read\n### Task 2: Print\n- [x] write\n    - [ ] flush\n"
SPEC_KIT = "# Tasks\n## Phase 1: Setup\n- [x] T001 Parse\n- [ ] T002 [P] [US1] Print\n    - in out.py\n\n---\n"
FIVE = "1. a\n2. b\n3. c\n4. d\n5. e\n"
PLANS = [
    SECTIONS,
    SPEC_KIT,
    SPEC_KIT + "## Notes\n- [P] tasks = different files\n- **[P]**: parallel\n",
    SECTIONS.replace("Task", "Iteration"),
    SECTIONS.replace("# Plan", "## Success criteria\n- fast"),
    "## Tasks\n### 1. Parse\n- [x] read\n### 2. Print\n- [ ] write\n",
    SECTIONS + "## Post-Completion\n- [ ] announce\n## Acceptance criteria\n- [ ] fast\n",
    SECTIONS + "```md\n### Task 3: No\n```sh\nls\n```\n- [ ] no\n```\n<!--\n### Task 4: No\n-->\n",
    SPEC_KIT + "## Future work\n- [ ] T003 Colour\n",
    "## Step 1 - Parse\n- [x] read\n## Step 2. Print\nProse only.\n## Notes\nNone.\n",
    "## 1. Parse\n- [x] 1.1 read\n## 2. Print\n- [x] 2.1 write\n- [-] 2.2 flush\n",
    "- [x] 1. Parse\n    - [x] 1.1 read\n- [x] 2. Print\n- [ ]* 2.1 flush\n",
    '{"userStories": [{"title": "Print", "priority": 2}, {"title": "Parse", "priority": 1, "passes": true}]}',
    '{"tasks": [{"title": "Parse", "status": "Done"}, {"title": "Print", "status": "done", "passes": false}]}',
]
SAVED: list[Callable[[str], str]] = [
    str,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("[x]", "[X]").replace("- [", "* [").replace("    ", "\t"),
    lambda text: text.replace("T001", "**T001**").replace("Task 1: Parse", "**Task 1: Parse**"),
]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("text", PLANS)
def test_each_format_gives_its_tasks_however_it_is_saved(text: str, saved: Callable[[str], str]) -> None:
    assert [(task.title, task.is_done) for task in own_tasks(saved(text))] == [("Parse", True), ("Print", False)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "## Acceptance criteria\n- [ ] 1. fast\n- [ ] 1.1 very\n- [ ] 2. small\n",
        "### Checks\n- [x] 1. I have searched\n- [ ] 2. I agree\n",
        "## Steps to reproduce\n### Step 1: Open\n### Step 2: Click\n",
        "## Install\n### Step 1: Download\n### Step 2: Unpack\n",
        "## Plan\n### Step 1: a\n### Step 2: b\n## B\n### Step 1: c\n",
        "## 1. Overview\nProse.\n## 2. Work\n- [ ] 2.1 read\n",
        f"```\n{SECTIONS}```\n",
        f"<!--\n{SPEC_KIT}-->\n",
        SECTIONS + "## Also\n- [ ] migrate\n",
        SECTIONS + "### Final task: Release\nTag it.\n",
        SECTIONS + "```\n### Task 3: Hidden by an open fence\n",
        SPEC_KIT + "- [ ] without an id\n",
        SPEC_KIT + "**Future work:**\n- [ ] T003 Colour\n",
        '{"tasks": [{"label": "build", "command": "make"}]}',
        '{"stories": [{"title": "a"}, 3]}',
        '{"stories": [{"title": "a"}], "tasks": [{"title": "b"}]}',
    ],
)
def test_a_doubtful_list_is_not_taken(text: str) -> None:
    assert own_tasks(text) == []


def test_a_word_in_a_title_does_not_set_a_task_aside() -> None:
    assert own_tasks(SECTIONS + "### Task 3: Reject future dates\n")[-1].title == "Reject future dates"


def test_a_task_keeps_all_that_it_says() -> None:
    assert own_tasks(SPEC_KIT)[1].text == "## Phase 1: Setup\n- [ ] T002 [P] [US1] Print\n    - in out.py"
    assert own_tasks(SECTIONS + "```\n\tmake\n```\n")[1].text.endswith("flush\n```\n\tmake\n```")
    story = {"title": "Parse", "acceptanceCriteria": ["fast"]}
    assert json.loads(own_tasks(json.dumps({"stories": [story]}))[0].text) == story


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SECTIONS + "### Task 3: a\n", False),
        (SECTIONS + "### Task 3: a\n### Task 4: b\n", True),
        ("## Implementation plan\nIn order:\n" + FIVE, True),
        ("**Steps:**\n" + FIVE, True),
        ("## Steps\n" + "- a\n  - b\n" * 4, False),
        ("## Steps\n" + "- [x] a\n" * 5, False),
        ("## Steps to reproduce\n" + FIVE, False),
    ],
)
def test_many_steps(text: str, expected: bool) -> None:
    assert has_many_steps(text) is expected


@pytest.mark.parametrize("unit", [" ", "[", "`", "*", "1", "<!--", "```a\n", "- [ ] T001 a\n", "## Step 1\n", "a\n"])
def test_long_input_takes_little_time(unit: str) -> None:
    started = time.process_time()
    has_many_steps(unit * (200_000 // len(unit)))
    assert time.process_time() - started < 10
