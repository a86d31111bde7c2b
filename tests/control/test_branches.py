"""`apply --branch` makes commits that the user's repository owns, and changes nothing else."""

import json
import shutil
import subprocess
import time

import pytest
from delivered import Stepped, StoredRelay, invoke, lines
from lines import WITH_SUB, brief, review
from project import CHECK, Project, finish, until
from test_odd_repositories import needs_lfs

from ccbridge.demo.script import Reply, Write
from ccbridge.places import state_home
from ccbridge.repo.git import git_version
from ccbridge.system.platform import remove_tree
from ccbridge.workflows.relay import branch, records
from ccbridge.workflows.relay.delivery import deliver

EDIT = {"a.txt": lines(l3="run")}
TOKEN = "ghp_" + "a1B2c3D4e5" * 4


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample().commit({"a.txt": lines()})


@pytest.fixture
def steps(monkeypatch):
    monkeypatch.setattr(records, "STATE", Stepped)


def subjects(app, span="main..work"):
    return app.git("log", "--reverse", "--format=%s", span).splitlines()


def all_but_objects_and_branch(app):
    return {path: data for path, data in app.fingerprint().items() if not {"objects", "work"} & set(path.parts[-4:])}


def assert_stands_alone(app):
    remove_tree(state_home())
    assert app.git("fsck", "--full", "--strict", "--no-dangling") == ""


def test_a_branch_has_a_commit_for_each_step_and_nothing_else_changes(app, steps):
    app.commit({".env": "KEY=committed\n"})
    app.write({".env": "KEY=mine\n", "id_rsa": "key", "x.pem": "staged", "mine.txt": "mine\n"}).git("add", "x.pem")
    many = {f"many/{number}": str(number) for number in range(110)}
    run = StoredRelay(app, EDIT, {}, {"mine.txt": "edited\n", "calc.py": None, **many})
    start = app.git("rev-parse", "HEAD")
    app.git("commit", "-qm", "later", "--allow-empty", "--only")
    before = all_but_objects_and_branch(app)

    said = run.apply("--branch", "work")

    assert all_but_objects_and_branch(app) == before
    assert subjects(app) == [f"Uncommitted work from before ccb run {run.folder.id}", "Step 1", "Step 3"]
    assert app.git("rev-parse", "work~3") == start
    assert app.git("diff", "--name-only", start, "work~2") == "mine.txt"
    assert ".env, x.pem are not on the branch" in said
    assert app.git("log", "-1", "--format=%an %cn", "work") == "Demo Demo"
    assert abs(int(app.git("log", "-1", "--format=%ct", "work")) - time.time()) < 600
    assert not run.state.applied
    assert_stands_alone(app)


def unborn(app):
    remove_tree(app.root / ".git")
    app.git("init", "-qb", "main")
    return app


def detached(app):
    app.git("switch", "-q", "--detach")
    return app


def linked(app):
    app.git("worktree", "add", "-q", app.root.with_name("linked"))
    return Project(app.root.with_name("linked"))


def sha256(app):
    remove_tree(app.root / ".git")
    app.git("init", "-qb", "main", "--object-format=sha256")
    return app.commit()


def shallow(app):
    app.git("clone", "-q", "--depth=1", app.root.as_uri(), app.root.with_name("shallow"))
    return Project(app.root.with_name("shallow"))


@pytest.mark.parametrize("kind", [unborn, detached, linked, sha256, shallow])
def test_any_repository_takes_a_branch_and_a_commit(app, kind):
    app = kind(app)
    run = StoredRelay(app, {"new.txt": "new\n"})
    run.apply("--branch", "work")
    run.apply("--commit")
    for tip in ("work", "HEAD"):
        assert app.git("show", "--name-only", "--format=%s", tip).split("\n") == ["The task", "", "new.txt"]
    assert_stands_alone(app)


@pytest.mark.parametrize(
    ("amended", "code"), [(lines(l15="amended"), 0), (lines(l3="amended"), 3)], ids=["fits", "not"]
)
def test_work_whose_start_was_pruned_is_merged_onto_head(app, amended, code):
    run = StoredRelay(app, EDIT)
    app.write({"a.txt": amended}).git("commit", "-qa", "--amend", "-m", "amended")
    app.git("reflog", "expire", "--expire=now", "--all")
    app.git("gc", "-q", "--prune=now")
    assert "is gone" in run.apply("--branch", "work", code=code)
    assert app.git("show", "work:a.txt", check=False) == ("" if code else lines(l3="run", l15="amended").strip())
    assert_stands_alone(app)


