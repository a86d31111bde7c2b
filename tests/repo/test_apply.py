"""`apply` merges against the true base, keeps what git does not record, and survives being cut off."""

import os
from itertools import count
from pathlib import Path
from unittest import mock

import pytest
from portable import WINDOWS, needs_sh
from project import Project
from test_repo import apply, worktree_of

from ccbridge.core.secrets import Credentials
from ccbridge.repo import snapshots
from ccbridge.repo.apply import DoesNotApply, apply_patch, recover
from ccbridge.repo.changes import file_diffs, make_patch
from ccbridge.repo.git import Repo
from ccbridge.repo.keeping import keep, keep_only
from ccbridge.repo.landing import Landing
from ccbridge.repo.obstacles import foresee
from ccbridge.system.platform import remove_tree

BODY = "    a = 1\n    b = 2\n    c = 3\n    limit = 10\n    d = 4\n    e = 5\n    f = 6\n"
TWINS = f"def first():\n{BODY}\n\ndef second():\n{BODY}"


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample()


def prune(app):
    app.git("reflog", "expire", "--expire=now", "--all")
    app.git("gc", "-q", "--prune=now")


def patch_for(worktree, files):
    Project(worktree.path).write(files)
    patch = worktree.folder / "patch"
    patch.write_bytes(make_patch(worktree.repo, worktree.base.tree, worktree.snapshot()))
    return patch


def files_of(app):
    return {
        path.relative_to(app.root).as_posix(): content
        for path, content in app.fingerprint().items()
        if ".git" not in path.parts
    }


@pytest.mark.parametrize("is_kept", [True, False], ids=["kept", "only borrowed"])
def test_an_edit_never_lands_in_a_function_that_only_looks_the_same(app, is_kept):
    app.write({"twins.py": TWINS}).git("add", "twins.py")
    worktree = worktree_of(app)
    keep(worktree.repo, [worktree.base.tree] if is_kept else [])
    patch = patch_for(worktree, {"twins.py": TWINS.replace("10", "99", 1)})
    prune(app.commit({"twins.py": TWINS.replace("10", "20", 1)}))
    with pytest.raises(DoesNotApply, match=r"twins\.py has changes of yours"):
        apply_patch(Repo(app.root), patch, worktree.base.tree, Credentials())
    app.write({"twins.py": "# mine\n" + TWINS})
    apply_patch(Repo(app.root), patch, worktree.base.tree, Credentials())
    assert app.read("twins.py") == "# mine\n" + TWINS.replace("10", "99", 1)


def test_a_patch_without_any_of_its_objects_applies_only_to_the_very_file_that_it_started_from(app):
    worktree = worktree_of(app.write({"twins.py": TWINS}))
    patch = patch_for(worktree, {"twins.py": TWINS.replace("10", "99", 1), "new.bin": b"\0\1"})
    remove_tree(worktree.repo.store)
    app.write({"twins.py": TWINS.replace("10", "20", 1)})
    with pytest.raises(DoesNotApply, match="pruned"):
        apply_patch(Repo(app.root), patch, worktree.base.tree, Credentials())
    apply_patch(Repo(app.write({"twins.py": TWINS}).root), patch, worktree.base.tree, Credentials())
    assert (app.read("twins.py"), app.read("new.bin")) == (TWINS.replace("10", "99", 1), "\0\1")


@pytest.mark.parametrize("is_packed", [True, False])
def test_kept_trees_outlive_the_users_history_until_they_are_freed(app, is_packed):
    app.git("checkout", "-qb", "other")
    app.commit({"borrowed.py": "on another branch\n"}).git("checkout", "-qb", "topic", "main")
    app.commit({"deep/only.py": "only here\n"})
    if is_packed:
        prune(app)
    before, worktree = app.fingerprint(), worktree_of(app)
    repo, base = worktree.repo, worktree.base.tree
    keep(repo, [base])
    Project(worktree.path).write({"borrowed.py": "on another branch\n"})
    work = worktree.snapshot()
    assert app.fingerprint() == before
    app.git("checkout", "-q", "main")
    app.git("branch", "-D", "topic", "other")
    prune(app)

    assert repo.read(work, "borrowed.py") == b"on another branch\n"
    keep_only(repo, [base], 0)
    assert repo.read(base, "deep/only.py") == b"only here\n"
    assert not repo.present([work])
    keep_only(repo, [], 0)
    assert [file.name for file in (repo.store / "objects").rglob("*") if file.is_file()] == ["alternates"]


