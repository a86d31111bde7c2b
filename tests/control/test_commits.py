"""`apply --commit` commits only the run's change, and a later `apply` brings only what is new."""

import json

import pytest
from delivered import Stepped, StoredRelay, hook, lines
from project import Project

from ccbridge.repo.git import git_version
from ccbridge.workflows.relay import commit, records

EDIT = {"a.txt": lines(l3="run")}


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample().commit({"a.txt": lines()})


@pytest.fixture
def steps(monkeypatch):
    monkeypatch.setattr(records, "STATE", Stepped)


def changed_lines(app, *arguments):
    rows = app.git("diff", "-U0", *arguments).splitlines()
    return [row for row in rows if row.startswith(("+", "-"))]


def own_work(app):
    return changed_lines(app, "--cached"), changed_lines(app), app.git("status", "--short")


def with_own_work(app):
    app.write({"a.txt": lines(l10="staged"), "staged.txt": "s\n"}).git("add", "-A")
    app.write({"a.txt": lines(l10="staged", l17="unstaged"), "untracked.txt": "u\n", "intended.txt": "i\n"})
    app.git("add", "-N", "intended.txt")
    return {"a.txt": lines(l3="run", l10="staged", l17="unstaged"), "new dir/é.txt": "new\n", "calc.py": None}


@pytest.mark.parametrize("is_applied", [False, True], ids=["at once", "after a plain apply"])
def test_only_the_runs_change_is_committed_and_other_work_stays_as_it_was(app, is_applied):
    run = StoredRelay(app, with_own_work(app))
    before = own_work(app)
    hook(app, "pre-commit", "git diff --cached --name-only -z >.git/seen")
    hook(app, "commit-msg", 'printf "\\nHooked: yes\\n" >>"$1"')
    if is_applied:
        run.apply()

    assert "committed only that" in run.apply("--commit")

    assert own_work(app) == before
    assert app.git("show", "HEAD:a.txt") == lines(l3="run").strip()
    assert app.read(".git/seen") == "a.txt\0calc.py\0new dir/é.txt\0"
    assert app.git("log", "-1", "--format=%B") == "The task\n\nHooked: yes"
    assert "no commit was made" in run.apply("--commit")
    assert own_work(app) == before


def merging(app):
    app.write({".git/MERGE_HEAD": app.git("rev-parse", "HEAD~")})


def staging_the_same_line(app):
    app.write({"a.txt": lines(l3="mine")}).git("add", "a.txt")
    app.write({"a.txt": lines()})


ENTANGLED = {
    "the same line": (lambda app: app.write({"a.txt": lines(l3="mine")}), EDIT),
    "only in the index": (staging_the_same_line, EDIT),
    "an untracked file": (lambda app: app.write({"b.txt": lines()}), {"b.txt": lines(l3="run")}),
    "a moved one": (lambda app: app.write({"b.txt": "mine\n"}), {"b.txt": None, "c.txt": "mine\n"}),
    "a folder for a deleted file": (lambda app: (app.root / "a.txt").unlink(), {"a.txt/b": "b\n"}),
    "a merge": (merging, EDIT),
    "a locked index": (lambda app: app.write({".git/index.lock": ""}), EDIT),
}


@pytest.mark.parametrize("case", ENTANGLED)
def test_what_cannot_be_separated_is_refused_before_anything_changes(app, case):
    arrange, files = ENTANGLED[case]
    arrange(app)
    run, before = StoredRelay(app, files), app.fingerprint()
    assert "Nothing was changed" in run.apply("--commit", code=3)
    assert app.fingerprint() == before


def test_a_failing_hook_loses_nothing_and_says_how_things_stand(app):
    run = StoredRelay(app, with_own_work(app))
    before, index, head = own_work(app), (app.root / ".git/index").read_bytes(), app.git("rev-parse", "HEAD")
    hook(app, "pre-commit", "echo lint says no; exit 1")
    said = run.apply("--commit", code=3)
    assert "applied to your files, but it is not committed" in said
    assert "lint says no" in said
    assert ((app.root / ".git/index").read_bytes(), app.git("rev-parse", "HEAD")) == (index, head)
    hook(app, "pre-commit", "")
    run.apply("--commit")
    assert own_work(app) == before


def test_what_a_hook_adds_is_told_and_reaches_the_index(app):
    hook(app, "pre-commit", "echo formatted >>a.txt; git add a.txt")
    assert "Your hooks changed a.txt" in StoredRelay(app, EDIT).apply("--commit")
    assert app.git("status", "--short") == ""


