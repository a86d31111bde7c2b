"""Each way in which a real CLI fails, and what ccb makes of it."""

# ruff: noqa: F811

import os
import signal
import socket
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import psutil
import pytest
from portable import WINDOWS
from steps import Commentary, Cut, EarlyStop, Empty, StreamError
from test_agents import APPROVE, both, desk, put  # noqa: F401

from ccbridge.agents.codex.events import reset_time
from ccbridge.demo.script import HttpError, Read, Reply, Say

FAILURES = [
    ("claude", HttpError(401), "auth", False, "claude auth login"),
    ("claude", HttpError(403), "auth", False, "claude auth login"),
    ("claude", HttpError(429), "transient", True, "Wait a minute"),
    ("claude", HttpError(400, "Your credit balance is too low"), "quota", False, "Add credit"),
    ("claude", HttpError(400, "an odd field"), "invalid", False, "an odd field"),
    ("claude", HttpError(500), "transient", True, "status"),
    ("claude", HttpError(502), "transient", True, "native_schema = false"),
    ("claude", HttpError(529), "transient", True, "status"),
    ("claude", Cut(), "transient", True, "network"),
    ("claude", HttpError(404, "model: x"), "invalid", False, "Correct `model`"),
    ("claude", EarlyStop("refusal"), "invalid", False, "Reword"),
    ("claude", EarlyStop("max_tokens"), "invalid", False, "smaller task"),
    ("claude", HttpError(400, "prompt is too long: 2000000 tokens > 1000000"), "invalid", False, "smaller"),
    ("claude", Reply({"verdict": "maybe"}), "invalid", True, "structured output"),
    ("claude", Say("Looks good to me."), "invalid", True, '"Looks good to me."'),
    ("claude", Empty(), "invalid", True, "empty answer"),
    ("claude", HttpError(400, "You have reached your specified API usage limits."), "quota", False, "spending limit"),
    ("claude", HttpError(400, "This organization has been disabled."), "auth", False, "another account"),
    ("codex", HttpError(429, {"error": {"type": "usage_not_included"}}), "auth", False, "Upgrade the plan"),
    ("codex", StreamError("cyber_policy", ""), "refused", False, "declines"),
    ("codex", StreamError("invalid_prompt", "Not for us."), "transient", True, "refusing"),
    ("codex", HttpError(401), "auth", False, "codex login"),
    ("codex", HttpError(429), "transient", True, "Wait a minute"),
    ("codex", HttpError(429, {"error": {"type": "usage_limit_reached"}}), "quota", False, "usage limit"),
    ("codex", HttpError(429, {"error": {"type": "insufficient_quota"}}), "quota", False, "Add credit"),
    ("codex", HttpError(400, "an odd field"), "invalid", False, "an odd field"),
    ("codex", HttpError(404, "no such model"), "invalid", False, "`model`"),
    ("codex", HttpError(500), "transient", True, "high demand"),
    ("codex", HttpError(502), "transient", True, "native_schema = false"),
    ("codex", Cut('{"verdict": "approve"}'), "transient", True, "stream disconnected"),
    ("codex", StreamError("context_length_exceeded"), "invalid", False, "smaller task"),
    ("codex", EarlyStop("max_output_tokens"), "invalid", False, "Incomplete response"),
    ("codex", Empty(), "invalid", True, "without an answer"),
]


@pytest.mark.parametrize(("name", "step", "kind", "retry", "words"), FAILURES)
def test_a_failure_is_classified_and_explained(name, step, kind, retry, words, desk, stage):
    getattr(stage, name).default = step
    failure = desk.failure(name)
    assert (failure.kind, failure.retry) == (kind, retry), str(failure)
    assert words in str(failure)


def test_codexs_commentary_is_not_its_answer(desk, stage):
    agent = desk.connect("codex")
    if tuple(map(int, agent.version.split(".")[:2])) < (0, 177):
        # Older builds leave `phase` out of their events, so it is put back as newer ones write it.
        launcher = stage.bin / "codex"
        mark = """ | sed 's/"agent_message"/&,"phase":"commentary"/'\n"""
        put(launcher, launcher.read_text().rstrip() + mark)
    stage.codex.play(Commentary("I will look."))
    assert "without an answer" in str(desk.failure(agent))


