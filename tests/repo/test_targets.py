"""What a review is measured from, and what it says of work that is only staged."""

import shlex
import shutil

import pytest
from lines import review
from project import CALC, Project

from ccbridge.config import Settings
from ccbridge.core.errors import UsageError
from ccbridge.repo.git import Repo
from ccbridge.repo.staged import compare
from ccbridge.repo.targets import working_target

BUG, FIX = CALC + "bug()\n", CALC + "fix()\n"


@pytest.fixture
def checkout(tmp_path):
    return Project(tmp_path / "app").with_sample()


def target_of(project, base=None):
    return working_target(Repo(project.root), base, Settings().credentials())


def left_out(project):
    return {each.path: each.source for each in target_of(project)[1].left_out}


ALONE = "checkout -q --detach; branch -D main"
TRACKING = "remote add fork nowhere; update-ref refs/remotes/fork/stable"


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        ("tag v1 HEAD~; branch topic HEAD~", "work against main"),
        ("branch -m ours; config init.defaultBranch ours", "work against ours"),
        ("branch -m dev", "work against dev"),
        ("update-ref refs/remotes/origin/topic HEAD", "work against main"),
        ("update-ref refs/remotes/github/main HEAD~", "main against github/main"),
        (f"{TRACKING} HEAD~; branch -u fork/stable", "main against fork/stable"),
        (f"{TRACKING} HEAD~; branch -m fix; branch -u fork/stable", "fix against fork/stable"),
        (f"{ALONE}; update-ref refs/remotes/upstream/master HEAD~", "HEAD against upstream/master"),
        (f"{ALONE}; {TRACKING} HEAD~; remote set-head fork stable", "HEAD against fork/stable"),
        ("branch -m fix; branch main HEAD~; update-ref refs/remotes/deploy/main HEAD", "fix against main"),
        ("branch -m fix; branch main HEAD~; tag main; tag fix", "fix against main"),
        (f"{ALONE}; update-ref refs/remotes/origin/stable HEAD~", "--base origin/stable;"),
        (f"{ALONE}; tag -am one v1 HEAD~", "--base v1;"),
        (ALONE, "--base COMMIT;"),
        ("branch -m fix", "--base COMMIT;"),
        ("branch -m dev; branch production HEAD~", "--base production;"),
        ("update-ref refs/remotes/origin/stable HEAD~", "--base origin/stable;"),
        (f"{TRACKING} HEAD; branch -m stable; branch -u fork/stable", "--base COMMIT;"),
        (f"{TRACKING} HEAD; branch -m fix; branch -u fork/stable", "cannot tell"),
    ],
)
def test_commits_are_measured_from_a_ref_or_a_base_is_asked_for(commands, said, checkout):
    checkout.commit({"calc.py": BUG})
    for command in commands.split(";"):
        checkout.git(*shlex.split(command))
    try:
        answer = target_of(checkout)[0].description
    except UsageError as error:
        answer = str(error)
    assert said in answer


@pytest.mark.parametrize(
    ("staged", "working", "blocks"),
    [
        (b"a\nb\nbug\n", b"a\nb\nfix\n", True),
        (b"a\nb\nbug\n", b"a\nb\n", True),
        (b"a\nb\nb\n", b"a\nb\nc\n", True),
        ("a\nb\nbug\n".encode("utf-16"), b"a\nb\n", True),
        (b"a\n", b"a\nb\nc\n", True),
        (b"", b"a\nb\nc\n", False),
        (b"\0old", b"\0new", False),
        (b"a\nb\nc\n", b"a\nb\nc\nd\n", None),
        (b"a\nb\nc\n", b"b\nc\n", None),
        (b"a\r\nb\r\nc \r\n\r\n", b"a\nb\nc\n", None),
        (b"base\n", b"a\nb\nc\n", None),
    ],
)
def test_a_staged_version_blocks_only_for_lines_that_the_review_would_not_see(staged, working, blocks):
    skipped = compare("f", staged, working, committed=b"a\nb\n", base=b"base\n")
    assert (skipped and skipped.source) == blocks


def test_staged_files_are_compared_whatever_became_of_them(checkout):
    long = "".join(f"line {number}\n" for number in range(20))
    checkout.commit({"old.py": long, ".env": "A=1\n"}).git("mv", "old.py", "moved.py")
    checkout.write({"calc.py": BUG, "gone.py": BUG, "whole.py": BUG, ".env": "A=2\n"}).git("add", "-A")
    checkout.write({"calc.py": CALC, "moved.py": long[7:], "intended.py": FIX, ".env": "A=3\n"})
    checkout.git("add", "-N", "intended.py")
    checkout.git("rm", "--cached", "tests/test_calc.py")
    (checkout.root / "gone.py").unlink()
    assert left_out(checkout) == {"calc.py": True, "gone.py": True, "tests/test_calc.py": False}


def test_staged_work_is_found_before_the_first_commit_and_in_a_submodule(checkout, tmp_path):
    fresh = Project(tmp_path / "fresh")
    fresh.git("init", "-q")
    checkout.git("submodule", "add", Project(tmp_path / "lib").with_sample().root, "lib")
    for each in (fresh, Project(checkout.root / "lib")):
        each.write({"calc.py": BUG}).git("add", "-A")
        each.write({"calc.py": FIX})
    assert (left_out(fresh), left_out(checkout)) == ({"calc.py": True}, {"lib/calc.py": True})


def test_a_conflict_does_not_hide_staged_work(checkout):
    checkout.git("checkout", "-qb", "other")
    checkout.commit({"calc.py": BUG}).git("checkout", "-q", "main")
    checkout.commit({"calc.py": FIX}).git("merge", "other", check=False)
    checkout.write({"new.py": BUG}).git("add", "new.py")
    assert left_out(checkout.write({"new.py": FIX})) == {"new.py": True}


def test_in_a_hook_what_counts_as_staged_is_what_is_being_committed(checkout, monkeypatch):
    checkout.write({"calc.py": BUG}).git("add", "-A")
    shutil.copy(checkout.root / ".git/index", checkout.root / ".git/next-index")
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/next-index")
    checkout.write({"calc.py": FIX}).git("add", "-A")
    assert left_out(checkout) == {}


def test_a_bug_that_is_fixed_only_in_the_working_file_is_not_accepted(project, stage):
    project.write({"calc.py": BUG}).git("add", "-A")
    stage.codex.play(review(met=()))
    done = project.write({"calc.py": FIX}).ccb("review", "--json")
    assert done.outcome[0] == "blocked"
    assert "git add" in done.json["skipped"][0]["reason"]
