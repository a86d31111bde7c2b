"""Quota, budgets, background runs, damaged state and cleaning."""

import json
import os
import time

import pytest
from lines import WITH_SUB, brief, finding, report, review, usage_limit, writes
from portable import needs_sh
from project import CHECK, finish, until

from ccbridge.config import user_settings_path
from ccbridge.demo.script import Say, Write


def test_a_writer_at_its_limit_pauses_and_resumes_without_losing_a_round(project, stage, subscribed):
    resets_at = int(time.time()) + 7200
    stage.codex.play(brief(), review())
    stage.claude.play(Write({"half.py": "begun\n"}), usage_limit(resets_at), *writes())

    paused = project.relay("--rounds", "1")
    assert paused.outcome == ("paused", 5) and (paused.json["resets_at"], paused.json["rounds"]) == (resets_at, 0)
    assert "+begun" in next(paused.dir.glob("round-1/author/unfinished/*/changes.patch")).read_text()
    assert project.ccb("resume", "--json").outcome == ("accepted", 0) and len(stage.codex.requests) == 2


def test_waiting_for_quota_goes_on_after_the_reset(project, stage, subscribed):
    resets = []
    stage.claude.play(lambda _: resets.append(int(time.time()) + 3) or usage_limit(resets[0]), review())
    done = project.ccb("ask", "Why?", "--to", "claude", "--wait-for-quota", "--json")
    assert done.outcome == ("answered", 0) and stage.claude.requests[-1].time >= resets[0]


@pytest.mark.parametrize(("flag", "small"), [("--max-tokens", "150"), ("--max-cost", "0.000001")])
def test_a_budget_exhausts_the_run_and_can_be_raised(project, stage, flag, small):
    stage.codex.play(brief(), review())
    stage.claude.play(*writes())
    done = project.relay(flag, small)
    assert done.outcome == ("exhausted", 1) and flag in done.json["next"][-1] and len(stage.codex.requests) == 1
    assert project.ccb("resume", flag, "100000", "--json").outcome == ("accepted", 0)


def test_a_blocked_scope_takes_the_users_answer(project, stage):
    stage.codex.play(brief(blocker="Which currency?"), brief(), review())
    stage.claude.play(*writes())
    assert project.relay().outcome == ("blocked", 3)
    assert project.ccb("clean", "--days", "0", "--json").json["removed"] == []
    assert project.ccb("resume", "--note", "Euros", "--json").outcome == ("accepted", 0)
    assert "Euros" in stage.codex.requests[1].text and "Euros" in stage.claude.requests[0].text


@needs_sh
def test_a_background_run_is_followed_cancelled_resumed_and_announced(project, stage):
    settings = user_settings_path()
    settings.parent.mkdir(parents=True, exist_ok=True)
    settings.write_text(f"notify = ['sh', '-c', 'echo $CCBRIDGE_OUTCOME >> {stage.home.as_posix()}/told']")
    stage.codex.play(Say("never", delay=120), review())

    assert project.ccb("ask", "Why?", "--background", "--json").outcome == ("running", 0)
    follower = project.start("show", "--follow", "--json")
    until(lambda: stage.codex.requests)
    assert project.ccb("cancel", "--json").outcome == ("cancelled", 0)
    assert finish(follower).outcome == ("cancelled", 130)
    project.ccb("resume", "--background")
    assert project.ccb("show", "--follow", "--json").outcome == ("answered", 0)
    assert (stage.home / "told").read_text().split() == ["cancelled", "answered"]
    assert "may not set `notify`" in project.write({"ccb.toml": "notify = 'true'"}).ccb("review").err


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("state.json", '{"run": ', "is damaged"),
        ("spec.json", "{}", "is damaged"),
        ("journal.jsonl", "", "is damaged"),
        ("journal.jsonl", "garbage\n", "is damaged"),
        ("state.json", json.dumps({"format": 99}), "was written by a newer ccb"),
    ],
)
def test_damaged_or_newer_state_is_named_and_left_alone(project, stage, name, content, said):
    stage.codex.play(brief(blocker="Which?"))
    file = project.relay("--no-checks", check=None).dir / name
    file.write_text(content)
    done = project.ccb("resume")
    assert done.code in (2, 4) and f"{file} {said}" in done.err and file.read_text() == content
    assert project.ccb("runs").code == 0


def test_clean_keeps_unapplied_accepted_work_usable(project, stage):
    stage.codex.play(review("revise", [finding()]), brief(), review())
    stage.claude.play(Write({"calc.py": WITH_SUB}), report())
    reviewed = project.write({"idea.txt": "unsaved"}).ccb("review", "--json")
    accepted = project.write({"idea.txt": "another"}).ccb("relay", "Add sub", "--check", CHECK, "--json")
    objects = list((accepted.dir.parents[1] / "store/objects").glob("??/*"))
    for path in objects:
        os.utime(path, (1, 1))

    assert project.ccb("clean", "--json").json["removed"] == []
    cleaned = project.ccb("clean", "--days", "0", "--json").json

    assert cleaned["removed"] == [reviewed.json["run"]] and list(cleaned["kept"]) == [accepted.json["run"]]
    assert 0 < sum(path.exists() for path in objects) < len(objects)
    assert project.ccb("apply").code == 0 and project.read("calc.py") == WITH_SUB


def test_accepted_work_that_could_not_be_applied_is_no_success(project, stage):
    stage.codex.play(brief(), lambda _: project.write({"calc.py": "mine\n"}) and review())
    stage.claude.play(*writes())
    project.relay("--apply", "--background")
    done = project.ccb("show", "--follow")
    assert done.code == 3 and "Not delivered" in done.out and project.read("calc.py") == "mine\n"
    assert project.ccb("discard").code == 2