def test_a_name_that_is_taken_or_invalid_is_refused(app, tmp_path):
    app.git("branch", "team/x")
    run, refs = StoredRelay(app, EDIT), app.git("for-each-ref")
    for name in ["main", "team", "team/x/y", "", "a b", "a..b", "HEAD", "@", "@{-1}", "-x", "x.lock", "refs/heads/x"]:
        assert "Choose another" in run.apply(f"--branch={name}", code=2), name
    assert app.git("for-each-ref") == refs
    plain, empty = Project(tmp_path / "plain"), unborn(Project(tmp_path / "empty").with_sample())
    for where, flags, words in [
        (app, ["main"], "exists"),
        (app, ["a b"], "not a valid"),
        (app, ["work", "--apply"], "Drop one"),
        (plain, ["work"], "needs a git repository"),
        (empty, ["main"], "exists"),
    ]:
        for command in (["relay", "x"], ["codify", "x"], ["fix"]):
            done = invoke(where, *command, "--no-checks", "--branch", *flags)
            assert (done.exit_code, words in done.output) == (2, True), done.output


@pytest.mark.parametrize("flags", [["--branch", "work"], ["--commit"]], ids=["branch", "commit"])
def test_submodules_stay_gitlinks_and_work_inside_one_is_refused(app, tmp_path, flags):
    app.git("submodule", "add", Project(tmp_path / "lib").with_sample().root, "lib")
    app.commit().write({"lib/dirty.txt": "mine\n"})
    link, inside, outside = app.git("ls-tree", "HEAD", "lib"), {"lib/calc.py": "x\n"}, EDIT
    assert "inside the submodule lib" in StoredRelay(app, inside).apply(*flags, code=3)
    said = StoredRelay(app, outside).apply(*flags)
    assert ("the submodule lib" in said) == ("work" in flags)
    assert app.git("ls-tree", "work" if "work" in flags else "HEAD", "lib") == link
    assert_stands_alone(app)


def test_a_file_that_git_would_encrypt_is_never_committed_in_the_clear(app):
    run = StoredRelay(app.commit({".gitattributes": "*.vault filter=vault\n"}), {"new.vault": "clear\n"})
    assert "filter `vault`" in run.apply("--branch", "work", code=3)


