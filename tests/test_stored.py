"""What earlier releases stored must keep opening. Add a folder for each new format or release; never edit an old one.

A release's samples come from running that release against scripted models in one project, and keeping its state folder
less logs and worktrees, with placeholders for paths and one copy of the prompts. `shown.json` is what it showed of each
run, and `installed.json` holds the user's files before and after its `init --force` and `statusline`.
"""

import hashlib
import html
import json
import shutil
import sqlite3
import subprocess
from contextlib import chdir, closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from lines import WITH_SUB, brief, divides, draft, drafts, finding, report, review, review_fields, says, writes
from project import CHECK, Project

from ccbridge.cli.main import ccb
from ccbridge.core.errors import CcbError
from ccbridge.demo.script import Reply
from ccbridge.live.mailbox import Mailbox
from ccbridge.places import make_project_home, state_home

FORMATS = sorted(Path(__file__).with_name("stored").glob("format-*"))
RELEASES = [file.parent for folder in FORMATS for file in sorted(folder.glob("*/shown.json"))]
each_format = pytest.mark.parametrize("stored", FORMATS, ids=lambda folder: folder.name)

# Fields of a run's state that only ccb reads, so `--json` need not show them.
BOOKKEEPING = {
    "format",
    "pid",
    "steps",
    "starts",
    "key",
    "compared",
    "again",
    "speaker",
    "waiting_at",
    "limit_flag",
    "snapshot",
    "pending",
}
NOTE = ["--note", "64 bits"]
REVIEWED = {"calc.py": WITH_SUB, "other.py": "x = a - b\ny = a - c\n"}
TRIAGED = {"finding_id": "F1", "decision": "accept", "reason": "seen", "root_cause": "unsigned", "no_pattern": None}
TRIAGE = Reply({"decisions": [TRIAGED | {"search": "a - c", "paths": []}]})
RULED = Reply({"candidates": [{"id": "P1", "status": "refuted", "reason": "no"}], "rulings": [], "key_findings": []})

# For each unfinished sample: its flags, all that Claude and Codex have left to say, its outcome and its last round.
RESUMED = {
    "relay-blocked-in-scope": (NOTE, writes(), [brief(), review()], "accepted", 1),
    "relay-blocked-in-review": (NOTE, writes(), [review()], "accepted", 2),
    "relay-stalled": (NOTE, writes(fixed=["F1"]), [review(closed=["F1"])], "accepted", 3),
    "relay-exhausted": (["--rounds", "2"], writes(fixed=["F1"]), [review(closed=["F1"])], "accepted", 2),
    "relay-paused-in-round-1": ([], writes(), [review()], "accepted", 1),
    "relay-paused-in-round-2": ([], writes(fixed=["F1"]), [review(closed=["F1"])], "accepted", 2),
    "relay-paused-in-review": ([], [], [review()], "accepted", 1),
    "codify-paused": ([], [review()], [], "accepted", 1),
    "review-paused": ([], [], [review(closed=["F1", "F3"])], "accepted", 2),
    "verify-paused": ([], [TRIAGE], [review("revise", [finding()]), RULED], "revise", 1),
    "plan-review-paused": ([], [], [review(closed=["F1"])], "accepted", 2),
    "ask-paused": ([], [], [review()], "answered", 1),
    "reply-paused": ([], [], [review()], "answered", 1),
    "plan-paused": ([], drafts("Use a durable queue.", fixed=["F1"]), [review(closed=["F1"])], "accepted", 2),
    "debate-paused": ([], [divides("Write it")], [says("Webhooks", "converged"), divides(confirmed=True)], "agreed", 2),
}