def test_a_commit_that_is_cut_off_before_the_index_is_not_made_twice(app, monkeypatch):
    def cut_off(*arguments):
        raise OSError("cut off")

    run = StoredRelay(app, with_own_work(app))
    before, head = own_work(app), app.git("rev-parse", "HEAD")
    with monkeypatch.context() as patch:
        patch.setattr(commit, "catch_up_index", cut_off)
        assert "applied and committed" in run.apply("--commit", code=3)
    run.apply("--commit")
    assert (own_work(app), app.git("rev-parse", "HEAD~")) == (before, head)


def test_a_sparse_checkout_keeps_what_it_leaves_out(app):
    app.git("sparse-checkout", "init", "--cone", *(["--sparse-index"] if git_version() >= [2, 32] else []))
    app.git("sparse-checkout", "set", "src")
    StoredRelay(app, EDIT).apply("--commit")
    assert (app.git("show", "--name-only", "--format="), app.git("status", "--short")) == ("a.txt", "")


def test_steps_make_one_commit_and_later_steps_another(app, steps):
    run = StoredRelay(app, EDIT, {"b": "b"}, outcome="blocked", lacking="It holds 2 of 3 steps.")
    shown = json.loads(run.apply("--commit", "--force", "--json"))
    assert (shown["partial"], shown["applied"]) == (True, False)
    mark = f"Partial delivery of ccb run {run.folder.id}: It holds 2 of 3 steps."
    assert app.git("log", "-1", "--format=%B") == f"The task\n\n{mark}\n\n- Step 1\n- Step 2"
    run.grow({"a.txt": lines(l3="again")}, lacking="")
    run.apply("--commit")
    assert (app.git("log", "-1", "--format=%B"), app.git("status", "--short")) == ("Step 3", "")
    assert (run.state.applied, run.state.partial) == (True, False)


def as_an_old_release_stored_it(run):
    run.folder.save(run.state.model_copy(update={"applied_tree": None}))


MEANWHILE = {
    "nothing": (lambda run: None, []),
    "an old run": (as_an_old_release_stored_it, []),
    "taken back": (lambda run: (run.app.git("checkout", "."), run.app.git("clean", "-fq")), []),
    "committed by hand": (lambda run: run.app.commit(), ["--commit"]),
    "left uncommitted": (lambda run: None, ["--commit"]),
}


@pytest.mark.parametrize("case", MEANWHILE)
def test_the_next_apply_brings_what_the_checkout_lacks(app, case):
    meanwhile, flags = MEANWHILE[case]
    run = StoredRelay(app, {**EDIT, "b.txt": "b\n"})
    run.apply()
    meanwhile(run)
    run.grow({"a.txt": lines(l3="again")})
    run.apply(*flags)
    assert (app.read("a.txt"), app.read("b.txt")) == (lines(l3="again"), "b\n")
    assert (app.git("status", "--short") == "") == bool(flags)
    assert "applied already" in run.apply(code=2)


def test_on_the_runs_own_branch_only_later_work_is_committed(app):
    run = StoredRelay(app, EDIT)
    run.apply("--branch", "work")
    app.git("switch", "-q", "work")
    run.grow({"a.txt": lines(l3="again")})
    run.apply("--commit")
    assert (changed_lines(app, "HEAD~")[2:], app.git("status", "--short")) == (["-run", "+again"], "")


def test_a_commit_that_was_reverted_is_not_taken_to_be_there(app):
    run = StoredRelay(app, EDIT)
    run.apply("--commit")
    app.git("revert", "--no-edit", "HEAD")
    assert "committed only that" in run.apply("--commit")
    assert (app.read("a.txt"), app.git("status", "--short")) == (EDIT["a.txt"], "")


def test_a_partial_apply_leaves_the_run_open(app, steps):
    run = StoredRelay(app, EDIT, outcome="paused", lacking="It holds 1 of 2 steps.")
    assert "Partial delivery" in run.apply("--force")
    assert (run.state.applied, run.state.applied_tree) == (False, run.state.snapshot)


@pytest.mark.parametrize(
    ("switch", "words"), [("main", ""), ("-c other", "the branch other"), ("--detach", "a detached HEAD")]
)
def test_applying_on_another_branch_says_so(app, switch, words):
    run = StoredRelay(app, EDIT)
    app.git("switch", "-q", *switch.split())
    told = f"The run began on the branch main, and its work is now applied on {words}." if words else ""
    assert run.apply().partition("\n")[2].strip() == told
