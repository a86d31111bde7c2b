"""The scripted models drive the real CLIs."""

import json
import subprocess

import pytest
from steps import Cut, EarlyStop, RunCommand, StreamError

from ccbridge.demo.script import HttpError, Read, Reply, Say, Write

COMMANDS = {
    "claude": "claude -p --permission-mode acceptEdits --tools Read,Write,Bash --allowedTools Bash",
    "codex": "codex exec -s workspace-write --skip-git-repo-check",
}
SCHEMA = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}


@pytest.fixture(params=COMMANDS)
def agent(request):
    return request.param


@pytest.fixture
def script(stage, agent):
    return getattr(stage, agent)


@pytest.fixture
def ask(stage, agent, tmp_path):
    def run(*flags):
        argv = [*COMMANDS[agent].split(), *flags]
        return subprocess.run(argv, input='Add "é"', cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=60)

    return run


@pytest.mark.needs_sandbox
def test_steps_use_the_agents_own_tools(script, ask, tmp_path):
    (tmp_path / "old.txt").write_text("old\n")
    (tmp_path / "notes.txt").write_text("remember\n")
    files = {"old.txt": "one\n\n two\n", "new/empty.txt": ""}
    script.play(Write(files), Read("notes.txt"), RunCommand("echo $((6 * 7))"), lambda asked: Say(asked.prompt))

    assert ask().stdout.strip() == 'Add "é"'
    *_, read, shell = script.requests[-1].tool_results
    assert "remember" in read
    assert "42" in shell
    assert {path: (tmp_path / path).read_text() for path in files} == files, script.requests[-1]


def test_a_reply_answers_the_native_schema(agent, script, ask, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    flags = {"claude": ["--json-schema", json.dumps(SCHEMA)], "codex": ["--output-schema", "schema.json"]}
    script.play(Reply({"sum": 3}))

    assert json.loads(ask(*flags[agent]).stdout) == {"sum": 3}
    assert [request.schema for request in script.requests] == [SCHEMA]


@pytest.mark.parametrize("step", [HttpError(500), Cut(), EarlyStop("refusal"), StreamError("api_error")], ids=repr)
def test_a_scripted_failure_fails_the_cli(script, ask, step):
    script.default = step
    assert ask().returncode == 1


def test_a_script_that_runs_out_says_so(script, ask):
    finished = ask()
    assert "ran out of steps" in finished.stdout + finished.stderr


@pytest.mark.parametrize("agent", ["claude"])
def test_claude_recovers_from_one_cut_stream(script, ask):
    script.play(Cut(), Say("healed"))
    assert ask().stdout.strip() == "healed"