def test_claudes_subscription_limit_says_when_it_resets(desk, stage, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy")
    reset = int(time.time()) + 3600
    limit = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    stage.claude.default = HttpError(429, headers=headers)
    failure = desk.failure("claude")
    assert (failure.kind, failure.retry, failure.resets_at) == ("quota", False, reset)


@pytest.mark.parametrize("wait", [120, 3 * 86400])
def test_codexs_usage_limit_says_when_it_resets(wait, desk, stage):
    reset = int(time.time()) + wait
    stage.codex.default = HttpError(429, {"error": {"type": "usage_limit_reached", "resets_at": reset}})
    assert reset <= desk.failure("codex").resets_at <= reset + 60


@pytest.mark.parametrize("message", ["Try again later.", "try again at 13:99 PM"])
def test_an_unreadable_reset_time_is_unknown(message):
    assert reset_time(message, datetime.now()) is None


def test_claude_stops_retrying_rejected_credentials(desk, stage, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "10")
    stage.claude.default = HttpError(401)
    assert desk.failure("claude").kind == "auth"
    assert desk.progress == ["retrying after 401"] * 3


def test_claudes_turn_limit_is_a_failure_that_still_counts_its_spend(desk, stage, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_TURNS", "2")
    stage.claude.default = Read("a.txt")
    failure = desk.failure("claude")
    assert (failure.kind, failure.retry) == ("invalid", False)
    assert desk.trace.usage.cost_usd > 0


def test_claudes_spending_limit_is_a_quota(desk, stage):
    stage.wrap("claude", 'arguments[:0] = ["--max-budget-usd", "0.0001"]')
    stage.claude.default = Read("a.txt")
    assert desk.failure("claude").kind == "quota"


@both
def test_the_clis_own_retries_show_as_progress(name, desk, stage, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "1")
    config = stage.home / ".codex/config.toml"
    put(config, config.read_text().replace("stream_max_retries = 0", "stream_max_retries = 1"))
    getattr(stage, name).play(HttpError(502), APPROVE)
    assert "approve" in desk.take(name)
    assert desk.progress == ["retrying after 502"]


@both
def test_a_refused_connection_fails_and_does_not_hang(name, desk, stage, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        config = stage.home / ".codex/config.toml"
        put(config, config.read_text().replace(stage.url, url))
        failure = desk.failure(name)
    assert (failure.kind, failure.retry) == ("transient", True), str(failure)


@both
@pytest.mark.parametrize("number", [signal.SIGTERM] if WINDOWS else [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signalled_cli_is_never_a_success(name, number, desk, stage):
    script = getattr(stage, name)
    script.default = Reply({"verdict": "approve"}, delay=60)

    def interrupt(request):
        # Parents are listed first. The CLI's own children share its name at first, and may be gone at any moment.
        cli = next(each for each in psutil.Process().children(recursive=True) if Path(each.name()).stem == name)
        with suppress(psutil.NoSuchProcess):
            cli.send_signal(number)
            if psutil.wait_procs([cli], timeout=15)[1]:  # a CLI is now and then slow to act on a polite signal
                cli.kill()
        return script.default

    script.play(interrupt)
    failure = desk.failure(name)
    assert (failure.kind, failure.retry) == ("transient", True), str(failure)


@both
def test_an_answer_followed_by_a_bad_exit_is_a_failure(name, desk, stage):
    stage.wrap(name)
    agent = desk.connect(name)
    stage.wrap(name, after='code = code if arguments[0] == "mcp" else 3')
    getattr(stage, name).play(APPROVE)
    assert "exit code 3" in str(desk.failure(agent))


@both
def test_a_login_lost_during_a_run_is_an_auth_failure(name, desk, stage):
    stage.wrap(name)
    agent = desk.connect(name)
    stage.wrap(name, 'for key in ("ANTHROPIC_API_KEY", "SCRIPTED_API_KEY"): os.environ.pop(key, None)')
    failure = desk.failure(agent)
    assert (failure.kind, failure.retry) == ("auth", False)


def test_a_prompt_over_codexs_limit_is_not_retried(desk):
    failure = desk.failure("codex", prompt="x" * (2**20 + 1))
    assert (failure.kind, failure.retry) == ("invalid", False)


@both
def test_an_error_never_repeats_the_key(name, desk, stage):
    key = os.environ["SCRIPTED_API_KEY"]
    getattr(stage, name).default = HttpError(500 if name == "claude" else 401, f"bad key {key}")
    assert "bad key $" in str(desk.failure(name))