def test_a_later_run_packs_only_what_is_new(app):
    repo = Repo(app.root)
    for files in ({"large.bin": os.urandom(200_000)}, {"calc.py": "edited\n"}, {}):
        prune(app.commit(files))
        keep(repo, [app.git("rev-parse", "HEAD^{tree}")])
    small, large = sorted(file.stat().st_size for file in repo.store.glob("objects/pack/*.pack"))
    assert small < 1000 < large


def test_a_script_keeps_its_mode_in_git_and_a_batch_file_is_undone_like_any_other(app):
    app.write({"tool": "old\n", "run.bat": "old\n"}).git("add", "-A")
    (app.root / "tool").chmod(0o755)
    app.git("update-index", "--chmod=+x", "tool")
    worktree = worktree_of(app.commit())
    patch = patch_for(worktree, {"tool": "new\n", "run.bat": "new\n"})
    assert b"new mode" not in patch.read_bytes()
    with mock.patch.object(Landing, "_sync", side_effect=[OSError, None]), pytest.raises(DoesNotApply):
        apply_patch(worktree.repo, patch, worktree.base.tree, Credentials())
    assert app.git("status", "--short") == ""


def test_permissions_are_kept_through_an_edit_a_new_mode_and_a_move(app):
    modes = {"private": 0o600, "shared": 0o664, "frozen": 0o444, "tool": 0o750, "script": 0o640, "old": 0o600}
    app.write({name: f"{name}\n" for name in modes})
    for name, mode in modes.items():
        (app.root / name).chmod(mode)
    worktree = worktree_of(app.commit())
    (worktree.path / "script").chmod(0o755)
    (worktree.path / "old").rename(worktree.path / "moved")
    patch = patch_for(worktree, dict.fromkeys(["private", "shared", "frozen", "tool"], "edited\n"))
    apply_patch(worktree.repo, patch, worktree.base.tree, Credentials(), renamed={"moved": "old"})
    modes |= {"script": 0o750, "moved": modes.pop("old")}
    bits = 0o200 if WINDOWS else 0o7777  # it knows only whether a file is read-only
    assert {name: (app.root / name).stat().st_mode & bits for name in modes} == {k: v & bits for k, v in modes.items()}


@pytest.mark.parametrize(
    ("attributes", "on_disk", "expected"),
    [
        ("* text=auto", "a\r\nb\r\n", "a\r\nb\r\nc\r\n"),
        ("* text eol=lf", "a\r\nb\r\n", "a\r\nb\r\nc\r\n"),
        ("*.txt text eol=crlf", "a\nb\n", "a\nb\nc\n"),
        ("* text", "a\r\nb\n", "a\r\nb\nc\n"),
    ],
)
def test_a_file_keeps_its_line_ends_whatever_git_would_give_it(app, attributes, on_disk, expected):
    worktree = worktree_of(app.commit({".gitattributes": attributes, "f.txt": on_disk}))
    Project(worktree.path).write({"f.txt": "a\nb\nc\n"})
    apply(worktree)
    assert app.read("f.txt") == expected


@pytest.mark.parametrize("attributes", ["*.bat text", "*.bat eol=crlf", "*.bat text eol=lf"])
@pytest.mark.parametrize("content", ["a\r\nb\r\n", "a\r\nb\nc\r\n"])
def test_a_file_committed_with_crlf_before_its_attribute_is_an_ordinary_file(app, attributes, content):
    app.commit({"run.bat": content}).write({".gitattributes": attributes}).git("add", ".gitattributes")
    app.git("commit", "-m", "attributes")
    os.utime(app.root / "run.bat")
    worktree = worktree_of(app)
    os.utime(worktree.path / "run.bat", (1, 1))
    assert worktree.base.tree == app.git("rev-parse", "HEAD^{tree}")
    assert worktree.modified() == {}
    assert worktree.snapshot() == worktree.base.tree

    Project(worktree.path).write({"run.bat": content + "more\r\n"})
    [diff] = file_diffs(worktree.repo, worktree.base.tree, worktree.snapshot())
    assert (diff.lines("-"), diff.lines("+")) == ([], ["more\r"])
    apply(worktree)
    assert app.read("run.bat") == content + "more\r\n"


