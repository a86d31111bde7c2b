"""What earlier releases stored must keep opening. Add a folder for each new format; never edit an old one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from lines import WITH_SUB, report, review

from ccbridge.core.errors import CcbError
from ccbridge.live.mailbox import Mailbox
from ccbridge.places import make_project_home
from ccbridge.workflows import prompting

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda p: p.name
)


def test_a_stored_run_is_shown_resumed_and_applied(project, stage, stored):
    runs = shutil.copytree(stored / "runs", make_project_home(project.root) / "runs")
    shutil.copytree(Path(prompting.__file__).with_name("prompts"), next(runs.iterdir()) / "prompts")
    shown = project.ccb("show", "--json").json
    assert (shown["outcome"], shown["reason"], shown["findings"][0]["line"]) == ("blocked", "Which width?", 6)

    # The sample comes without its object store, so the run's two trees are made again.
    project.write({"calc.py": WITH_SUB}).git("stash")
    stage.claude.play(report(rebutted=["F1"]))
    stage.codex.play(review(closed=["F1"]))
    assert project.ccb("resume", "--note", "64 bits", "--json").outcome == ("accepted", 0)
    assert project.ccb("apply").code == 0 and project.read("calc.py") == WITH_SUB


def test_a_stored_mailbox_opens_whole_and_a_newer_or_damaged_one_is_refused(tmp_path, stored):
    path = make_project_home(tmp_path) / "mailbox.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript((stored / "mailbox.sql").read_text(encoding="utf-8"))
    with Mailbox(tmp_path) as box:
        assert [row["content"] for row in box.history(9, archived=True)] == ["unread 語", "read", "archived"]
        assert [row["content"] for row in box.unread("codex", 9)] == ["unread 語"] and not box.unread("claude", 9)
        assert box.state()["mode"] == "design" and box.send("user", "codex", "new").turn == 3
        box.store.rows("PRAGMA user_version = 99")
    with pytest.raises(CcbError, match="newer ccb"):
        Mailbox(tmp_path)
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(CcbError, match=r"mailbox\.sqlite cannot be used"):
        Mailbox(tmp_path)
