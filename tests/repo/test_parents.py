"""A branch is measured from its recorded parent, unless that is stale or would hide the branch's own commits."""

import shlex
import sqlite3
from contextlib import closing

import pytest
from project import Project

from ccbridge.config import Settings
from ccbridge.repo.git import Repo
from ccbridge.repo.targets import working_target

UNRECORDED = "checkout -q --detach; switch -c child; +c"
PUSHED = "update-ref refs/remotes/origin"
GH = "config branch.child.gh-merge-base"


@pytest.fixture
def stack(tmp_path):
    """On `parent`, which adds the file `p` to `main`."""
    project = Project(tmp_path / "app").with_sample()
    return play(project, "remote add origin nowhere; switch -c parent; +p")


def play(project, commands):
    """`+name` commits a file, and `~name` only writes it."""
    for command in map(str.strip, commands.split(";")):
        if command[0] in "+~":
            (project.commit if command[0] == "+" else project.write)({command[1:]: command})
        else:
            project.git(*shlex.split(command))
    return project


def reviewed(project):
    target, snapshot = working_target(repo := Repo(project.root), None, Settings().credentials())
    return "".join(repo.line("diff-tree", "--name-only", target.old, snapshot.tree).split())


@pytest.mark.parametrize(
    ("commands", "files"),
    [
        (UNRECORDED, "cp"),
        ("switch -c child; +c", "c"),
        ("switch main; switch -c child parent; +c; branch -m renamed", "c"),
        ("switch -c child; ~u", "u"),
        (f"{UNRECORDED}; {GH} parent", "c"),
        (f"{UNRECORDED}; {PUSHED}/parent parent; branch -D parent; {GH} parent", "c"),
        (f"{UNRECORDED}; config git-town-branch.child.parent parent", "c"),
        (f"{UNRECORDED}; {PUSHED}/parent parent; config branch.child.vscode-merge-base origin/parent", "c"),
        (f"{UNRECORDED}; branch -u parent", "c"),
        (f"{UNRECORDED}; {PUSHED}/parent parent; branch -u origin/parent", "c"),
        (f"switch -c child; +c; {GH} main", "cp"),
        (f"branch develop; {UNRECORDED}; {GH} main", "cp"),
        # Deleted, lagging, merged or left behind.
        (f"switch -c child; +c; {GH} parent; branch -D parent", "cp"),
        (f"switch -c child; +q; {PUSHED}/parent HEAD; +c; {GH} parent", "c"),
        (f"switch -c child; +c; {GH} parent; switch main; merge parent; +m; rebase main child", "c"),
        ("switch -c child; +c; switch main; merge --squash parent; +m; rebase --onto main parent child", "c"),
        # It holds commits of the branch.
        (f"{UNRECORDED}; {PUSHED}/child HEAD; branch -u origin/child; {GH} origin/child; +d", "cdp"),
        (f"{UNRECORDED}; {PUSHED}/other HEAD; branch -u origin/other; +d", "cdp"),
        (f"{UNRECORDED}; {PUSHED}/other HEAD; branch -u origin/other; +d; reflog expire --expire=all --all", "cdp"),
        (f"{PUSHED}/theirs HEAD; switch theirs; branch -m child; +c", "cp"),
        (f"{PUSHED}/theirs HEAD; switch -c child origin/theirs; branch -D parent; ~u", "pu"),
        ("switch -c child; +c; branch -f parent; +d", "cdp"),
        (f"switch -c child; +c; branch -f parent; {GH} parent", "cp"),
        ("switch -c child main; +c; branch develop; +d", "cd"),
    ],
)
def test_a_recorded_parent_is_the_base_unless_it_is_stale_or_hides_commits(commands, files, stack):
    assert reviewed(play(stack, commands)) == files


def test_both_forms_of_graphites_record_are_read_and_left_alone(stack):
    play(stack, UNRECORDED).write({".git/record": '{"parentBranchName": "parent"}'})
    stack.git("update-ref", "refs/branch-metadata/child", stack.git("hash-object", "-w", ".git/record"))
    assert reviewed(stack) == "c"
    stack.write({".git/.graphite_metadata.db": ""})
    assert reviewed(stack) == "cp"
    with closing(sqlite3.connect(stack.root / ".git/.graphite_metadata.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE branch_metadata AS SELECT 'child' branch_name, 'parent' parent_branch_name")
    before = stack.fingerprint()
    assert reviewed(stack) == "c"
    assert stack.fingerprint() == before
