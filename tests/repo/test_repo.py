"""Snapshots, worktrees and `apply`, on real repositories."""

from subprocess import CompletedProcess

import pytest
from portable import needs_posix
from project import CALC, Project

from ccbridge.checks.protection import PROTECTED, Protection
from ccbridge.checks.scripts import scripts_run_by
from ccbridge.core.errors import UsageError
from ccbridge.core.secrets import Credentials
from ccbridge.repo.apply import DoesNotApply, apply_patch
from ccbridge.repo.changes import file_diffs, make_patch
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import take_snapshot
from ccbridge.repo.worktrees import Worktree
from ccbridge.system import process


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample()


@pytest.mark.parametrize("answer", ["--path-format=absolute\n/app\n.git\n.git\nsha1\n", ""])
def test_an_older_git_is_refused(answer, tmp_path, monkeypatch):
    def capture(argv, **_):
        printed = "git version 2.30.2" if "version" in argv else answer
        return CompletedProcess(argv, 0 if printed else 128, printed.encode(), b"not a git repository (or any parent)")

    monkeypatch.setattr(process, "capture", capture)
    with pytest.raises(UsageError, match=r"git 2\.30 is too old: ccb needs 2\.31"):
        Repo(tmp_path)


def worktree_of(app):
    repo = Repo(app.root)
    base = take_snapshot(repo, Credentials())
    worktree = Worktree(repo, app.root.parent / "worktree", base)
    worktree.reset(base.tree)
    return worktree


def apply(worktree):
    patch = worktree.folder / "patch"
    patch.write_bytes(make_patch(worktree.repo, worktree.base.tree, worktree.snapshot()))
    return apply_patch(Repo(worktree.repo.root), patch, worktree.base.tree, Credentials())


def test_a_worktree_holds_the_present_state_and_the_checkout_is_untouched(app):
    app.write({"kept.local": "tracked though ignored"}).git("add", "-f", "kept.local")
    app.write({"calc.py": "unstaged", "new.txt": "untracked", "skipped.local": "ignored"})
    (app.root / "tests/test_calc.py").unlink()
    before = app.fingerprint()
    path = worktree_of(app).path
    assert {file.name for file in path.iterdir()} == {
        ".gitignore",
        "calc.py",
        "kept.local",
        "new.txt",
    }
    assert (path / "calc.py").read_text() == "unstaged" and app.fingerprint() == before


def test_nothing_that_the_repository_configures_is_run(app, tmp_path):
    mark = f"touch {tmp_path}/ran"
    app.commit({".gitattributes": "*.py filter=x diff=x\n*.txt binary\n"})
    app.write({".git/hooks/post-checkout": f"#!/bin/sh\n{mark}", "calc.py": "edited\n"})
    (app.root / ".git/hooks/post-checkout").chmod(0o755)
    for key in ("filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external", "core.fsmonitor"):
        app.git("config", key, mark)
    app.git("config", "filter.x.required", "true")
    worktree = worktree_of(app)
    Project(worktree.path).write({"calc.py": "again\n", "hidden.txt": "source\n"})
    diffs = file_diffs(worktree.repo, worktree.base.tree, worktree.snapshot())
    assert [diff.lines("+") for diff in diffs] == [["again"], ["source"]] and not (tmp_path / "ran").exists()


def test_apply_merges_with_unstaged_edits_made_meanwhile(app):
    worktree = worktree_of(app.commit({"long.txt": "".join(f"{n}\n" for n in range(9))}))
    Project(worktree.path).write({"long.txt": app.read("long.txt").replace("2", "two"), "b.bin": b"\0\xff"})
    app.write({"long.txt": app.read("long.txt").replace("5", "five")})
    assert apply(worktree) is True
    assert app.read("long.txt").split()[2:6] == ["two", "3", "4", "five"]
    assert (app.root / "b.bin").read_bytes() == b"\0\xff"


def test_a_conflict_applies_nothing(app):
    worktree = worktree_of(app)
    Project(worktree.path).write({"calc.py": "theirs\n", "another.py": "new\n"})
    before = app.write({"calc.py": "mine\n"}).fingerprint()
    with pytest.raises(DoesNotApply, match=r"calc\.py"):
        apply(worktree)
    assert app.fingerprint() == before


def test_an_edit_inside_a_submodule_at_a_local_commit_is_kept(app, tmp_path):
    app.git("submodule", "add", Project(tmp_path / "lib").with_sample().root, "lib")
    Project(app.root / "lib").commit({"local.py": "only here\n"})
    worktree = worktree_of(app.commit())
    assert (worktree.path / "lib/local.py").read_text() == "only here\n"
    Project(worktree.path).write({"lib/local.py": "edited\n"})
    apply(worktree)
    assert app.read("lib/local.py") == "edited\n"


def test_a_folder_without_git_works_and_gets_none(tmp_path):
    folder = Project(tmp_path / "plain").write({"calc.py": CALC})
    worktree = worktree_of(folder)
    Project(worktree.path).write({"calc.py": "edited\n"})
    assert apply(worktree) is False
    assert [file.name for file in folder.root.iterdir()] == ["calc.py"] and folder.read("calc.py") == "edited\n"


