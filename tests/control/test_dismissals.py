"""A repository's linked worktrees share one list of dismissals."""

import pytest
from lines import finding
from project import Project

from ccbridge.core.ledger import Entry
from ccbridge.places import make_project_home
from ccbridge.repo.git import Repo
from ccbridge.runs.dismissals import FILE, Dismissals, add_dismissals, dismissed
from ccbridge.runs.store import to_json


def entry(title):
    return Entry(**finding(title), id="D1", status="dismissed", round=1, raised_by=["codex"])


def listed(root):
    return [f"{each.id} {each.title}" for each in dismissed(Repo(root))]


@pytest.mark.parametrize("flags", [[], ["--bare"], ["--separate-git-dir=../elsewhere"]])
def test_old_and_new_dismissals_are_shared_and_outlast_their_worktree(flags, tmp_path):
    source, main = Project(tmp_path / "source").with_sample(), Project(tmp_path / "main")
    main.git("clone", *flags, source.root, ".")
    one, two, three = (tmp_path / name for name in ("one", "two", "three"))
    for root in (one, two, three):
        main.git("worktree", "add", root)
    for root in (one, two):
        (make_project_home(root) / FILE).write_text(to_json(Dismissals(findings=[entry(root.name)])), encoding="utf-8")

    assert listed(three) == ["D1 one", "D2 two"]
    add_dismissals(Repo(two), [entry("new")])
    for root in (one, two):
        main.git("worktree", "remove", root)

    assert listed(three if flags == ["--bare"] else main.root) == ["D1 one", "D2 two", "D3 new"]
    assert listed(source.root) == []