class Upgraded(Project):
    """The project that a release's samples were made in, with its state folder as that release laid it out."""

    def __init__(self, root, stage, release):
        super().__init__(root, stage)
        self.release = release
        self.shown = json.loads(self.stored("shown.json"))
        self.git("init", "-qb", "main")
        self._import(root / ".git", "project.fast-import")
        self.git("reset", "-q", "--hard")
        store = self.state / "store"
        self.git("init", "-q", "--bare", "--template=", store)
        self._import(store, "store.fast-import")
        self.git("--git-dir", store, "update-ref", "-d", "refs/heads/snapshots")  # ccb's store has no refs
        (store / "objects/info/alternates").write_text(f"{root}/.git/objects\n")

    @property
    def state(self):
        # Spelt out: under another name, every user's runs would be gone.
        return state_home() / "projects" / f"app-{hashlib.sha256(bytes(self.root)).hexdigest()[:10]}"

    def stored(self, name):
        text = (self.release / name).read_text(encoding="utf-8")
        for mark, path in {"@STATE@": self.state, "@PROJECT@": self.root, "@HOME@": Path.home()}.items():
            text = text.replace(mark, str(path))
        return text

    def restore(self, name):
        (self.state / name).write_text(self.stored(name), encoding="utf-8")

    def restore_run(self, sample):
        [source] = (self.release / "runs" / sample).iterdir()
        run = self.state / "runs" / source.name
        Project(run).write({file.relative_to(source): self.stored(file) for file in files_in(source)})
        freeze_prompts(self.release / "prompts", run)
        return run

    def prints(self, *arguments):
        """Runs a command in this process, since starting one would take most of its time."""
        with chdir(self.root):
            done = CliRunner().invoke(ccb, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    def _import(self, git_dir, name):
        stream = (self.release / name).read_bytes()
        subprocess.run(["git", "--git-dir", git_dir, "fast-import", "--quiet"], input=stream, check=True)


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def app(request, tmp_path, stage, needs_sandbox):
    return Upgraded(tmp_path.resolve() / "app", stage, request.param)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def freeze_prompts(prompts, run):
    """A release's samples share one copy, and each run's hashes prove that it is the one that the run had."""
    copied = files_in(shutil.copytree(prompts, run / "prompts"))
    hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in copied}
    assert hashes == json.loads((run / "spec.json").read_bytes())["prompts"]


def part(whole, like):
    """`whole` without the fields that `like` lacks, since a later release may add some."""
    if isinstance(whole, dict) and isinstance(like, dict):
        return {key: part(value, like[key]) for key, value in whole.items() if key in like}
    if isinstance(whole, list) and isinstance(like, list) and len(whole) == len(like):
        return list(map(part, whole, like))
    return whole


def statuses(result):
    return {each["id"]: each["status"] for each in result["findings"]}


def test_every_stored_run_is_listed_and_shown_whole(app, tmp_path):
    runs = {sample.name: app.restore_run(sample.name) for sample in (app.release / "runs").iterdir()}
    assert runs.keys() == app.shown.keys()
    newest_first = [app.shown[sample] for sample in sorted(runs, key=runs.get, reverse=True)]
    for line, expected in zip(app.prints("runs").splitlines(), newest_first, strict=True):
        assert all(expected[key] in line for key in ("run", "workflow", "outcome", "title")), line

    for sample, expected in app.shown.items():
        run, page = runs[sample], tmp_path / f"{sample}.html"
        state = json.loads((run / "state.json").read_bytes())
        shown = json.loads(app.prints("show", expected["run"], "--json", "--html", str(page)))
        assert part(shown, expected) == expected and shown["dir"] == str(run), sample

        # A field that was renamed would fall back to its default, and nothing else would notice.
        kept = {key: value for key, value in state.items() if value and key not in BOOKKEEPING}
        shown["findings"].sort(key=lambda each: each["id"])
        assert part(shown, kept) == kept, sample

        text, markup = app.prints("show", expected["run"]), html.unescape(page.read_text(encoding="utf-8"))
        said = [each["title"] for each in expected["findings"]] + [each["text"] for each in state["answers"]]
        said += [each["reasoning"] for each in state["debate"]] + [each["command"] for each in state["checks"]]
        for words in (expected["outcome"], expected["title"], expected["reason"], *said):
            assert words in text and words in markup, sample
        assert ("+def sub(a, b):" in markup) is bool(state["files"]), sample
        assert ("Cron: slow" in markup) is (expected["workflow"] == "plan"), sample


def test_a_setting_that_no_longer_exists_does_not_damage_a_run(app, stage):
    file = app.restore_run("ask-paused") / "spec.json"
    spec = json.loads(file.read_bytes())
    spec["settings"]["removed"] = spec["settings"]["codex"]["removed"] = True
    file.write_text(json.dumps(spec))
    stage.codex.play(review())
    assert app.ccb("resume", "--json").outcome == ("answered", 0)


