"""Odd repositories work, or are refused with the reason. None loses work or has its .git changed."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from lines import WITH_SUB, brief, writes
from portable import WINDOWS, needs_posix, needs_sh
from project import CALC, Project
from test_repo import apply, worktree_of

from ccbridge.control.launch import prepare, preview
from ccbridge.core.errors import CcbError
from ccbridge.repo.apply import DoesNotApply
from ccbridge.repo.git import Repo, git_version
from ccbridge.repo.reading_history import ReadingHistory
from ccbridge.workflows.review.records import ReviewRequest

needs_lfs = pytest.mark.skipif(
    not shutil.which("git-lfs") and os.environ.get("CI") != "true", reason="Git LFS is not installed"
)


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample()


def clone(origin, *flags):
    origin.git("config", "uploadpack.allowFilter", "true")
    origin.git("clone", *flags, origin.root.as_uri(), origin.root.parent / "clone")
    return Project(origin.root.parent / "clone")


def git_files(app):
    return {path: content for path, content in app.fingerprint().items() if ".git" in path.parts}


def review(app, **options):
    before, repo = app.fingerprint(), Repo(app.root)
    seen = preview(repo, prepare(repo, ReviewRequest(**options)))
    assert app.fingerprint() == before
    return seen


def reviewed(app, **options):
    return [path for request in review(app, **options)["requests"] for path in request["files"]]


def round_trip(app, files):
    before = git_files(app)
    worktree = worktree_of(app)
    Project(worktree.path).write(files)
    assert apply(worktree) is False
    assert {name: app.read(name) for name in files} == files and git_files(app) == before
    return worktree


def test_a_linked_worktree_is_its_own_checkout(app, tmp_path):
    app.git("worktree", "add", "-b", "topic", tmp_path / "linked")
    linked = Project(tmp_path / "linked").commit({"new.py": "1\n"})
    before = app.fingerprint()
    round_trip(linked, {"calc.py": "edited\n"})
    assert reviewed(linked) == ["calc.py", "new.py"] and app.fingerprint() == before


def test_unpushed_commits_are_compared_with_origin_and_its_new_ones_are_not(app):
    mine = clone(app).commit({"mine.py": "1\n"})
    app.commit({"theirs.py": "2\n"})
    mine.git("fetch")
    assert reviewed(mine) == ["mine.py"]


def test_dirty_and_nested_submodules_are_reviewed_and_edited_as_files(app, tmp_path):
    lib = Project(tmp_path / "lib").with_sample()
    lib.git("submodule", "add", Project(tmp_path / "deep").with_sample().root, "deep")
    app.git("submodule", "add", lib.commit().root, "lib")
    app.git("submodule", "update", "--init", "--recursive")
    app.commit().write({"lib/calc.py": "dirty\n", "lib/deep/new.py": "untracked\n"})
    assert reviewed(app) == ["lib/calc.py", "lib/deep/new.py"]
    round_trip(app, {"lib/calc.py": "dirtier\n", "lib/deep/calc.py": "edited\n"})


def test_a_shallow_clone_works_and_says_what_it_cannot_compare(app):
    shallow = clone(app.commit({"second.py": "2\n"}), "--depth=1")
    worktree = round_trip(shallow, {"calc.py": "edited\n"})
    assert reviewed(shallow) == ["calc.py"]
    ReadingHistory(worktree, lambda path: False, bytes).furnish("")
    assert Project(worktree.path).git("rev-list", "--count", "HEAD") == "1"
    with pytest.raises(CcbError, match="--unshallow"):
        review(shallow, commit="HEAD")


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_what_a_sparse_checkout_leaves_out_is_not_taken_for_deleted(app, index):
    app.git("sparse-checkout", "init", "--cone", *([index] if git_version() >= [2, 32] else []))
    app.git("sparse-checkout", "set", "src")
    worktree = round_trip(app, {"calc.py": "edited\n"})
    assert reviewed(app) == ["calc.py"]
    (worktree.path / "tests/test_calc.py").unlink()
    with pytest.raises(DoesNotApply, match="sparse-checkout add"):
        apply(worktree)
    if git_version() < [2, 36]:  # there, an edit is refused too
        return
    Project(worktree.path).write({"tests/test_calc.py": "outside\n"})
    apply(worktree)
    assert app.read("tests/test_calc.py") == "outside\n" and "M tests/test_calc.py" in app.git("status", "--short")


@pytest.mark.parametrize("omitted", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_what_it_lacks_into_the_store(app, omitted):
    partial = clone(app.commit({"calc.py": "second\n"}), f"--filter={omitted}", "--sparse")
    assert reviewed(partial, commit="HEAD") == ["calc.py"]
    worktree = round_trip(partial, {"calc.py": "edited\n"})
    assert (worktree.path / "tests/test_calc.py").exists()


@pytest.fixture
def lfs(app):
    app.git("lfs", "install", "--skip-repo")
    return app.commit({".gitattributes": "*.dat filter=lfs diff=lfs merge=lfs -text\n", "big.dat": "content\n"})


@needs_lfs
def test_lfs_files_have_their_content_in_a_worktree_and_after_apply(lfs):
    assert (worktree_of(lfs).path / "big.dat").read_text() == "content\n"
    round_trip(lfs, {"big.dat": "edited\n", "new.dat": "new\n"})
    seen = review(lfs.write({"big.dat": "mine\n"}))
    assert [each["path"] for each in seen["skipped"]] == ["big.dat", "new.dat"]


@needs_lfs
def test_lfs_content_is_never_downloaded(lfs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
        pointers = clone(lfs)
    worktree = round_trip(pointers, {"calc.py": "edited\n"})
    assert (worktree.path / "big.dat").read_text() == pointers.read("big.dat") != "content\n"
    assert reviewed(pointers) == ["calc.py"]


def test_a_sha256_repository(tmp_path):
    app = Project(tmp_path / "app")
    app.git("init", "-qb", "main", "--object-format=sha256")
    round_trip(app.commit({"calc.py": CALC}), {"calc.py": "edited\n"})
    assert reviewed(app) == ["calc.py"]


def test_a_split_index(app):
    app.git("config", "core.splitIndex", "true")
    app.git("update-index", "--split-index")
    round_trip(app, {"calc.py": "edited\n"})
    assert reviewed(app) == ["calc.py"]


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_a_conflict_in_progress_can_be_resolved_and_continued(app, operation):
    app.git("branch", "topic")
    app.commit({"calc.py": "main\n"}).git("checkout", "topic")
    app.commit({"calc.py": "topic\n"}).git(operation, "main", check=False)
    assert "+<<<<<<<" in review(app)["requests"][0]["text"]
    round_trip(app, {"calc.py": "both\n"})
    app.git("add", "calc.py")
    app.git("-c", "core.editor=true", operation, "--continue")
    assert app.git("show", "topic:calc.py") == "both"


@needs_posix
def test_renames_modes_links_and_changes_of_kind(app):
    worktree = worktree_of(app.commit({"run.sh": "true\n", "thing": "file\n", "alias": "plain\n"}))
    there = worktree.path
    (there / "calc.py").rename(there / "sums.py")
    (there / "run.sh").chmod(0o755)
    (there / "thing").unlink()
    (there / "alias").unlink()
    (there / "alias").symlink_to("sums.py")
    shutil.rmtree(there / "tests")
    Project(there).write({"thing/inner": "folder\n", "tests": "now a file\n"})
    apply(worktree)
    assert [app.read(name) for name in ("alias", "thing/inner", "tests")] == [CALC, "folder\n", "now a file\n"]
    assert (app.root / "alias").is_symlink() and (app.root / "run.sh").stat().st_mode & 0o100
    assert reviewed(app) == ["alias", "run.sh", "sums.py", "tests", "tests/test_calc.py", "thing", "thing/inner"]


@pytest.mark.parametrize("attributes", ["", "* text=auto", "*.bat text eol=crlf", "*.bat -text"])
@pytest.mark.parametrize("committed_first", [True, False])
def test_crlf_stays_crlf(app, attributes, committed_first):
    files = {"run.bat": "one\r\ntwo\r\n"}
    app.commit(files if committed_first else {}).commit({".gitattributes": attributes}).commit(files)
    app.git("config", "core.eol", "crlf")
    round_trip(app, {"run.bat": "one\r\ntwo\r\nthree\r\n"})
    assert "\n-one" not in review(app)["requests"][0]["text"]


NAMES = ["a b.py", 'q"uote\\.py', "-rf", ":(top)x", "*.py", "new\nline.py", "tab\t.py", "計算.py", "caf\udce9.py"]


def test_odd_names(app):
    names = NAMES if sys.platform == "linux" else NAMES[:-1]  # macOS allows only UTF-8
    names = [name for name in names if not (WINDOWS and set(name) & set('":*\n\t'))]
    round_trip(app, dict.fromkeys(names, "odd\n"))
    assert reviewed(app) == sorted(names)
    assert prepare(Repo(app.root), ReviewRequest()).model_dump_json()


def test_an_odd_name_for_the_checkout_itself(tmp_path):
    app = Project(tmp_path / ("my; 'app' é" if WINDOWS else 'my: "app" é')).with_sample()
    round_trip(app, {"calc.py": "edited\n"})
    assert reviewed(app) == ["calc.py"]


@needs_posix
def test_unreadable_files_are_accounted_for(app):
    app.write({"calc.py": "edited\n", "locked.py": "1\n", "open.py": "2\n"})
    for name in ("calc.py", "locked.py", "tests"):
        (app.root / name).chmod(0)
    # Root reads anything until it gives up these capabilities.
    limited = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    argv = [*limited, sys.executable, "-P", "-m", "ccbridge", "review", "--dry-run", "--json"]
    done = subprocess.run(argv, cwd=app.root, capture_output=True, text=True, timeout=60)
    (app.root / "tests").chmod(0o755)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert [request["files"] for request in seen["requests"]] == [["open.py"]]
    assert {"calc.py", "locked.py", "tests/"} <= {e["path"] for e in seen["skipped"] if "cannot be read" in e["reason"]}


def test_work_is_merged_into_a_checkout_that_moved_to_another_branch(app):
    worktree = worktree_of(app)
    Project(worktree.path).write({"calc.py": "edited\n"})
    app.git("checkout", "-qb", "other")
    before = git_files(app.commit({"later.py": "later\n"}))
    assert apply(worktree) is True
    assert (app.read("calc.py"), app.read("later.py")) == ("edited\n", "later\n") and git_files(app) == before


def test_variables_from_a_hook_are_not_followed(app, tmp_path, monkeypatch):
    other = Project(tmp_path / "other").with_sample()
    before = other.fingerprint()
    monkeypatch.setenv("GIT_DIR", str(other.root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other.root / ".git/index"))
    round_trip(app, {"calc.py": "edited\n"})
    assert reviewed(app) == ["calc.py"] and other.fingerprint() == before


def test_the_users_git_settings_change_nothing(app):
    app.write({"calc.py": CALC + "\n# more\n", "tests/new.py": "new\n"})
    plain = review(app)["requests"][0]
    settings = """diff.noprefix=true diff.mnemonicPrefix=true diff.orderFile=missing diff.context=0 diff.renames=copies
        diff.relative=true color.ui=always color.diff=always grep.patternType=perl apply.whitespace=error
        commit.gpgSign=true status.showUntrackedFiles=no i18n.commitEncoding=latin1 core.safecrlf=true"""
    for setting in settings.split():
        app.git("config", *setting.split("="))
    seen = review(app)["requests"][0]
    assert seen["files"] == plain["files"] and "--- a/calc.py\n+++ b/calc.py\n@@ -1,2 +1,4 @@\n" in seen["text"]
    round_trip(app, {"calc.py": "trailing space \n\n"})


def test_an_edit_inside_an_absent_submodule_stops_the_run_and_is_kept(project, stage, tmp_path):
    project.git("submodule", "add", Project(tmp_path / "lib").with_sample().root, "lib")
    project.commit().git("submodule", "deinit", "lib")
    stage.codex.play(brief())
    stage.claude.play(*writes({"calc.py": WITH_SUB, "lib/new.py": "kept\n"}))
    done = project.relay()
    assert done.outcome[0] == "blocked" and "git submodule update --init" in done.out
    assert [file.read_text() for file in done.dir.rglob("not-in-patch/lib/new.py")] == ["kept\n"]


@needs_lfs
def test_lfs_content_in_a_submodule_is_borrowed_too(lfs, tmp_path):
    outer = Project(tmp_path / "outer").with_sample()
    outer.git("submodule", "add", lfs.root, "lib")
    worktree = round_trip(outer.commit(), {"calc.py": "edited\n"})
    assert (worktree.path / "lib/big.dat").read_text() == "content\n"


def test_an_ignored_file_is_not_overwritten(app):
    worktree = worktree_of(app.write({"mine.local": "mine\n"}))
    Project(worktree.path).write({".gitignore": "", "mine.local": "theirs\n"})
    before = app.fingerprint()
    with pytest.raises(DoesNotApply, match=r"mine\.local"):
        apply(worktree)
    assert app.fingerprint() == before


def test_a_folder_that_holds_ignored_files_does_not_become_a_file(app):
    worktree = worktree_of(app.write({"tests/mine.local": "mine\n"}))
    shutil.rmtree(worktree.path / "tests")
    Project(worktree.path).write({"tests": "file\n"})
    before = app.fingerprint()
    with pytest.raises(DoesNotApply, match="tests"):
        apply(worktree)
    assert app.fingerprint() == before


@needs_sh
def test_a_file_behind_a_filter_is_taken_as_stored_and_never_overwritten(app):
    for key in ("clean", "smudge"):
        app.git("config", f"filter.secret.{key}", "tr a-z n-za-m")
    app.write({".gitattributes": "*.txt filter=secret\n", "notes.txt": "plain\n"})
    os.utime(app.root / "notes.txt", (1, 1))  # old enough for git to trust the index
    worktree = worktree_of(app.commit())
    assert (worktree.path / "notes.txt").read_text() == "cynva\n" and reviewed(app) == []
    Project(worktree.path).write({"notes.txt": "edited\n"})
    with pytest.raises(DoesNotApply, match=r"notes\.txt"):
        apply(worktree)
    assert app.read("notes.txt") == "plain\n"