@needs_lfs
def test_lfs_content_moves_to_the_repository(app):
    app.git("lfs", "install", "--skip-repo")
    app.commit({".gitattributes": "*.dat filter=lfs diff=lfs merge=lfs -text\n"})
    StoredRelay(app, {"new.dat": "content\n"}).apply("--branch", "work")
    assert_stands_alone(app)
    app.git("switch", "-q", "work")
    assert app.read("new.dat") == "content\n"
    assert "oid sha256" in app.git("show", "work:new.dat")


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="ssh-keygen is not installed")
@pytest.mark.parametrize(("flags", "tip"), [(["--branch", "work"], "work"), (["--commit"], "HEAD")])
def test_commits_are_signed_or_not_made(app, tmp_path, flags, tip):
    if git_version() < [2, 34]:
        pytest.skip("this git cannot sign with SSH")
    run, refs = StoredRelay(app, EDIT), app.git("for-each-ref")
    for name, value in {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": tmp_path / "key"}.items():
        app.git("config", name, value)
    run.apply(*flags, code=3)
    assert app.git("for-each-ref") == refs
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    run.apply(*flags)
    assert "SSH SIGNATURE" in app.git("cat-file", "commit", tip)


@pytest.mark.parametrize(("flags", "tip"), [(["--branch", "work"], "work"), (["--commit"], "HEAD")])
def test_a_models_message_stays_text_and_forced_work_says_so(app, flags, tip):
    app.git("config", "commit.cleanup", "strip")
    message = f"#12 fix\0 it\n# kept\n{TOKEN}\n" + "long " * 5000
    run = StoredRelay(app, EDIT, outcome="stalled", commit_message=message)
    assert "--force" in run.apply(*flags, code=2)
    run.apply(*flags, "--force")
    subject, mark, body = app.git("log", "-1", "--format=%B", tip).split("\n\n")
    assert subject == "#12 fix\ufffd it"
    assert mark.startswith("Not accepted")
    assert body.startswith("# kept\n[masked by ccb]\n")
    assert len(body) < 4000


def test_a_partial_delivery_is_marked_and_its_branch_grows_with_the_run(app, steps):
    run = StoredRelay(app, EDIT, {"b": "b"}, outcome="blocked", lacking="It holds 2 of 3 steps.")
    assert "takes the accepted steps by themselves" in run.apply("--branch", "work", code=2)
    assert "Partial delivery" in run.apply("--branch", "work", "--force")
    shown, tip = json.loads(invoke(app, "show", "--json").output), app.git("rev-parse", "work")
    assert (shown["partial"], shown["branch"], shown["applied"]) == (True, "work", False)
    assert ["2 of 3" in app.git("log", "-1", each) for each in ("work~", "work")] == [False, True]

    run.grow({"a.txt": lines(l3="again")}, lacking="")
    assert run.state.next_commands() == [f"ccb apply {run.folder.id} --branch work"]
    assert invoke(app, "discard").exit_code == 2
    assert json.loads(run.apply("--branch", "work", "--json"))["partial"] is False
    assert (subjects(app), app.git("rev-parse", "work~")) == (["Step 1", "Step 2", "Step 3"], tip)
    assert "already has" in run.apply("--branch", "work")
    assert run.state.next_commands()[0] == "git log --stat work --"


@pytest.mark.parametrize(
    ("command", "words"),
    [("switch -q work", "checked out"), ("worktree add -q ../other work", "checked out"), ("branch -f work", "moved")],
)
def test_the_runs_own_branch_is_not_moved_under_the_user(app, command, words):
    run = StoredRelay(app, EDIT)
    run.apply("--branch", "work")
    run.grow({"b": "b"})
    app.git(*command.split())
    tip = app.git("rev-parse", "work")
    assert words in run.apply("--branch", "work", code=2)
    assert app.git("rev-parse", "work") == tip


@pytest.mark.parametrize(("command", "removed"), [("status", 1), ("branch -m work kept", 1), ("branch -D work", 0)])
def test_work_on_a_branch_is_not_the_only_copy(app, command, removed):
    StoredRelay(app, EDIT).apply("--branch", "work")
    app.git(*command.split())
    assert len(json.loads(invoke(app, "clean", "--days", "0", "--json").output)["removed"]) == removed
    assert_stands_alone(app)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("after", ["write_commits", "write_durably", "move_branch"])
def test_a_delivery_that_is_killed_is_finished_by_the_next(app, monkeypatch, after):
    def killed(*arguments, real=getattr(branch, after)):  # noqa: B008
        real(*arguments)
        raise Killed

    run = StoredRelay(app, EDIT)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(branch, after, killed)
        deliver(run.repo, run.folder, run.spec.changed(branch="work"), run.state, lambda: None)
    run.apply("--branch", "work")
    assert (subjects(app), run.state.is_on_branch) == (["The task"], True)


def test_a_name_that_is_taken_at_the_last_moment_is_not_overwritten(app, monkeypatch):
    run, real = StoredRelay(app, EDIT), branch.write_commits
    monkeypatch.setattr(branch, "write_commits", lambda *given: (app.git("branch", "work"), real(*given))[1])
    run.apply("--branch", "work", code=3)
    assert (subjects(app), run.state.branch) == ([], None)


@pytest.mark.parametrize("is_taken", [False, True], ids=["free", "taken meanwhile"])
def test_a_relay_delivers_on_a_branch_with_the_writers_message(project, stage, is_taken):
    project.git("commit", "-q", "--allow-empty", "-m", "feat(calc): an earlier subject")
    stage.codex.play(brief(), review())
    reply = {"summary": "Adds sub.", "files_changed": ["calc.py"], "answers": [], "blocker": None}
    stage.claude.play(Write({"calc.py": WITH_SUB}), Reply(reply | {"commit_message": "feat(calc): add sub"}))
    child = project.start("relay", "Add sub", "--check", CHECK, "--json", "--branch", "work")
    if is_taken:
        until(lambda: stage.codex.requests)
        project.git("branch", "work")

    done = finish(child)

    assert "feat(calc): an earlier subject" in stage.claude.requests[0].text
    assert (done.outcome, bool(done.json["undelivered"])) == (("accepted", 3 if is_taken else 0), is_taken)
    if is_taken:
        assert (done.json["branch"], subjects(project)) == (None, [])
        assert invoke(project, "apply", "--branch", "other").exit_code == 0
    assert subjects(project, "main..other" if is_taken else "main..work") == ["feat(calc): add sub"]
    assert project.git("status", "--short") == ""