def test_many_edited_files_keep_their_committed_crlf(app):
    app.commit({f"{number}.{kind}": "a\r\n" for number in range(30) for kind in ("bat", "txt")})
    app.write({".gitattributes": "*.bat text"}).git("add", ".gitattributes")
    app.git("commit", "-m", "attributes")
    worktree = worktree_of(
        app.write({f"{number}.{kind}": "a\r\nb\r\n" for number in range(25) for kind in ("bat", "txt")})
    )
    diffs = file_diffs(worktree.repo, app.git("rev-parse", "HEAD^{tree}"), worktree.base.tree)
    assert [(diff.lines("-"), diff.lines("+")) for diff in diffs] == [([], ["b\r"])] * 50


class PowerCut(BaseException):
    pass


def cut_off(app, patch, base, monkeypatch, renames, label="label"):
    """Whether the apply was stopped, as it came to rename one more file than this."""
    replace, calls = os.replace, count()

    def failing(source, target):
        if next(calls) == renames:
            raise PowerCut
        replace(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", failing)
        try:
            apply_patch(Repo(app.root), patch, base, Credentials(), label)
        except PowerCut:
            return True
    return False


@pytest.fixture
def pending(app):
    worktree = worktree_of(app.commit({"a": "old\n", "gone": "old\n", "thing": "file\n", "z": "old\n"}))
    for name in ("gone", "thing"):
        (worktree.path / name).unlink()
    patch = patch_for(worktree, dict.fromkeys(["a", "new/file", "thing/inner", "z"], "new\n"))
    return patch, worktree.base.tree, files_of(app), files_of(Project(worktree.path))


def test_an_apply_that_is_cut_off_at_any_step_is_finished_or_undone(app, pending, monkeypatch):
    patch, base, before, after = pending
    endings = []
    while cut_off(app, patch, base, monkeypatch, len(endings)):
        told = []
        recover(Repo(app.root), told.append)
        assert files_of(app) == (after if told else before)
        endings.append(told)
        app.git("clean", "-fdq")
        app.git("checkout", ".")
    assert endings == [[]] * 2 + [["label"]] * 4


@pytest.mark.parametrize(("edited", "is_finished"), [("a", True), ("z", False), ("gone", False)])
def test_what_the_user_edits_after_a_cut_is_never_overwritten(app, pending, monkeypatch, edited, is_finished):
    patch, base, before, after = pending
    assert cut_off(app, patch, base, monkeypatch, 5)
    app.write({edited: "mine\n"})
    assert recover(Repo(app.root), lambda label: None).is_applied is is_finished
    assert files_of(app) == (after if is_finished else before) | {edited: b"mine\n"}


def test_a_cut_off_apply_that_the_user_has_reverted_stays_reverted(app, pending, monkeypatch):
    patch, base, before, _ = pending
    assert cut_off(app, patch, base, monkeypatch, 3)
    app.git("checkout", ".")
    assert not recover(Repo(app.root), lambda label: None).is_applied
    assert files_of(app) == before


@needs_sh
def test_what_apply_would_refuse_is_known_as_soon_as_it_is_written(app):
    for key in ("clean", "smudge"):
        app.git("config", f"filter.rot.{key}", "tr a-z n-za-m")
    app.write({".gitattributes": "*.txt filter=rot\n", "notes.txt": "plain\n", "same.txt": "1\n", "mine.local": "x"})
    os.utime(app.root / "notes.txt", (1, 1))
    app.commit().git("update-index", "--skip-worktree", "tests/test_calc.py")
    remove_tree(app.root / "tests")
    worktree = worktree_of(app)
    (worktree.path / "tests/test_calc.py").unlink()
    names = ["notes.txt", "same.txt", "mine.local", "calc.py", "new.py"]
    Project(worktree.path).write({".gitignore": ""} | dict.fromkeys(names, "theirs\n"))
    app.write({"calc.py": "being edited\n"})

    found = foresee(worktree.repo, worktree.base.tree, worktree.snapshot(), Credentials(), must_write=True)

    assert found.keys() == {"notes.txt", "mine.local", "tests/test_calc.py"}
    assert "`git sparse-checkout add tests`" in found["tests/test_calc.py"]


def test_oversized_files_are_left_out_unread_and_the_rest_is_kept(app, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_TURN_BYTES", 1000)
    worktree = worktree_of(app)
    Project(worktree.path).write({"calc.py": "x" * 2000, "small.py": "1\n", "out/a": "x" * 600, "out/b": "y" * 600})
    [diff] = file_diffs(worktree.repo, worktree.base.tree, worktree.snapshot())
    assert diff.change.path == "small.py"
    assert sorted(worktree.strays()) == ["calc.py", "out/a", "out/b"]
