"""`show --format md` can be handed to other people."""

import re
from pathlib import Path

import pytest
from delivered import Stepped, StoredRelay, invoke
from lines import finding
from project import Project

from ccbridge.core.decide import CheckResult, Criterion
from ccbridge.core.ledger import Entry
from ccbridge.core.records import Usage
from ccbridge.places import project_copies
from ccbridge.runs.store import create_run
from ccbridge.workflows.relay import records


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "my app").with_sample()


def shown(app):
    return invoke(app, "show", "--format", "md").output.replace("\\", "")


def test_a_description_has_the_work_and_nothing_local(app, monkeypatch):
    monkeypatch.setattr(records, "STATE", Stepped)
    run = StoredRelay(app, {f"file{number}": "x" for number in range(41)})
    copy = project_copies(app.root) / "1" / app.root.name
    paths = {
        f"\x1b[31m{copy}/calc.py:3": "calc.py:3",
        f"rootdir: {copy}": "rootdir: .",
        f"{copy.as_uri()}/a.js": "a.js",
        "/tmp/ccb-a1b2_c3d/x": "(temp)/x",
        f"{app.root}/b.py": "b.py",
        f"{Path.home()}/.cache/pip": "~/.cache/pip",
        f"{run.folder.path}/round-1/log": "(evidence)/round-1/log",
    }
    run.grow(
        outcome="stalled",
        reason=f"F1 is disputed. Settle it with `ccb resume {run.folder.id}`.",
        summary="Adds files.",
        commit_message="Add files\n\nThey were\nmissing.",
        criteria=[Criterion(id="C1", text="It works")],
        checks=[CheckResult(command="make", passed=False, summary="exit 1", output="\n".join(paths), snapshot="")],
        findings=[Entry(**finding(severity="low"), id="F1", status="open", raised_by=["codex"], round=1)],
        warnings=[f"See {run.folder.path}/log."],
        accounts={"claude": "me@example.com"},
        usage={"claude": Usage(input_tokens=5, cost_usd=1)},
    )

    text = shown(app)

    headings = ["The task", "Changes", "Steps", "Criteria", "Checks", "Findings", "Notes"]
    assert re.findall(r"^#+ (.*)", text, re.M) == headings
    assert "This work was not accepted (stalled). F1 is disputed.\n\nThey were missing." in text
    assert "\n".join(f"  {each}" for each in paths.values()) in text
    assert [word for word in (str(app.root.parents[1]), "ccb ", "paid", "$", "example.com") if word in text] == []
    run.grow()
    assert "not accepted" not in shown(app)
    run.apply()
    whole = (run.folder.path / "report.md").read_text(encoding="utf-8")
    assert f"evidence: {run.folder.path}".replace("\\", "") in whole.replace("\\", "")


def test_a_review_keeps_its_form_without_local_paths(app):
    run = StoredRelay(app, {"a": "a"})
    folder = create_run(run.repo, run.spec.changed(workflow="review"), "The branch", {"task.md": ""})
    folder.save(folder.state().model_copy(update={"warnings": [f"{app.root}/calc.py is odd."]}))
    text = shown(app)
    assert ("- calc.py is odd." in text, "## Next" in text, str(app.root.parents[1]) in text) == (True, True, False)
