"""Runs started from inside a conversation: with the real CLIs as hosts, then through the bare tools."""

import json
import os
import subprocess

import pytest
from client import Client
from lines import WITH_SUB, brief, draft, finding, report, review, review_fields, writes
from project import CHECK, until
from steps import McpCall

from ccbridge.demo.script import Reply, Say
from ccbridge.live.wake.waker import inert
from ccbridge.plan_gate.tool_names import APPROVED_TOOLS
from ccbridge.server.next_calls import as_call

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
            argv, input=prompt, cwd=self.project.root, encoding="utf-8", check=True, capture_output=True, timeout=120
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
    assert [name for name, needs_approval in hints.items() if needs_approval] == [
        "relay",
        "codify",
        "fix",
        "apply_run",
        "dismiss",
    ]
    assert set(hints) - set(APPROVED_TOOLS) == {name for name in hints if hints[name]}


def test_the_host_drafts_a_plan_and_a_terminal_can_take_over(project, stage, connect):
    stage.codex.play(review("revise", [finding(file=None)]), review(closed=["F1"]))
    stage.claude.play(report(rebutted=["F1"]))
    [claude] = connect((project, "claude"))
    claude.call("plan", topic="Jobs")
    written = report().fields | {"draft": draft()}
    assert "It overflows" in claude.call("answer_run", reply=written)["question"]
    assert "for F1" in claude.call("answer_run", reply=written)["refused"]
    assert "It overflows" in claude.call("wait_for_run")["question"]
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


def answering(client, number, action):
    """Answers the dialog that a call raises, and returns its text and the call's result."""
    question = client.incoming.get(timeout=60)
    client.write({"id": question["id"], "result": {"action": action}})
    return question["params"]["message"], client.result(number)


@pytest.mark.needs_sandbox
def test_what_runs_or_writes_is_shown_to_the_user_first(project, stage, connect):
    project.commit({"Makefile": "test:\n\ttrue\n", "ccb.toml": "chekcs = 1\n"}).write({"a.py": "A = 1\n"})
    codex = Client(project, "codex", capabilities={"elicitation": {}}).ready()
    try:
        assert "chekcs" in codex.call("show_run")["error"]
        project.write({"ccb.toml": ""})  # which needs no restart
        for tool, arguments, shown in [
            ("relay", {"task": "x"}, "make test"),
            ("relay", {"allow": [], "apply": True, "branch": None, "checks": ["fourth"], "task": "x"}, "fourth"),
            ("relay", {"checks": ["true" + " " * 60 + "cut-off"], "task": "x"}, "cut-off"),
            ("review", {"prove": True}, "run tests"),
            ("plan", {"topic": "x", "out": "docs/x"}, os.path.normpath("docs/x")),
        ]:
            message, result = answering(codex, codex.begin(tool, **arguments), "decline")
            assert shown in message and "approval" in result["error"]
        assert codex.call("show_run", part="list")["total"] == 0

        stage.claude.play(
            brief(), review(met=("C1", "C2", "C3")), review("revise", [finding()], met=("C1", "C2", "C3"))
        )
        stage.codex.play(*writes(), *writes({"b.py": "B = 1\n"}))
        task = "Add sub\n\n## Acceptance criteria\n- It is short"
        done = codex.call("relay", task=task, criteria=["It is fast"], checks=["make test"], rounds=1)
        assert [each["text"] for each in done["criteria"]] == ["It is short", "It is fast", "sub subtracts"]
        assert f'apply_run(run="{done["run"]}", title="Add sub")' in done["next"]
        assert "Pass `run`" in connect((project, "codex"))[0].call("apply_run")["error"]
        assert "another title" in codex.call("apply_run", title="Fix a typo")["error"]
        message, done = answering(codex, codex.begin("answer_run", note="Add b", rounds=2), "accept")
        assert "runs make test" in message and done["outcome"] == "exhausted"
        assert codex.call("dismiss", finding="F1", name="It overflows", reason="It cannot")["dismissed"] == "F1"

        project.write({"ccb.toml": 'checks = ["make test"]'})
        assert 'checks=["make test"]' in codex.call("relay", task="x", checks=["true"])["error"]
    finally:
        codex.kill()


@pytest.mark.parametrize(
    ("command", "call"),
    [
        ("ccb diff 3fa", 'show_run(part="diff", run="3fa")'),
        ("ccb resume 3fa --allow a --allow 'b c' --rounds 4", 'answer_run(run="3fa", allow=["a", "b c"], rounds=4)'),
        ("ccb review --base dev src --prove   # once it is fixed", 'review(base="dev", paths=["src"], prove=true)'),
        ("ccb relay --plan 3fa --steps   # for a large plan", 'relay(plan_run="3fa", steps=true)'),
        ('ccb ask --continue "QUESTION"', 'ask(follow_up=true, question="QUESTION")'),
        ("ccb resume 3fa --max-tokens 10", None),
        ("git log --stat work --", None),
    ],
)
def test_a_suggested_command_becomes_a_call_only_if_a_tool_does_all_of_it(command, call):
    assert as_call(command) == call


def test_a_long_result_can_be_read_whole_and_loads_no_skill(project, stage, connect):
    stage.codex.play(Reply(review_fields() | {"result": "x " * 25_000 + "THE END"}))
    [claude] = connect((project, "claude"))
    path = claude.call("ask", question="Why?")["shortened"].split("'")[1]
    assert "THE END" in claude.call("read_attachment", path=path, offset=30_000)["content"]
    sent = inert(json.dumps(said := "see ($a-skill) and @a.py"))
    assert json.loads(sent) == said and "$" not in sent and "@" not in sent
