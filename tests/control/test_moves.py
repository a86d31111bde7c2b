"""A project's records follow its folder, and no copy or clone takes them."""

import json
import os
import shutil

import pytest
from lines import WITH_SUB, brief, review, writes
from project import CHECK, Project
from test_apply import prune

from ccbridge.live.mailbox import Mailbox
from ccbridge.places import after_moves, make_project_home, project_home
from ccbridge.system.platform import remove_tree


@pytest.fixture(params=["git", "plain"])
def root(request, tmp_path):
    app = Project(tmp_path.resolve() / "app")
    app.with_sample() if request.param == "git" else app.write({"calc.py": "1\n"})
    for path in app.root.rglob("*"):
        os.utime(path, (1e9, 1e9))  # so that no copy is made in the same instant
    return app.root


def test_records_follow_a_folder_through_every_move(root):
    home = make_project_home(root)
    with Mailbox(root) as box:
        box.send("user", "codex", "hello")
    (root.parent / "far").mkdir()
    moved = root.rename(root.parent / "far/renamed")
    with Mailbox(moved) as box:
        assert [row["content"] for row in box.unread("codex", 9)] == ["hello"]
    assert after_moves(home, str(root / "docs")) == str(moved / "docs")
    assert make_project_home(Project(root).with_sample().root) != home
    assert project_home(moved.rename(root.with_name("again"))) == home


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
def test_a_copy_takes_nothing_even_when_the_original_has_moved(root, copy):
    home = make_project_home(root)
    twin = shutil.copytree(root, root.with_name("twin"), copy_function=copy)
    assert project_home(twin) != home
    moved = root.rename(root.with_name("moved"))
    assert project_home(twin) != home
    assert make_project_home(twin.rename(root)) != home
    assert project_home(moved) == home


def test_a_reused_inode_is_no_move_and_a_new_clone_in_the_same_place_keeps_the_records(root):
    home = make_project_home(root)
    for entry in root.iterdir():
        remove_tree(entry)
    Project(root).with_sample()
    assert project_home(root) == home
    assert project_home(root.rename(root.with_name("unrelated"))) != home


def test_a_move_to_another_disk_is_followed(root):
    record = make_project_home(root) / "checkout.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"device": -1}))
    moved = shutil.copytree(root, root.with_name("moved"))
    assert project_home(moved) != record.parent
    remove_tree(root)
    assert project_home(moved) == record.parent


def test_a_relay_resumes_and_applies_after_an_amend_a_prune_and_a_rename(project, stage):
    project.commit({"notes.md": "first\n", "ccb.toml": "shell = false\n"})
    stage.codex.play(brief(blocker="Which?"), brief(), review())
    stage.claude.play(*writes())
    assert project.relay("--check", "git diff --stat main...HEAD", check=CHECK).outcome == ("blocked", 3)
    project.write({"notes.md": "amended\n"}).git("commit", "-qa", "--amend", "-m", "amended")
    prune(project)
    moved = Project(project.root.rename(project.root.with_name("renamed")))

    done = moved.ccb("resume", "--note", "That one", "--json")

    assert done.outcome == ("accepted", 0)
    assert json.loads((done.dir / "spec.json").read_bytes())["courses"] == []
    assert moved.ccb("apply").code == 0
    assert (moved.read("calc.py"), moved.read("notes.md")) == (WITH_SUB, "amended\n")


def test_what_init_installed_is_removed_after_a_move(stage, tmp_path):
    app = Project(tmp_path / "app").with_sample()
    assert app.ccb("init").code == 0
    moved = Project(app.root.rename(tmp_path / "moved"))
    assert moved.ccb("uninstall").code == 0
    assert moved.git("status", "--short", "--ignored") == ""
