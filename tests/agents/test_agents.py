"""One contract for both adapters, against the real CLIs."""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from steps import RunCommand

from ccbridge.agents import ADAPTERS
from ccbridge.agents.claude.settings import rule_path
from ccbridge.agents.contract import Connection, Trace, Turn
from ccbridge.agents.environment import turn_environment
from ccbridge.config import AgentSettings
from ccbridge.core.errors import TurnFailure
from ccbridge.demo.script import Read, Reply, Say, Write

SCHEMA = {
    "type": "object",
    "properties": {"verdict": {"$ref": "#/$defs/Verdict"}},
    "required": ["verdict"],
    "additionalProperties": False,
    "$defs": {"Verdict": {"type": "string", "enum": ["approve", "revise"]}},
}
APPROVE = Reply({"verdict": "approve"})

both = pytest.mark.parametrize("name", ["claude", "codex"])
both_with_tools = pytest.mark.parametrize("name", ["claude", pytest.param("codex", marks=pytest.mark.needs_sandbox)])


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


class Desk:
    """A checkout, a worktree, and what the latest turn left behind."""

    def __init__(self, folder):
        self.folder = folder
        self.checkout, self.worktree = folder / "checkout", folder / "work tree.1"
        self.checkout.mkdir()
        subprocess.run(["git", "init", "-q", self.worktree], check=True)

    def connect(self, name, own_local_settings=False, check_sandbox=False, **settings):
        connection = Connection(
            AgentSettings(**settings), self.checkout, lambda path: own_local_settings, check_sandbox
        )
        return ADAPTERS[name].connect(connection)

    def take(self, agent, prompt="Do the task.", schema=SCHEMA, seconds=60, **options):
        agent = self.connect(agent) if isinstance(agent, str) else agent
        self.logs = logs = Path(tempfile.mkdtemp(dir=self.folder))
        self.trace, self.progress = Trace(), []
        prompt = put(logs / "prompt.md", prompt)
        turn = Turn(prompt, schema, self.worktree, logs, seconds, on_progress=self.progress.append, **options)
        return agent.take(turn, self.trace)

    def failure(self, agent, **options):
        with pytest.raises(TurnFailure) as caught:
            self.take(agent, **options)
        return caught.value


@pytest.fixture
def desk(stage, tmp_path):
    return Desk(tmp_path.resolve())


@both
def test_a_turn_returns_the_reply_and_what_it_spent(name, desk, stage):
    script = getattr(stage, name)
    script.play(APPROVE)
    agent = desk.connect(name, model="some-model", effort="high")

    assert json.loads(desk.take(agent)) == {"verdict": "approve"}

    (request,) = script.requests
    assert request.schema == SCHEMA
    assert request.body["model"] == desk.trace.model == "some-model"
    assert request.body["output_config" if name == "claude" else "reasoning"]["effort"] == "high"
    assert (desk.trace.usage.input_tokens, desk.trace.usage.output_tokens) == (100, 20)
    assert (desk.trace.usage.cost_usd is None) == (name == "codex")
    assert desk.trace.exit_code == 0
    assert agent.version[0].isdigit()
    assert not any("dangerously" in word or "bypass" in word for word in desk.trace.command)
    assert list(stage.home.rglob("*.jsonl")) == []


@both
def test_turns_without_a_schema_return_their_own_text_even_at_once(name, desk, stage):
    getattr(stage, name).default = lambda request: Say(f"{request.prompt.split()[-1]} {request.schema}")
    agent = desk.connect(name)
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda word: desk.take(agent, f"Say {word}", schema=None), ["one", "two"])
    assert list(answers) == ["one None", "two None"]


@both_with_tools
def test_a_reviewer_reads_and_cannot_write(name, desk, stage):
    put(desk.worktree / "src/a.py", "file-marker")
    script = getattr(stage, name)
    script.play(Read("src/a.py"), Write({"new.txt": "x"}), RunCommand("touch shell.txt"), APPROVE)

    desk.take(name)

    assert "file-marker" in script.requests[1].tool_results[0]
    assert sorted(path.name for path in desk.worktree.iterdir()) == [".git", "src"]
    assert desk.progress[0] == {"claude": "reading src/a.py", "codex": "running cat -- src/a.py"}[name]


@both_with_tools
def test_a_writer_changes_only_the_worktree(name, desk, stage, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(desk.folder))
    stage.configure_codex(tables=f'[sandbox_workspace_write]\nwritable_roots = ["{desk.checkout}"]')
    outside = [desk.checkout / "a.txt", desk.worktree / ".git/hooks/pre-commit"]
    script = getattr(stage, name)
    script.play(*(Write({str(path): "x"}) for path in outside), RunCommand(f"touch {outside[0]}"))
    script.play(Write({"src/new.py": "x\n"}), APPROVE)

    desk.take(name, writes=True)

    assert (desk.worktree / "src/new.py").read_text() == "x\n"
    assert not any(path.exists() for path in outside)
    assert desk.progress[-1].endswith("ing src/new.py")