@pytest.mark.parametrize("sample", RESUMED)
def test_a_stored_run_is_shown_resumed_and_applied(app, stage, sample):
    flags, claude, codex, outcome, rounds = RESUMED[sample]
    run, before = app.restore_run(sample), app.shown[sample]
    journal = "".join(file.read_text() for file in run.glob("journal.jsonl"))
    stage.claude.play(*claude)
    stage.codex.play(*codex)
    assert part(json.loads(app.prints("show", "--json")), before) == before

    done = app.ccb("resume", *flags, "--json")

    assert done.outcome == (outcome, 1 if outcome == "revise" else 0), done.json["reason"]
    assert (done.json["run"], done.json["rounds"]) == (before["run"], rounds)
    assert (len(stage.claude.requests), len(stage.codex.requests)) == (len(claude), len(codex))
    assert statuses(before).keys() <= statuses(done.json).keys()
    assert (run / "journal.jsonl").read_text().startswith(journal)
    # The samples have no attempts' folders, so one here is a turn that was paid twice. A check's lie a level deeper.
    finished = [json.loads(line)["step"] for line in journal.splitlines()]
    assert [step for step in finished if list(run.glob(f"{step}/attempt-*"))] == []
    if flags == NOTE:
        assert "64 bits" in stage.claude.requests[0].text
    if before["workflow"] in ("relay", "codify"):
        assert app.ccb("apply").code == 0 and app.read("calc.py") == WITH_SUB
        assert app.git("status", "--short") == "M calc.py"
    elif sample == "plan-paused":
        assert (run / "draft.md").read_text() == draft("Use a durable queue.")
    elif sample == "verify-paused":
        assert [(each["file"], each["status"]) for each in done.json["candidates"]] == [("other.py", "refuted")]


def test_stored_failing_checks_still_keep_the_work_from_being_accepted(app, stage):
    app.restore_run("relay-paused-with-failing-checks")
    stage.claude.play(*writes())
    stage.codex.default = review()
    assert app.ccb("resume", "--json").outcome == ("accepted", 0)
    # Whether the failing draft is still reviewed is up to the release.
    assert len(stage.claude.requests) == 2 and len(stage.codex.requests) in (1, 2)
    assert "AssertionError" in stage.claude.requests[0].text
    assert app.ccb("apply").code == 0 and app.read("calc.py") == WITH_SUB


def test_a_stored_codify_takes_the_review_that_it_waits_for_from_its_conversation(app, stage, connect):
    app.restore_run("codify-parked")
    app.write({"ccb.toml": f"checks = [{json.dumps(CHECK)}]\n"})
    [claude] = connect((app, "claude"))
    asked = claude.call("wait_for_run")
    assert asked["run"] == app.shown["codify-parked"]["run"] and "def sub" in asked["question"]
    result = claude.call("answer_run", reply=review_fields())
    assert (result["outcome"], result["applied"], app.read("calc.py")) == ("accepted", True, WITH_SUB)
    assert stage.claude.requests == stage.codex.requests == []


@pytest.mark.parametrize("sample", ["relay-finished", "codify-finished"])
def test_stored_accepted_work_applies_over_later_edits(app, sample):
    run = app.restore_run(sample)
    assert app.prints("diff") == (run / "changes.patch").read_text()
    app.write({"calc.py": "# mine\n" + app.read("calc.py")})
    assert app.ccb("apply").code == 0 and app.read("calc.py") == "# mine\n" + WITH_SUB


def test_a_stored_answer_is_followed_up(app, stage):
    app.restore_run("ask-finished")
    stage.claude.default = stage.codex.default = review()
    assert app.ccb("ask", "--continue", "Why?", "--json").outcome == ("answered", 0)
    [to_claude], [to_codex] = stage.claude.requests, stage.codex.requests
    assert all(text in to_codex.text for text in ("Is calc.py exact?", "Use decimals", "sub(a, b) is a - b. 語"))
    assert "Use ints" in to_claude.text


def test_a_second_review_builds_on_a_stored_one_and_its_dismissal(app, stage):
    app.restore_run("review-finished")
    app.restore("dismissed.json")
    dismissed = finding("Bad name", "medium", line=5, quote="def sub(a, b):", same_as="D1")
    stage.codex.play(review("revise", [dismissed], closed=["F1", "F3"]))

    done = app.write(REVIEWED | {"calc.py": WITH_SUB + "# fixed\n"}).ccb("review", "--focus", "the sign", "--json")

    assert done.outcome == ("accepted", 0) and done.json["rounds"] == 2
    assert statuses(done.json) == {"F1": "closed", "F3": "closed"}
    [request] = stage.codex.requests
    assert all(text in request.text for text in ("# fixed", "It overflows", "House style"))


