"""A turn that must see everything gives no answer once it has lost its request, or was refused every read."""

# ruff: noqa: F811

import os
from pathlib import Path

import pytest
from lines import overflowing, overflows
from steps import NativeCall, RunCommand, StreamError
from test_agents import APPROVE, both, both_with_tools, desk, put  # noqa: F401
from test_agents_preflight import wrap

from ccbridge.agents.claude.events import Reads
from ccbridge.agents.codex.log import read_log
from ccbridge.agents.codex.settings import denies_whole
from ccbridge.agents.contract import Access, Turn
from ccbridge.demo.script import HttpError, Read


@both
def test_a_turn_that_fills_its_window_is_an_overflow(name, desk, stage):
    script = getattr(stage, name)
    script.play(*overflows(name))
    failure = desk.failure(name, must_see_all=True)
    assert (failure.kind, failure.retry) == ("overflow", False)
    assert len(script.requests) == len(overflows(name))


def test_claude_compacting_all_the_same_is_an_overflow(desk, stage):
    wrap(stage, "claude", "unset DISABLE_COMPACT")
    stage.claude.play(Read("a.txt"))
    stage.claude.default = overflowing
    assert desk.failure("claude", schema=None, must_see_all=True).kind == "overflow"
    assert "compact_boundary" in (desk.logs / "events.jsonl").read_text()


@both
def test_any_other_turn_may_compact(name, desk, stage):
    script = getattr(stage, name)
    script.play(Read("a.txt"))
    script.default = overflowing
    assert "approve" in desk.take(name, schema=None)
    assert "I was reviewing something" in script.requests[-1].text


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("claude", HttpError(400, "prompt is too long: 2000000 tokens > 1000000")),
        ("codex", StreamError("context_length_exceeded")),
    ],
)
def test_a_request_that_the_provider_finds_too_long_is_an_overflow(name, step, desk, stage):
    getattr(stage, name).default = step
    assert desk.failure(name, must_see_all=True).kind == "overflow"


def test_a_codex_whose_log_is_not_understood_is_judged_by_its_thread(desk, stage):
    wrap(stage, "codex", "unset RUST_LOG")
    agent = desk.connect("codex")
    stage.codex.play(APPROVE, APPROVE, *overflows("codex"))

    assert desk.failure(agent, must_see_all=True).retry
    assert "approve" in desk.take(agent, must_see_all=True)
    assert desk.failure(agent, must_see_all=True).kind == "overflow"
    assert list(stage.home.rglob("*.jsonl")) == []


@both_with_tools
def test_a_turn_that_was_refused_every_read_has_not_answered(name, desk, stage):
    put(desk.worktree / "a.txt", "x")
    put(stage.home / ".claude/settings.json", {"permissions": {"deny": ["Read(**)"]}})
    put(stage.home / ".codex/rules/default.rules", 'prefix_rule(pattern=["cat"], decision="forbidden")')
    quietly = NativeCall("exec", 'try { await tools.exec_command({cmd: "cat a.txt"}) } catch {}')
    getattr(stage, name).play(
        Read("a.txt"), quietly if name == "codex" else NativeCall("Grep", {"pattern": "x"}), APPROVE
    )

    failure = desk.failure(name, must_see_all=True)

    assert (failure.kind, failure.retry) == ("refused", False)
    assert "a.txt" in str(failure)
    assert "rules" in str(failure)


@pytest.mark.needs_sandbox
def test_codex_in_a_folder_that_its_settings_deny_has_not_answered(desk, stage):
    put(desk.worktree / "a.txt", "x")
    profile = f'[permissions.mine]\nfilesystem = {{ ":root" = "read", "{desk.folder}" = "deny" }}'
    stage.configure_codex(top='default_permissions = "mine"', tables=profile)
    stage.codex.play(Read("a.txt"), APPROVE)
    assert "deny the folder" in str(desk.failure("codex", must_see_all=True))


@both_with_tools
def test_reads_that_ccb_itself_prevents_do_not_void_an_answer(name, desk, stage):
    hidden = [put(desk.worktree / "a.txt", "x"), put(desk.checkout / "b.txt", "x")]
    getattr(stage, name).play(*(Read(str(path)) for path in hidden), APPROVE)
    assert "approve" in desk.take(name, must_see_all=True, access=Access(unreadable=hidden))


@pytest.mark.needs_sandbox
def test_codexs_log_is_neither_kept_nor_passed_on_to_commands(desk, stage):
    stage.codex.play(RunCommand("env"), APPROVE)
    desk.take("codex", must_see_all=True)
    assert "RUST_LOG" not in stage.codex.requests[-1].text
    assert "CCBRIDGE_TURN" not in (desk.logs / "stderr.log").read_text()