@pytest.mark.parametrize(
    ("command", "path", "is_protected"),
    [
        ("sh ci/run.sh", "ci/run.sh", True),
        ("./ci/run.sh", "ci/run.sh", True),
        ("npm test", "ci/run.sh", True),
        ("A=1 timeout 60 ci/run.sh; true", "ci/run.sh", True),
        ("python -m ci.verify", "ci/verify.py", True),
        ("make test", "Makefile", True),
        ("python -m pytest", "pytest.py", True),
        ("pytest", "tests/conftest.py", True),
        ("ruff check calc.py", "calc.py", False),
        ("pytest tests/test_calc.py", "tests/test_calc.py", False),
    ],
)
def test_what_a_check_runs_is_protected_and_what_it_examines_is_not(app, command, path, is_protected):
    app.write(
        {"ci/run.sh": "", "package.json": '{"scripts": {"test": "tsc && npm run unit", "unit": "bash ci/run.sh"}}'}
    )
    assert (path in Protection([*PROTECTED, *scripts_run_by([command], app.root, ".")], [])) is is_protected


def test_files_in_a_repository_that_the_writer_made_are_kept(app):
    worktree = worktree_of(app)
    Project(worktree.path / "pkg").with_sample()
    apply(worktree)
    assert app.read("pkg/calc.py") == CALC and not (app.root / "pkg/.git").exists()


def test_a_merge_in_conflict_is_taken_as_it_is_on_disk(app):
    for branch in ("a", "b"):
        app.git("checkout", "-qb", branch, "main")
        app.git("mv", "calc.py", f"{branch}.py")
        app.commit()
    app.git("merge", "a", check=False)
    assert {file.name for file in worktree_of(app).path.glob("*.py")} == {"a.py", "b.py"}


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_is_seen(app, mark):
    app.write({"calc.py": "local\n"}).git("update-index", mark, "calc.py")
    assert (worktree_of(app).path / "calc.py").read_text() == "local\n"


def test_line_ends_are_converted_for_the_checkout_only(app):
    app.git("config", "core.autocrlf", "true")
    worktree = worktree_of(app.write({"calc.py": CALC.replace("\n", "\r\n")}))
    assert (worktree.path / "calc.py").read_bytes() == CALC.encode()
    Project(worktree.path).write({"calc.py": CALC + "# more\n"})
    apply(worktree)
    assert app.read("calc.py") == (CALC + "# more\n").replace("\n", "\r\n")


def test_an_edited_file_that_git_stores_encrypted_is_not_taken_in_the_clear(app):
    app.commit({".gitattributes": "prod.yml filter=git-crypt\n", "prod.yml": "CIPHER"})
    assert (worktree_of(app.write({"prod.yml": "PLAIN"})).path / "prod.yml").read_text() == "CIPHER"


def test_a_reused_worktree_follows_changed_attributes(app):
    worktree_of(app)
    reused = worktree_of(app.commit({".gitattributes": "calc.py eol=crlf\n"}))
    assert (reused.path / "calc.py").read_bytes() == CALC.replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    "damage", [{"calc.py": "edited\n"}, {"calc.py": None}, {"new.py": None}, {".gitattributes": "* text eol=crlf\n"}]
)
def test_a_reset_undoes_whatever_was_done_in_a_copy(app, damage):
    worktree = worktree_of(app.commit({".gitattributes": "*.bat eol=crlf\n"}))
    copy = Project(worktree.path)
    before = copy.fingerprint()
    copy.write({"calc.py": "the work\n"} | {name: "more work\n" for name in damage if name == "new.py"})
    worktree.snapshot()
    for name, text in damage.items():
        copy.write({name: text}) if text else (copy.root / name).unlink()
    worktree.reset(worktree.base.tree)
    assert copy.fingerprint() == before and worktree.touched() == []


def test_a_stray_attributes_file_shapes_nothing_in_a_reset(app):
    worktree = worktree_of(app)
    copy = Project(worktree.path)
    before = copy.fingerprint()
    copy.write({"tests/.gitattributes": "* text eol=crlf\n", "tests/test_calc.py": "edited\n"})
    worktree.reset(worktree.base.tree)
    assert copy.fingerprint() == before


@needs_posix
def test_a_link_that_cannot_be_followed_is_stored(app):
    (app.root / "link").symlink_to("x" * 300)
    assert (worktree_of(app).path / "link").is_symlink()


@pytest.mark.parametrize("keep_products", [False, True])
def test_a_reset_takes_away_the_files_of_a_later_snapshot_even_ignored_ones(app, keep_products):
    worktree = worktree_of(app)
    copy = Project(worktree.path)
    before = copy.fingerprint()
    copy.write({"calc.py": "the work\n", "new/deep/file.py": "new\n", "kept.local": "new\n", ".gitignore": ""})
    worktree.snapshot()
    worktree.reset(worktree.base.tree, keep_products=keep_products)
    assert copy.fingerprint() == before and not (copy.root / "new").exists()
    assert worktree.snapshot() == worktree.base.tree