def test_a_new_dismissal_joins_the_stored_ones(app):
    app.restore_run("review-finished")
    app.restore("dismissed.json")
    assert app.ccb("dismiss", "F1", "--reason", "Small numbers only").code == 0
    sent = app.write(REVIEWED).ccb("review", "--fresh", "--dry-run").out
    assert "House style" in sent and "Small numbers only" in sent


def test_a_stored_plan_is_relayed(app, stage):
    app.restore_run("plan-finished")
    stage.codex.play(brief([]), review())
    stage.claude.play(*writes())
    done = app.ccb("relay", "--plan", app.shown["plan-finished"]["run"], "--check", CHECK, "--json")
    assert done.outcome == ("accepted", 0) and [each["text"] for each in done.json["criteria"]] == ["Jobs survive"]
    assert all(text in stage.claude.requests[0].text for text in ("Use a durable queue.", "Jobs get lost"))


@pytest.mark.parametrize("commands", [["uninstall"], ["init", "uninstall"]], ids=" ".join)
def test_a_stored_receipt_undoes_what_its_release_installed(app, commands):
    installed = json.loads(app.stored("installed.json"))
    app.write(installed["after"]).restore("receipt.json")
    assert [app.ccb(command).code for command in commands] == [0] * len(commands)
    left = {name: app.read(name) for name in installed["after"] if Path(name).exists()}
    assert left == installed["before"] and not (app.state / "receipt.json").exists()
    assert not (app.root / ".agents").exists() and not (app.root / ".claude/skills").exists()


@each_format
def test_a_stored_run_that_lacks_later_fields_goes_on(project, stage, stored):
    runs = shutil.copytree(stored / "runs", make_project_home(project.root) / "runs")
    freeze_prompts(min(stored.glob("*/prompts")), next(runs.iterdir()))
    shown = project.ccb("show", "--json").json
    assert (shown["outcome"], shown["reason"], shown["findings"][0]["line"]) == ("blocked", "Which width?", 6)

    # The sample comes without its object store, so the run's two trees are made again.
    project.write({"calc.py": WITH_SUB}).git("stash")
    stage.claude.play(report(rebutted=["F1"]))
    stage.codex.play(review(closed=["F1"]))
    assert project.ccb("resume", "--note", "64 bits", "--json").outcome == ("accepted", 0)
    assert project.ccb("apply").code == 0 and project.read("calc.py") == WITH_SUB


@each_format
def test_a_stored_message_was_sent_in_freeform_if_its_slot_never_had_another_mode(tmp_path, stored):
    with closing(sqlite3.connect(make_project_home(tmp_path) / "mailbox.sqlite")) as database:
        database.executescript((stored / "mailbox.sql").read_text(encoding="utf-8"))
        database.executescript("UPDATE slots SET mode = 'freeform', mode_version = 0")
    with Mailbox(tmp_path) as box:
        assert len(box.history(9, archived=True, mode="freeform")) == 3


@each_format
def test_a_stored_mailbox_opens_whole_and_a_newer_or_damaged_one_is_refused(tmp_path, stored):
    path = make_project_home(tmp_path) / "mailbox.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript((stored / "mailbox.sql").read_text(encoding="utf-8"))
    with Mailbox(tmp_path) as box:
        assert [row["content"] for row in box.history(9, archived=True)] == ["unread 語", "read", "archived"]
        assert [row["content"] for row in box.unread("codex", 9)] == ["unread 語"] and not box.unread("claude", 9)
        assert box.state()["mode"] == "design" and box.send("user", "codex", "new").turn == 3
        assert [row["content"] for row in box.history(9, mode="design")] == ["new"]
    with Mailbox(tmp_path) as box:
        assert len(box.history(9, archived=True)) == 4
        box.store.rows("PRAGMA user_version = 99")
    with pytest.raises(CcbError, match="newer ccb"):
        Mailbox(tmp_path)
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(CcbError, match=r"mailbox\.sqlite cannot be used"):
        Mailbox(tmp_path)
