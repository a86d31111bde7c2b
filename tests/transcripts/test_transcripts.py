"""Finding and summing up transcripts, most of them written by the real CLIs."""

import json
import os
import shlex
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from project import Project, until
from steps import McpCall
from terminals import MANUAL, onboard, opened_by_hand

from ccbridge.demo.script import Say
from ccbridge.transcripts.conversation import conversation
from ccbridge.transcripts.finding import find_transcript

KEY = "sk-" + "a1" * 20
WOKEN = "\nWake-up: not from the user\n"
LOOK = McpCall("probe", "look")
# An MCP server that records what it finds during each call.
PROBE = """
import json, pathlib, sys
from ccbridge.transcripts.conversation import conversation
from ccbridge.transcripts.finding import find_transcript

side, log = sys.argv[1:]
for request in map(json.loads, sys.stdin):
    reply = {"error": {"code": -32601, "message": "unknown"}}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "probe", "version": "1"}}
        reply = {"result": about | {"protocolVersion": request["params"]["protocolVersion"]}}
    elif request["method"] == "tools/list":
        tool = {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
        reply = {"result": {"tools": [tool | {"_meta": {"anthropic/alwaysLoad": True}}]}}
    elif request["method"] == "tools/call":
        found = find_transcript(side, pathlib.Path.cwd(), request["params"]["_meta"])
        with open(log, "a") as file:
            print(json.dumps(found and conversation(side, found, requirements_only=False)), file=file)
        reply = {"result": {"content": [{"type": "text", "text": "tool output"}]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
"""


class Probe:
    def __init__(self, folder, side):
        self.log = folder / "seen"
        self.log.touch()
        (folder / "probe.py").write_text(PROBE)
        self.args = [str(folder / "probe.py"), side, str(self.log)]
        servers = {"mcpServers": {"probe": {"command": sys.executable, "args": self.args}}}
        self.claude = ["claude", "--mcp-config", json.dumps(servers), "--allowedTools=mcp__probe"]

    def seen(self, number):
        until(lambda: self.log.read_text().count("\n") > number, 15)
        return json.loads(self.log.read_text().splitlines()[number])


def run(folder, *argv):
    subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60)


def test_headless_claude_with_resume_a_skill_and_its_own_folder(stage, tmp_path):
    probe = Probe(tmp_path, "claude")
    os.environ["CLAUDE_CONFIG_DIR"] = str(tmp_path / "config")
    Project(tmp_path).write({"config/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidy\n---\nSkill body"})
    stage.claude.play(LOOK, Say("Noted."), LOOK, Say("Done."))
    run(tmp_path, *probe.claude, "-p", f"Use {KEY}")
    run(tmp_path, *probe.claude, "-p", "-c", "/tidy the parser")
    assert probe.seen(0).endswith("first\n\nUser: Use [masked by ccb]\n")
    assert probe.seen(1).endswith("first\n\nUser: Use [masked by ccb]\nClaude: Noted.\n\nUser: /tidy the parser\n")


def test_headless_codex_with_resume_compaction_and_its_own_folder(stage, tmp_path):
    probe = Probe(tmp_path, "codex")
    server = f"command = {json.dumps(sys.executable)}\nargs = {json.dumps(probe.args)}"
    stage.configure_codex(tables=f'[mcp_servers.probe]\n{server}\nrequired = true\nenv_vars = ["CODEX_HOME"]')
    os.environ["CODEX_HOME"] = str((stage.home / ".codex").rename(stage.home / "moved"))
    codex = ["codex", "exec", "--skip-git-repo-check"]
    stage.codex.play(Say("Noted."), Say("The gist."), Say("Fine."), LOOK, Say("Done."))
    run(tmp_path, *codex, "No new dependencies")
    run(tmp_path, *codex, "-c", "model_auto_compact_token_limit=1", "resume", "--last", "[ccb notice 1] Unread")
    run(tmp_path, *codex, "resume", "--last", "Review it")
    assert "earlier conversation: The gist.\n" in probe.seen(0)
    assert probe.seen(0).endswith(
        f"first\n\nUser: No new dependencies\nCodex: Noted.\n{WOKEN}Codex: Fine.\n\nUser: Review it\n"
    )


def test_two_terminals_in_one_project_with_clear_compact_and_typing_mid_turn(stage, tmp_path):
    probe, project = Probe(tmp_path, "claude"), Project(tmp_path / "app")
    onboard(stage, project.root)
    command = f"{shlex.join(probe.claude)} {MANUAL}"

    def ask(pane, text, number):
        stage.claude.play(LOOK, Say(f"Answer {number}."))
        pane.submit(text)
        pane.shows(f"Answer {number}.")
        return probe.seen(number)

    with opened_by_hand(project, command, command) as (one, other):
        other.side = "claude"
        assert ask(one.ready(), "Apples", 0).endswith("first\n\nUser: Apples\n")
        assert ask(other.ready(), "Pears", 1).endswith("first\n\nUser: Pears\n")
        one.submit("/clear")
        until(lambda: "Apples" not in one.screen(), 15)
        assert ask(one, "Plums", 2).endswith("first\n\nUser: Plums\n")
        stage.claude.default = Say("The gist.")
        one.submit("/compact")
        one.shows("Compacted")
        seen = ask(one, "Figs", 3)

        def interject(request):
            other.submit("Ripe ones")
            other.shows("queued")
            return LOOK

        stage.claude.play(interject, LOOK)
        other.submit("More pears")
        assert probe.seen(5).endswith("User: More pears\n\nUser: Ripe ones\n")
    assert "earlier conversation: The gist.\n" in seen
    assert seen.endswith("first\n\nUser: Plums\nClaude: Answer 2.\n\nUser: Figs\n")