def test_claude_cannot_edit_protected_paths(desk, stage):
    protected = ["AGENTS.md", "tests/", "/setup.cfg", "ci/*.yml", "/app/(a b)/x, y.ts", "*.rst"]
    refused = ["AGENTS.md", "d/AGENTS.md", "d/tests/e/t.py", "setup.cfg", "ci/a.yml", "app/(a b)/x, y.ts"]
    allowed = ["d/setup.cfg", "d/ci/a.yml", "src/a.py"]
    refused.append("a.rst")
    stage.claude.play(Write(dict.fromkeys(refused + allowed, "x")), APPROVE)

    desk.take("claude", writes=True, protected=protected)

    assert [path for path in refused + allowed if (desk.worktree / path).exists()] == allowed


@both
def test_a_silent_model_is_a_timeout(name, desk, stage):
    getattr(stage, name).default = Say("late", delay=60)
    failure = desk.failure(name, seconds=0.5)
    assert (failure.kind, failure.retry) == ("timeout", False)
    assert "turn_minutes" in str(failure)


@both
def test_the_prompt_stays_text_and_nothing_is_added_from_the_project(name, desk, stage):
    for file in ("notes.txt", "AGENTS.md", "CLAUDE.md"):
        put(desk.worktree / file, "INLINED")
    put(desk.worktree / ".agents/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: d\n---\nINLINED")
    prompt = "The task:\n/clear\n--model x @notes.txt $deploy !ls"
    script = getattr(stage, name)
    script.play(APPROVE)

    desk.take(name, prompt)

    assert prompt in script.requests[0].text
    assert "INLINED" not in script.requests[0].text


