"""`plan` and `debate` to each of their outcomes, through both real CLIs."""

import time

import pytest
from lines import brief, divides, draft, drafts, finding, report, review, says, writes
from project import CHECK, finish, until

from ccbridge.demo.script import HttpError, Say
from ccbridge.workflows.plan.run import gaps

QUOTA = HttpError(429, {"error": {"type": "usage_limit_reached", "resets_at": int(time.time()) + 7200}})


def risks(*titles, severity="high"):
    return [finding(title, severity, file=None) for title in titles]


@pytest.mark.parametrize("writer", ["claude", "codex"])
def test_a_plan_is_hardened_copied_out_and_relayed(project, stage, writer):
    author, reviewer = (stage.claude, stage.codex) if writer == "claude" else (stage.codex, stage.claude)
    author.play(*writes({"draft.md": "## Decision\nTBD\n", "calc.py": "vandalised\n"}), *drafts())
    author.play(*drafts("Use a durable queue.", fixed=["F1"]))
    reviewer.play(
        review("revise", risks("Jobs get lost")), review("revise", risks("Nit", severity="low"), closed=["F1"])
    )

    done = project.ccb("plan", "Run jobs later", "--writer", writer, "--out", "docs", "--json")

    assert done.outcome == ("accepted", 0) and done.json["trend"] == [1, 0]
    assert "chooses no option" in author.requests[2].text
    assert project.read("docs/draft.md") == draft("Use a durable queue.")
    assert "**fixed**" in project.read("docs/debate.md") and "**fixed**" in reviewer.requests[1].text
    assert project.git("status", "--short") == "?? docs/"
    assert project.ccb("plan", "Again", "--out", "docs").code == 2

    stage.codex.play(brief([]), review())
    stage.claude.play(*writes())
    relayed = project.ccb("relay", "--plan", done.json["run"], "--check", CHECK, "--json")
    assert relayed.outcome == ("accepted", 0) and relayed.json["criteria"][0]["text"] == "Jobs survive"
    assert "Jobs get lost" in stage.claude.requests[-1].text


def test_answered_repeats_stall_until_the_user_rules(project, stage):
    project.write({"old.md": draft()})
    stage.codex.play(
        review("revise", risks("Too costly")), review("revise", [finding("Dear", same_as="F1")]), review(closed=["F1"])
    )
    stage.claude.play(report(rebutted=["F1"]), report(rebutted=["F1"]))

    assert project.ccb("plan", "--from", "old.md", "--json").outcome == ("stalled", 1)
    assert project.ccb("resume").code == 2
    assert project.ccb("resume", "--note", "Cost is fine", "--json").outcome == ("accepted", 0)
    assert "Cost is fine" in stage.codex.requests[2].text and len(stage.claude.requests) == 2


def test_flat_findings_exhaust_the_plan_and_more_rounds_can_be_granted(project, stage):
    stage.claude.play(*drafts(), *drafts("B.", fixed=["F1"]), *drafts("C.", fixed=["F2"]))
    stage.codex.play(
        review("revise", risks("Lost")), review("revise", risks("Slow"), closed=["F1"]), review(closed=["F2"])
    )
    done = project.ccb("plan", "Jobs", "--rounds", "2")
    assert done.code == 1 and "may need rethinking" in done.out and "1 → 1" in done.out
    assert project.ccb("resume", "--rounds", "3", "--json").outcome == ("accepted", 0)


def test_failures_keep_everything_and_resume_repeats_no_turn(project, stage):
    stage.claude.play(report(blocker="Which database?"), *drafts())
    stage.codex.play(QUOTA, HttpError(401), HttpError(500), review())

    assert project.ccb("plan", "Jobs", "--json").outcome == ("blocked", 3)
    paused = project.ccb("resume", "--note", "SQLite", "--json")
    assert paused.outcome == ("paused", 5) and paused.json["next"] == [
        f"ccb resume {paused.json['run']} --wait-for-quota"
    ]
    assert (paused.dir / "draft.md").read_text() == draft()
    assert project.ccb("resume", "--json").outcome == ("failed", 4)
    assert project.ccb("resume", "--json").outcome == ("accepted", 0)
    assert len(stage.claude.requests) == 3


def test_a_debate_opens_blind_agrees_on_one_text_and_divides_the_work(project, stage):
    stubborn = says("Webhooks", "converged", reasoning="Because Polling (continue)")
    stage.claude.play(says("Polling"), stubborn, says("Webhooks.", "converged"), divides("Write the handler"))
    stage.codex.play(says("Webhooks"), says("webhooks", "converged"), divides(confirmed=True))

    done = project.ccb("debate", "How?", "--template", "architecture", "--json")

    assert done.outcome == ("agreed", 0) and done.json["assignments"] == [
        {"agent": "codex", "task": "Write the handler"}
    ]
    assert "Polling" not in stage.codex.requests[0].text and "scalability" in stage.codex.requests[0].text
    assert "what changed your mind" in stage.claude.requests[2].text
    assert "POSITION: Polling" in project.ccb("debate", "export").out
    assert len(project.ccb("debate", "export", "--format", "json").json["debate"]) == 4


def test_converging_on_different_conclusions_is_blocked(project, stage):
    project.write({".ccbridge/templates/ours.md": "Mind OUR budget."})
    stage.claude.default, stage.codex.default = says("Polling", "converged"), says("Webhooks", "converged")
    done = project.ccb("debate", "How?", "--rounds", "2", "--template", "ours")
    assert done.code == 3 and "The disagreement\n  claude: Polling\n  codex: Webhooks" in done.out
    assert "OUR budget" in stage.claude.requests[0].text
    assert "Choose from architecture, bug-analysis" in project.ccb("debate", "How?", "--template", "x").err


def test_status_shows_the_speaker_and_a_failure_is_no_agreement(project, stage):
    seen = []
    stage.claude.play(says("Polling"), lambda _: until(lambda: seen) and HttpError(401))
    stage.codex.play(says("Polling"))
    stage.claude.default = Say("prose")
    child = project.start("debate", "How?", "--json")
    until(lambda: len(stage.claude.requests) == 2)
    seen.append(project.ccb("debate", "status").out)
    assert "round 2 of 5; speaking: claude" in seen[0]
    assert finish(child).outcome == ("failed", 4)


def test_resuming_with_more_rounds_loses_no_turn_and_both_hear_the_note(project, stage):
    stage.claude.play(says("A"), says("B", "converged"), says("B"))
    stage.codex.play(says("B"), says("B", "converged", ["It loses data"]), says("C", "blocked"))
    assert project.ccb("debate", "How?", "--rounds", "1", "--json").outcome == ("blocked", 3)
    assert project.ccb("resume", "--note", "Mind the data", "--json").json["rounds"] == 2
    done = project.ccb("resume", "--rounds", "5", "--json")
    assert done.outcome == ("blocked", 3) and len(done.json["debate"]) == 6


@pytest.mark.parametrize(
    ("decision", "is_taken"),
    [("Todo items go in SQLite.", True), ("### Use Redis", True), ("**Redis**", True), ("TODO", False), ("", False)],
)
def test_a_draft_must_take_a_side(decision, is_taken):
    assert (gaps("## Decision drivers\nSpeed.\n" + draft(decision)) == []) is is_taken
