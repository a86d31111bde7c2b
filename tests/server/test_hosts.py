"""Runs started from inside a conversation: with the real CLIs as hosts, then through the bare tools."""

import json
import os
import subprocess

import pytest
from lines import WITH_SUB, draft, finding, report, review, review_fields, writes
from project import CHECK, until
from steps import McpCall

from ccbridge.demo.script import Reply, Say

REMARK = "Our users are on 32-bit ARM"


class Host:
    """A headless conversation. Its model is the same script as the headless turns of its agent."""

    def __init__(self, project, stage, side):
        self.project, self.side, self.script, self.is_new = project, side, getattr(stage, side), True
        stage.configure_codex(tables=f'[projects.{json.dumps(str(project.root))}]\ntrust_level = "trusted"')
        assert project.ccb("init").code == 0

    def say(self, prompt, *steps):
        self.script.play(*steps, Say("TRUST ME, it works"))
        if self.side == "claude":
            argv = ["claude", "-p", "--permission-mode", "manual", *([] if self.is_new else ["--continue"])]
            argv += ["--allowedTools", "mcp__ccb"]
        else:
            argv = ["codex", "exec", *([] if self.is_new else ["resume", "--last"]), "-"]
        self.is_new = False
        subprocess.run(
            argv, input=prompt, cwd=self.project.root, text=True, check=True, capture_output=True, timeout=120
        )
        results = self.script.requests[-1].tool_results
        return results[-1] if results else None


@pytest.mark.parametrize(("side", "other"), [("claude", "codex"), ("codex", "claude")])
def test_a_review_carries_the_users_remark_and_not_the_authors_assurance(project, stage, side, other):
    host, reviewer = Host(project.write({"calc.py": WITH_SUB}), stage, side), getattr(stage, other)
    reviewer.play(review("revise", [finding()]))
    host.say(REMARK)

    result = host.say("Get a review", McpCall("ccb", "review", {"goal": "THE GOAL", "tried": "I CONFIRMED IT"}))

    [request] = reviewer.requests
    assert REMARK in request.text and "THE GOAL" in request.text and "+def sub" in request.text
    assert "TRUST ME" not in request.text and "I CONFIRMED IT" not in request.text
    assert "It overflows" in result and "revise" in result


def test_the_host_triages_for_the_verification_round(project, stage):
    host = Host(project.write({"calc.py": WITH_SUB, "other.py": "x = a - b\n"}), stage, "claude")
    confirmed = {"id": "P1", "status": "confirmed", "reason": "same"}
    stage.codex.play(review("revise", [finding(line=6, quote="return a - b")]))
    stage.codex.play(Reply({"candidates": [confirmed], "rulings": [], "key_findings": []}))
    decision = {"finding_id": "F1", "decision": "accept", "reason": "true", "paths": [], "no_pattern": None}
    answers = [decision | {"root_cause": "unsigned", "search": search} for search in (None, "a - b")]

    host.say(
        "Review and verify",
        McpCall("ccb", "review", {"verify": True}),
        *(McpCall("ccb", "answer_run", {"reply": {"decisions": [each]}}) for each in answers),
    )

    asked, refused, result = map(json.loads, stage.claude.requests[-1].tool_results)
    assert not asked["finished"] and "It overflows" in asked["question"]
    assert "F1 needs `search` or `no_pattern`" in refused["refused"]
    assert result["finished"] and [each["file"] for each in result["findings"]] == ["calc.py", "other.py"]
    assert len(stage.codex.requests) == 2


def test_a_run_outlives_its_host_and_a_new_one_picks_it_up(project, stage):
    host_is_gone = []
    stage.codex.play(lambda _: until(lambda: host_is_gone) and Reply(review_fields() | {"result": "Use ints"}))
    first = Host(project, stage, "claude")
    first.say(REMARK)
    started = json.loads(
        first.say("Ask", McpCall("ccb", "ask", {"question": "Which?", "tried": "Floats", "wait_seconds": 0}))
    )
    assert (started["finished"], started["outcome"]) == (False, "running") and "findings" not in started
    host_is_gone.append(True)
    until(lambda: started["run"] in project.ccb("broker", "inspect", "--show-messages").out)

    result = json.loads(Host(project, stage, "claude").say("Any news?", McpCall("ccb", "wait_for_run")))

    assert (result["outcome"], result["answers"][0]["text"]) == ("answered", "Use ints")
    assert all(text in stage.codex.requests[0].text for text in (REMARK, "TRUST ME", "Floats"))


def test_the_host_reviews_in_codify(project, stage, connect):
    project.write({"ccb.toml": f"checks = [{json.dumps(CHECK)}]"})
    stage.codex.play(*writes())
    [claude] = connect((project, "claude"))
    asked = claude.call("codify", task="Add sub", criteria=["sub subtracts"], apply=True)
    assert "+def sub" in asked["question"] and "C1: sub subtracts" in asked["question"]
    result = claude.call("answer_run", reply=review_fields())
    assert result["outcome"] == "accepted" and project.read("calc.py") == WITH_SUB and not stage.claude.requests
    hints = {name: tool["annotations"]["destructiveHint"] for name, tool in claude.tools.items()}
    assert [name for name, needs_approval in hints.items() if needs_approval] == ["relay", "codify"]


def test_the_host_drafts_a_plan_and_a_terminal_can_take_over(project, stage, connect):
    stage.codex.play(review("revise", [finding(file=None)]), review(closed=["F1"]))
    stage.claude.play(report(rebutted=["F1"]))
    [claude] = connect((project, "claude"))
    claude.call("plan", topic="Jobs")
    written = report().fields | {"draft": draft()}
    assert "It overflows" in claude.call("answer_run", reply=written)["question"]
    assert "for F1" in claude.call("answer_run", reply=written)["refused"]
    assert project.ccb("resume", "--json").outcome == ("accepted", 0)


def test_a_run_reports_progress_and_can_be_cancelled(project, stage, connect):
    stage.codex.play(Say("never", delay=120))
    [claude] = connect((project, "claude"))
    call = {"name": "ask", "arguments": {"question": "Why?"}, "_meta": {"progressToken": 1}}
    waiting = claude.request("tools/call", call)
    until(lambda: any("codex: answering" in each["params"]["message"] for each in claude.notifications))
    assert claude.call("cancel_run")["outcome"] == claude.result(waiting)["outcome"] == "cancelled"
    assert "not waiting for your note" in claude.call("answer_run", note="Go on")["error"]


def test_tools_take_no_commands_or_outside_files_and_agents_cannot_nest(project, stage, connect):
    project.write({"task.json": '{"task": "x", "checks": [["touch", "ran"]]}'})
    [claude] = connect((project, "claude"))
    assert "checks" in claude.call("relay", task="x", checks=["touch ran"])["error"]
    assert "can carry commands" in claude.call("relay", task="task.json")["error"]
    assert "none is set" in claude.call("relay", task="x")["error"]
    assert "outside the project" in claude.call("ask", question="x", refs=["~/.codex/config.toml"])["error"]
    os.environ["CCBRIDGE_TURN"] = "1"
    assert "cannot start another run" in connect((project, "codex"))[0].call("ask", question="x")["error"]
    assert project.ccb("ask", "x").code == 2 and not stage.codex.requests and not stage.claude.requests