@pytest.fixture
def turn(tmp_path):
    put(tmp_path / "a.py", "")
    return Turn(tmp_path, None, tmp_path, tmp_path, 1, access=Access(unreadable=[put(tmp_path / "hidden", "")]))


def tally(attempts):
    return attempts.allowed, len(attempts.refusals)


ALLOWED, REFUSED, NEITHER = (1, 0), (0, 1), (0, 0)
SAMPLED = "2027-01-04T12:00:00Z TRACE codex_core::session::turn: post sampling token usage token_limit_reached={} "
SAMPLED += "model_needs_follow_up=true needs_follow_up={}\n"


def logged(output, success="true"):
    return (
        f'2027-01-04T12:00:00Z  INFO codex_otel.log_only: event.name="codex.tool_result" tool_name=exec_command '
        f'success={success} arguments={{"cmd": "x"}} output={output} mcp_server= event.timestamp=2027 slug=m\n'
    )


def exited(code, printed):
    return logged(f"Chunk ID: 1\nProcess exited with code {code}\nOutput:\n{printed}\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (exited(0, "bwrap: is a word in this file"), ALLOWED),
        (exited(1, ""), ALLOWED),
        (exited(1, "cat: b.py: No such file or directory"), ALLOWED),
        (exited(1, "1 failed\na.py: Permission denied"), ALLOWED),
        (exited(1, "bwrap: setting up uid map: Permission denied"), REFUSED),
        (exited(1, "error building bubblewrap command: mountinfo path is not absolute"), REFUSED),
        (exited(71, "sandbox-exec: sandbox_apply: Operation not permitted"), REFUSED),
        (exited(1, "cat: a.py: Permission denied"), REFUSED),
        (exited(1, "tail: cannot open 'a.py' for reading: Permission denied"), REFUSED),
        (exited(1, "cat: hidden: Permission denied"), NEITHER),
        (exited(1, "cat: /etc/hosts: Permission denied"), NEITHER),
        (exited(1, "touch: cannot touch 'a.py': Read-only file system"), NEITHER),
        (logged(r'failed: CreateProcess { message: "Rejected(\"approval request failed\")" }', "false"), REFUSED),
        (logged("failed to parse function arguments: missing field `cmd`", "false"), NEITHER),
    ],
)
def test_what_counts_as_a_refusal_of_codexs(text, expected, turn):
    assert tally(read_log(text, turn).attempts) == expected


@pytest.mark.parametrize(
    ("text", "compacted"),
    [
        (SAMPLED.format("true", "true"), True),
        (SAMPLED.format("true", "false"), False),
        (SAMPLED.format("false", "true"), False),
        ("2027-01-04T12:00:00Z TRACE run_turn:run_auto_compact{}: codex_core::session::world_state: building\n", True),
        (exited(0, SAMPLED.format("true", "true") + "run_auto_compact"), False),
    ],
)
def test_what_counts_as_a_compaction_of_codexs(text, compacted, turn):
    assert read_log(text, turn).compacted == compacted


@pytest.mark.parametrize(
    ("denied", "expected"),
    [
        ({"/work": "deny"}, True),
        ({"/": {"work/**": "deny"}}, True),
        ({":workspace_roots": {".": "deny"}}, True),
        ({":workspace_roots": {"**/*.env": "deny"}, "/work/copy/a": "deny", ":tmpdir": "deny"}, False),
    ],
)
def test_which_of_codexs_denied_paths_hide_its_whole_folder(denied, expected):
    denied = {name if name[0] == ":" else os.path.abspath(name): access for name, access in denied.items()}
    assert denies_whole(denied, Path("/work/copy").absolute()) == expected


@pytest.mark.parametrize(
    ("tool", "path", "result", "is_denied", "expected"),
    [
        ("Read", "a.py", "1\tx", False, ALLOWED),
        ("Read", "b.py", "File does not exist.", False, ALLOWED),
        ("Read", "a.py", "denied", True, REFUSED),
        ("Read", "a.py", "<tool_use_error>Error: No such tool available: Read.</tool_use_error>", False, REFUSED),
        ("Grep", None, "denied", True, REFUSED),
        ("Grep", None, "No files found", False, NEITHER),
        ("Read", ".env", "denied", True, NEITHER),
        ("Read", "hidden", "denied", True, NEITHER),
        ("Read", "../a.py", "outside", True, NEITHER),
        ("Bash", None, "<tool_use_error>Error: No such tool available: Bash.</tool_use_error>", False, NEITHER),
    ],
)
def test_what_counts_as_a_refusal_of_claudes(tool, path, result, is_denied, expected, turn):
    reads = Reads(turn)
    reads.add({"type": "tool_use", "id": "1", "name": tool, "input": {"file_path": path}})
    reads.add({"type": "tool_result", "tool_use_id": "1", "content": result})
    assert tally(reads.attempts([{"tool_use_id": "1"}] * is_denied)) == expected