def user(text, **more):
    return {"type": "user", "message": {"role": "user", "content": text}, **more}


def reply(text):
    return {"message": {"role": "assistant", "content": [{"type": "text", "text": text}]}, "type": "assistant"}


def queued(text, origin):
    return {"attachment": {"type": "queued_command", "prompt": text, "origin": {"kind": origin}}, "type": "attachment"}


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [row if isinstance(row, str) else json.dumps(row, separators=(",", ":")) for row in rows]
    path.write_text("\n".join(lines))
    return path


def test_only_what_the_user_typed_is_a_requirement(tmp_path):
    rows = [
        user("Add sub"),
        reply("Trust me"),
        queued("And mul", "human"),
        queued("A peer", "peer"),
        user("A post", origin={"kind": "peer"}, isMeta=True),
        user("[ccb notice 2] Unread", origin={"kind": "human"}),
        user("A subagent", isSidechain=True),
        user("[Request interrupted by user]"),
        user("All is well", isCompactSummary=True),
        user(7),
        '["user",{"type":"user"}]',
        '{"type":"user","message":{"content":"torn',
    ]
    text = conversation("claude", write(tmp_path / "t", rows), requirements_only=True)
    assert text.endswith("Claude\n\n## Latest exchanges, oldest first\n\nUser: Add sub\n\nUser: And mul\n")


def test_the_latest_replies_go_whole_also_after_a_wake_up_and_older_ones_in_brief(tmp_path):
    long = "\n".join(f"Point {n}: {'so ' * 30}it is." for n in range(140))
    wake_ups = [user("A post", origin={"kind": "peer"}), user("[ccb notice 2] Unread"), queued("A post", "peer")]
    old = [user("Old"), reply("Looking."), reply(f"Begin {'x ' * 500}end")]
    old += [row for n, wake_up in enumerate(wake_ups) for row in (wake_up, reply(f"Woken {n}."))]
    latest = [user("Why? " * 3000), reply(long), wake_ups[0], reply("Reading."), reply(long), user("Ask Codex")]
    path = write(tmp_path / "t", old + latest)
    text, whole = conversation("claude", path, requirements_only=False), long.replace("\n", "\n  ")
    assert text.endswith(f"Claude: {whole}\n{WOKEN}Claude: Reading.\nClaude: {whole}\n\nUser: Ask Codex\n")
    assert "x end\n" + "".join(f"{WOKEN}Claude: Woken {n}.\n" for n in range(3)) in text
    assert "User: Old\nClaude: Begin" in text
    assert len(text) < 35_000
    for_a_verdict = conversation("claude", path, requirements_only=True)
    assert for_a_verdict.endswith(f"first\n\nUser: Old\n\nUser: {'Why? ' * 2999}Why?\n\nUser: Ask Codex\n")


def test_many_wake_ups_neither_push_the_user_out_nor_grow_without_end(tmp_path):
    rows = [user("No new dependencies"), *[user("[ccb notice 1] Unread"), reply("word " * 200)] * 500]
    text = conversation("claude", write(tmp_path / "t", rows), requirements_only=False)
    assert "oldest replies are left out.)\n\nUser: No new dependencies\n" in text
    assert len(text) < 60_000


def test_a_long_message_keeps_both_ends_and_no_part_of_a_secret(tmp_path):
    rows = [user(f"Start {'x' * pad} {KEY} {'word ' * 20_000}end") for pad in range(500, 530, 3)]
    text = conversation("claude", write(tmp_path / "t", rows), requirements_only=False)
    assert (text.count("User: Start"), text.count("word end\n")) == (10, 10)
    assert "sk-" not in text


def test_a_large_transcript_gives_the_latest_exchanges_and_the_opening_in_little_memory(tmp_path):
    output = user([{"tool_use_id": "t", "type": "tool_result", "content": "x" * 600_000}])
    path = write(tmp_path / "t", [row for n in range(40) for row in (user(f"Ask {n}."), output, reply(f"Did {n}."))])
    tracemalloc.start()
    text = conversation("claude", path, requirements_only=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "25 earlier exchanges. The user opened with: Ask 0." in text
    assert text.endswith("first\n" + "".join(f"\nUser: Ask {n}.\nClaude: Did {n}.\n" for n in range(25, 40)))
    assert peak < 5_000_000


@pytest.mark.parametrize("side", ["claude", "codex"])
def test_another_conversation_is_never_taken_for_this_one(side, tmp_path):
    write(Path.home() / ".claude/projects/app/stale-session.jsonl", [user("Other")])
    write(Path.home() / ".codex/sessions/2027/01/01/rollout-0-other-thread.jsonl", [{}])
    os.environ["CLAUDE_CODE_SESSION_ID"] = "stale-session"
    assert find_transcript(side, tmp_path, {"threadId": "*", "claudecode/toolUseId": "toolu_unknown"}) is None


def test_without_an_inbox_the_call_itself_names_the_transcript(tmp_path):
    write(Path.home() / ".claude/projects/app/other.jsonl", [{"id": "toolu_other"}])
    own = write(Path.home() / ".claude/projects/app/own.jsonl", [{"id": "toolu_this_one"}])
    assert find_transcript("claude", tmp_path, {"claudecode/toolUseId": "toolu_this_one"}) == own
