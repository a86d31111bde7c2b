"""Tasks, plans and settings as people save them give the right values, or an error that names the cause."""

from types import SimpleNamespace

import pytest

from ccbridge.config import load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.mentions import find_mentions
from ccbridge.core.task_text import read_task_text
from ccbridge.workflows.plan.run import gaps
from ccbridge.workflows.shared.inputs import read_task

FORMS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "no last newline": str.rstrip,
}


@pytest.fixture(params=FORMS)
def save(request, tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(FORMS[request.param](text).encode())
        return tmp_path / name

    return save


def task_in(path):
    return read_task(SimpleNamespace(root=path.parent), str(path))


@pytest.mark.parametrize("heading", ["## Out of scope", "\x1b[1m## Out of scope\x1b[0m", "##\u00a0Out of scope"])
def test_a_markdown_task(save, heading):
    text = task_in(save("task.md", f"## Acceptance criteria\n\n- café\n  - 二\n- two\n\n{heading}\n\n- three\n")).text
    task = read_task_text(text)
    assert (task.criteria, task.out_of_scope) == (["café\n二", "two"], ["three"])


def test_a_line_just_above_a_label_is_kept():
    assert read_task_text("Done when:\n\nIt subtracts.\nOut of scope:\n- division").criteria == ["It subtracts."]


def test_a_json_task(save):
    task = task_in(save("task.json", '{\n"task": "café",\n"checks": [["make"]],\n"timeoutMs": 120000\n}\n'))
    assert (task.text, task.settings["checks"], task.settings["turn_minutes"]) == ("café", [["make"]], 2)


def test_a_plan(save):
    text = task_in(save("plan.md", "## Decision\nUse `src\\calc.py` and new.py.\n## Alternatives\n- Redis\n")).text
    assert (gaps(text), find_mentions(text, ["src/calc.py"])) == ([], (["src/calc.py"], ["new.py"]))


def test_settings(save):
    settings = load_settings(save("ccb.toml", 'rounds = 2\n[codex]\nmodel = "m"\n').parent)
    assert (settings.rounds, settings.codex.model) == (2, "m")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("task.md", "Add sub".encode("utf-16"), "Save it as UTF-8"),
        ("task.md", b"\n", "empty"),
        ("task.json", b'{"task": "a", "checks": ["make"], "checks": []}', "`checks` is given twice"),
        ("task.json", b'{"task": "a", "check": []}', "did you mean `checks`"),
        pytest.param("task.json", b"[" * 100_000, "not valid JSON", id="nested"),
        ("ccb.toml", b"round = 2", "did you mean `rounds`"),
        ("ccb.toml", b'rounds = "2"', "rounds: Input should be a valid integer"),
    ],
)
def test_what_cannot_be_read_names_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        load_settings(tmp_path) if name == "ccb.toml" else task_in(tmp_path / name)
