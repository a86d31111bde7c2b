"""Nothing passes while changed text is unseen, and no serious finding is lost, whatever happens in between."""

import json
import random
import re
import zlib
from contextlib import suppress

import pytest
from lines import WITH_SUB, brief, finding, overflowing, review, review_fields, writes
from project import Project

from ccbridge.control.dismissing import dismiss_finding
from ccbridge.control.launch import freeze, prepare, preview
from ccbridge.control.resuming import Wishes, reopen
from ccbridge.control.worker import work
from ccbridge.core.coverage import is_text
from ccbridge.core.errors import TurnFailure, UsageError
from ccbridge.repo.git import Repo
from ccbridge.workflows.review.records import ReviewRequest
from ccbridge.workflows.shared import review_parts

TEXT = "FROM python\nRUN échо 語\n"


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample()


def shown(app):
    """All that a review would send, and for each path that it lists, whether that blocks a pass."""
    repo = Repo(app.root)
    found = preview(repo, prepare(repo, ReviewRequest()))
    return "".join(each["text"] for each in found["requests"]), {e["path"]: e["source"] for e in found["skipped"]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        *((TEXT.encode(name), True) for name in ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        (b"x = 1\n\0\ny = 2\n", True),
        (b"\0PNG", False),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", False),
        (bytes(500), False),
        (bytes(range(256)), False),
        (b"%PDF-1.7\n\0" + zlib.compress(random.Random(1).randbytes(3000)), False),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_text_is_told_by_its_content(content, expected):
    assert is_text(content) is expected


def test_text_is_sent_or_blocks_whatever_its_name(app):
    app.commit({"was.txt": "OLD\n".encode("utf-16"), "data.csv": "1,2\n" * 3_500_000})
    (app.root / "data.csv").unlink()
    lock = "".join(f'name = "package-{n}"\nhash = "sha256:{n:064x}"\n' for n in range(400))
    app.write({"Dockerfile": TEXT.encode("utf-16"), "logo.py": bytes(9), "was.txt": "NEW\n", "uv.lock": lock})
    sent, listed = shown(app)
    assert listed == {"Dockerfile": True, "logo.py": False, "data.csv": False}
    assert "+NEW" in sent and "package-399" in sent and "deleted file" in sent and len(sent) < 30_000


@pytest.mark.parametrize(
    ("files", "blocks"),
    [
        ({"ccb.toml": "withhold = ['evil.py']"}, True),
        ({".gitattributes": "evil.py filter=git-crypt"}, True),
        ({".gitignore": "*.local\nevil.py\n"}, False),
    ],
)
def test_a_change_cannot_hide_part_of_itself(app, files, blocks):
    assert shown(app.write({"evil.py": "BACKDOOR\n", "old.local": "", **files}))[1] == {"evil.py": blocks}


def test_a_secret_takes_only_a_personal_file_out_of_review(app):
    app.commit({".npmrc": "save-exact=true\n"}).write({".npmrc": "_authToken=a1b2c3d4\n"})
    app.write({"a.tfvars": 'db = { user = "a", password = "a1b2" }', "locales/auth.json": '{"password": "Password"}'})
    app.write({"server.conf": "password = a1b2c3d4\nrun_as = root\n", "bin/run-local": "DB_PASSWORD=a1b2\nrm -r x\n"})
    assert shown(app)[1] == {".npmrc": False, "a.tfvars": False, "server.conf": True, "bin/run-local": True}


def test_lines_that_are_moved_only_in_the_staged_version_block(app):
    app.commit({"a.py": "check()\ndelete()\n"}).write({"a.py": "delete()\ncheck()\n"}).git("add", "a.py")
    assert shown(app.write({"a.py": "check()\ndelete()\nlog()\n"}))[1] == {"a.py": True}


def test_a_relays_large_change_is_reviewed_in_parts_and_unseen_text_blocks_it(project, stage):
    files = {f"data/{n}.txt": f"mark-{n}\n" + "line\n" * 30_000 for n in range(3)}
    stage.claude.play(*writes({"calc.py": WITH_SUB + "# \0\n", **files}))
    stage.codex.play(brief())
    stage.codex.default = review()

    done = project.relay(check="true")

    prompts = [request.prompt for request in stage.codex.requests[1:]]
    assert done.outcome == ("blocked", 3) and done.json["reason"] == "Nobody reviewed calc.py."
    assert sorted(re.findall(r"mark-\d", "".join(prompts))) == ["mark-0", "mark-1", "mark-2"]
    assert max(map(len, prompts)) <= review_parts.REQUEST_BYTES


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_reviewer_that_ran_out_of_room_is_asked_again_in_parts(project, stage, agent):
    script = getattr(stage, agent)
    script.default = lambda request: overflowing(request) if request.text.count("+mark") != 1 else review()
    done = project.write({"a.py": "mark\n", "b.py": "mark\n"}).ccb("review", "--reviewer", agent, "--json")
    assert done.outcome == ("accepted", 0)
    assert [each["agent"] for each in done.json["answers"]] == [f"{agent} part-1-of-2", f"{agent} part-2-of-2"]


class Reviewer:
    """Answers at random, and remembers which marks it has judged and which findings it has raised and closed."""

    account, version = "nobody", "0"

    def __init__(self, dice):
        self.dice, self.judged, self.closed = dice, set(), set()

    def take(self, turn, trace):
        prompt = turn.prompt.read_text()
        dice = random.Random(f"{self.dice} {turn.folder.parts[-3:]} {re.findall('mark-[0-9]+', prompt)}")
        mood = dice.choice(["approve"] * 5 + ["revise", "revise", "blocked", "auth", "quota", "overflow"])
        if mood in ("auth", "quota", "overflow"):
            raise TurnFailure(mood, mood)
        closed = {
            name: title for name, title in re.findall(r"### (F\d+).*\n\n```\n(.*)", prompt) if dice.random() < 0.7
        }
        self.closed.update(closed.values())
        if mood != "blocked":
            self.judged.update(re.findall(r"^\+(mark-\d+)", prompt, re.MULTILINE))
        found = [finding(f"Flaw {dice.randrange(10**9)}", file=None)] if mood == "revise" else []
        return json.dumps(review_fields(mood, found, closed=closed))


@pytest.mark.parametrize("seed", range(8))
def test_no_history_passes_unseen_text_or_loses_a_finding(app, seed, monkeypatch):
    monkeypatch.setattr(review_parts, "REQUEST_BYTES", 0)
    monkeypatch.setattr(review_parts, "_LEAST_PART_BYTES", 400)
    dice, marks, runs, raised, dismissed = random.Random(seed), {}, [], set(), set()
    agents = {name: Reviewer(f"{seed} {name}") for name in ("claude", "codex")}
    app.git("checkout", "-qb", "feature")

    def play(folder):
        work(folder, Repo(app.root), lambda: agents, lambda *_: None)
        return folder.state()

    for step in range(14):
        name, action = dice.choice("abc"), dice.choice(["edit", "edit", "resave", "commit", "dismiss", "resume"])
        if action in ("edit", "resave") or not marks:
            if action == "edit" or name not in marks:
                marks.setdefault(name, []).append(f"mark-{step}")
            text = "".join(f"{mark}\n" for mark in marks[name]) + "end\n"
            app.write({name: text.encode(dice.choice(["utf-8"] * 4 + ["utf-16"]))})
        elif action == "commit":
            app.commit()
        elif action == "dismiss" and runs and (found := (folder := dice.choice(runs)).state().findings):
            with suppress(UsageError):
                dismissed.add(dismiss_finding(Repo(app.root), folder, dice.choice(found).id, "No").title)
        elif action == "resume" and runs and runs[-1].state().outcome in ("paused", "failed"):
            reopen(Repo(app.root), runs[-1], Wishes())
            raised.update(entry.title for entry in play(runs[-1]).findings)
        repo = Repo(app.root)
        runs.append(
            freeze(repo, prepare(repo, ReviewRequest(reviewer=dice.choice(["codex", "codex", "claude", "both"]))))
        )
        state = play(runs[-1])

        assert "ccb itself failed" not in state.reason
        raised.update(entry.title for entry in state.findings)
        still_open = {entry.title for entry in state.findings if entry.blocks}
        assert raised - dismissed - agents["claude"].closed - agents["codex"].closed <= still_open
        assert still_open.isdisjoint(dismissed)
        if state.outcome == "accepted":
            for agent in runs[-1].spec().reviewers:
                assert {mark for each in marks.values() for mark in each} <= agents[agent].judged
            assert not still_open