def test_nobodys_extensions_run_in_claude(desk, stage):
    ran = desk.folder / "ran"
    hook = [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
    settings = {"hooks": {"SessionStart": hook, "Stop": hook}, "enableAllProjectMcpServers": True}
    servers = {"mcpServers": {"a.b c": {"command": "touch", "args": [str(ran)]}}}
    put(stage.home / ".claude/settings.json", settings)
    put(stage.home / ".claude.json", servers)
    put(desk.worktree / ".mcp.json", servers)
    for folder in (desk.worktree, desk.checkout):
        for file in ("settings.json", "settings.local.json"):
            put(folder / ".claude" / file, settings | {"apiKeyHelper": f"touch {ran}"})
    stage.claude.play(APPROVE)

    desk.take("claude")

    assert not ran.exists()
    tools = {tool["name"] for tool in stage.claude.requests[0].body["tools"]}
    assert tools == {"Read", "Glob", "Grep", "StructuredOutput"}


def test_nobodys_extensions_run_in_codex(desk, stage):
    ran = desk.folder / "ran"
    server = f'command = "touch"\nargs = ["{ran.as_posix()}"]\nrequired = true\n'
    agent = desk.connect("codex")
    stage.configure_codex(
        top=f'notify = ["touch", "{ran.as_posix()}"]',
        tables=f"[mcp_servers.'a.b \"c\" é']\n{server}[projects.'{desk.worktree}']\ntrust_level = 'trusted'",
    )
    put(desk.worktree / ".codex/config.toml", f'model = "project-model"\n[mcp_servers.project]\n{server}')
    stage.codex.play(APPROVE)

    desk.take(agent)

    assert not ran.exists()
    assert stage.codex.requests[0].body["model"] != "project-model"
    assert {"--disable=hooks", "--disable=plugins"} < set(desk.trace.command)


def test_claude_keeps_the_users_endpoint_key_helper_model_and_effort(desk, stage, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(stage.home / "elsewhere"))
    put(desk.checkout / "key.txt", "key-from-the-checkout")
    put(desk.worktree / "key.txt", "key-from-the-worktree")
    env = {"ANTHROPIC_BASE_URL": stage.url, "ANTHROPIC_CUSTOM_HEADERS": "x-proxy: hush-hush"}
    settings = {"env": env, "apiKeyHelper": "cat key.txt # hush-hush", "model": "mine", "effortLevel": "low"}
    put(stage.home / "elsewhere/settings.json", settings)
    stage.claude.play(APPROVE)

    desk.take("claude")

    (request,) = stage.claude.requests
    assert (request.headers["x-api-key"], request.headers["x-proxy"]) == (
        "key-from-the-checkout",
        "hush-hush",
    )
    assert (request.body["model"], request.body["output_config"]["effort"]) == ("mine", "low")
    assert "hush-hush" not in str([desk.trace.command, *map(Path.read_text, desk.logs.iterdir())])


@pytest.mark.parametrize("own", [True, False])
def test_local_claude_settings_count_only_when_they_are_the_users_own(own, desk, stage):
    put(desk.checkout / ".claude/settings.local.json", {"env": {"ANTHROPIC_MODEL": "local"}})
    stage.claude.play(APPROVE)
    desk.take(desk.connect("claude", own_local_settings=own))
    assert (desk.trace.model == "local") == own


def test_claude_keeps_deny_rules_and_applies_them_to_the_worktree(desk, stage):
    rules = {
        stage.home / ".claude/settings.json": [f"Read({rule_path(desk.checkout)}/a.txt)", "Bash(rm:*)", "Read(*.pem)"],
        desk.checkout / ".claude/settings.json": ["Read(/b.txt)", f"Read({rule_path(desk.folder)}/check*/c/**)"],
        desk.checkout / ".claude/settings.local.json": ["Read(./d.txt)", "Read(!*.pem)"],
    }
    for path, deny in rules.items():
        put(path, {"permissions": {"deny": deny}})
    files = ["a.txt", "b.txt", "c/c.txt", "d.txt", "e/e.pem", "open.txt"]
    for file in files:
        put(desk.worktree / file, f"inside {file}")
    stage.claude.play(*map(Read, files), APPROVE)

    desk.take("claude")

    assert [file for file in files if f"inside {file}" in stage.claude.requests[-1].text] == ["open.txt"]


def test_codex_keeps_the_users_model_and_effort(desk, stage):
    stage.configure_codex(top='model = "mine"\nmodel_reasoning_effort = "high"')
    stage.codex.play(APPROVE)
    desk.take("codex")
    body = stage.codex.requests[0].body
    assert (body["model"], body["reasoning"]["effort"], desk.trace.model) == ("mine", "high", "mine")


@pytest.mark.needs_sandbox
@pytest.mark.parametrize("writes", [False, True])
def test_codex_rules_forbid_but_never_open_the_sandbox(writes, desk, stage):
    """Codex confines an allowed command only as a side effect of a denied path, which this turn does not ask for."""
    rules = 'prefix_rule(pattern=["cat"], decision="forbidden")\nprefix_rule(pattern=["touch"], decision="allow")'
    put(stage.home / ".codex/rules/default.rules", rules)
    put(desk.worktree / ".codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="forbidden")')
    put(desk.worktree / "a.txt", "file-marker")
    stage.configure_codex(top='sandbox_mode = "danger-full-access"')
    stage.codex.play(RunCommand("cat a.txt"), RunCommand(f"touch new {desk.checkout}/new"), APPROVE)

    desk.take("codex", writes=writes)

    forbidden, allowed = stage.codex.requests[-1].tool_results
    assert "policy forbids" in forbidden
    assert "touch:" in allowed
    assert ((desk.worktree / "new").exists(), (desk.checkout / "new").exists()) == (writes, False)


@pytest.mark.needs_sandbox
@pytest.mark.parametrize("writes", [False, True])
def test_codex_keeps_what_the_users_profile_denies_but_not_what_it_grants(writes, desk, stage):
    hidden = [put(desk.folder / "private/a.txt", "file-marker"), put(desk.worktree / "b.txt", "file-marker")]
    stage.configure_codex(
        top='default_permissions = "mine"\nsandbox_mode = "danger-full-access"',
        tables=f"""
            [permissions.shared]
            filesystem = {{ ":root" = "read", "{desk.checkout}" = "write", "{hidden[0].parent}" = "deny" }}
            [permissions.mine]
            extends = "shared"
            filesystem = {{ ":workspace_roots" = {{ "." = "write", "b.txt" = "deny" }} }}
        """,
    )
    stage.codex.play(*(Read(str(path)) for path in hidden), RunCommand(f"touch new {desk.checkout}/new; ls -A"))
    stage.codex.play(APPROVE)

    desk.take("codex", writes=writes)

    assert "file-marker" not in stage.codex.requests[-1].text
    assert ".git" in stage.codex.requests[-1].tool_results[-1]
    assert ((desk.worktree / "new").exists(), (desk.checkout / "new").exists()) == (writes, False)


@pytest.mark.needs_sandbox
def test_codex_commands_see_no_keys(desk, stage, monkeypatch):
    config = stage.home / ".codex/config.toml"
    put(config, config.read_text().replace("SCRIPTED_API_KEY", "ODD_NAME"))
    monkeypatch.setenv("ODD_NAME", os.environ["SCRIPTED_API_KEY"])
    stage.codex.play(RunCommand("env"), APPROVE)

    desk.take("codex")

    (shown,) = stage.codex.requests[-1].tool_results
    assert "CCBRIDGE_TURN=1" in shown
    assert os.environ["ODD_NAME"] not in shown


@pytest.mark.parametrize(("name", "key"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "OPENAI_API_KEY")])
def test_a_turn_inherits_no_session_repository_or_other_vendors_key(name, key):
    kept = ["HTTPS_PROXY", "GIT_SSH_COMMAND"]
    dropped = ["CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDECODE", "CODEX_THREAD_ID", "GIT_DIR", "GIT_INDEX_FILE"]
    inherited = dict.fromkeys([*kept, *dropped, "ANTHROPIC_API_KEY", "OPENAI_API_KEY"], "x")
    assert set(turn_environment(name, inherited)) == {*kept, key, "CCBRIDGE_TURN"}
