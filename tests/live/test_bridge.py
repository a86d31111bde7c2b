"""The mailbox through real `ccb mcp` processes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from lines import divides, review_fields, says
from project import Project, finish, until

from ccbridge.demo.script import HttpError, Reply
from ccbridge.live.mailbox import Mailbox


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample()


@pytest.fixture
def pair(app, connect):
    return connect((app, "claude"), (app, "codex"))


def test_messages_wait_in_order_for_a_side_that_restarts(app, connect):
    [claude] = connect((app, "claude"))
    receipts = [claude.send(f"m{n}") for n in range(3)]
    assert [(each["sent"], each["trigger_sent"], each["recipient_connected"]) for each in receipts[:1]] == [
        (True, False, False)
    ]
    connect((app, "codex"))[0].kill()
    [codex] = connect((app, "codex"))
    first = codex.call("check_messages", max_messages=2)
    assert (first["has_new"], first["returned_messages"], first["has_more"]) == (True, 2, True)
    assert set(first["messages"][0]) == {"id", "sender", "content", "turn", "timestamp", "attachments"}
    until(lambda: [each["read"] for each in claude.call("get_history")["messages"]] == [True, True, False])
    assert (codex.texts(), codex.texts(), claude.texts()) == (["m2"], [], [])


def test_a_cancelled_or_killed_wait_loses_nothing(app, pair, connect):
    claude, codex = pair
    codex.cancel(codex.begin("wait_for_messages"))
    codex.call("health_check")
    claude.send("after a cancel")
    crossed = codex.begin("check_messages")
    assert codex.result(crossed)["has_new"]
    codex.cancel(crossed)  # it crossed the answer on the wire, so the client drops that
    assert codex.texts() == ["after a cancel"]
    codex.begin("wait_for_messages")
    codex.call("health_check")
    codex.kill()
    assert not claude.send("after a kill")["recipient_connected"]
    assert connect((app, "codex"))[0].texts() == ["after a kill"]


def test_projects_and_slots_do_not_mix(app, tmp_path, connect):
    seats = [(app, "default"), (app, "other"), (Project(tmp_path / "app2").with_sample(), "default")]
    readers = connect(*((project, "codex", slot) for project, slot in seats))
    waits = [reader.begin("wait_for_messages") for reader in readers]
    for number, (project, slot) in enumerate(seats):
        assert project.ccb("send", "--to", "codex", "--slot", slot, f"for {number}").code == 0
    got = [[(m["sender"], m["content"]) for m in r.result(w)["messages"]] for r, w in zip(readers, waits, strict=True)]
    assert got == [[("user", f"for {number}")] for number in range(3)]


def test_two_readers_and_four_senders_duplicate_nothing(app, connect):
    *senders, one, another = connect(*[(app, "claude")] * 4, *[(app, "codex")] * 2)
    got = []

    def read(reader):
        while len(got) < 200:
            got.extend(reader.texts("wait_for_messages", timeout_ms=100, max_messages=3))

    with ThreadPoolExecutor(6) as pool:
        readers = [pool.submit(read, reader) for reader in (one, another)]
        sent = pool.map(lambda n: [senders[n].send(f"{n}-{m}")["sent"] for m in range(50)], range(4))
        assert all(map(all, sent)) and not any(reader.exception() for reader in readers)
    assert sorted(got) == sorted(f"{n}-{m}" for n in range(4) for m in range(50))


def test_a_reset_needs_a_true_confirm_archives_and_tells_the_waiter(app, pair):
    claude, codex = pair
    codex.send("old")
    waiting = codex.begin("wait_for_messages")
    assert all("error" in claude.call("reset_session", confirm=value) for value in ("false", "true", False, 1))
    assert claude.call("reset_session", confirm=True)["archived_messages"] == 1
    assert codex.result(waiting)["session_reset"] and claude.texts("get_history") == claude.texts() == []
    assert "(archived): old" in app.ccb("broker", "inspect", "--include-archived", "--show-messages").out


def test_a_new_mode_reaches_the_other_side_once_without_a_message(pair):
    claude, codex = pair
    claude.call("set_mode", mode="design", meta={"topic": "cache"})
    told = codex.call("wait_for_messages")
    assert told["mode_changed"] and "COUNTER-PROPOSAL" in told["mode_instructions"] and not told["has_new"]
    assert "mode_changed" not in codex.call("check_messages") | claude.call("check_messages")


def test_history_is_filtered_by_the_mode_that_a_message_was_sent_in(pair):
    claude, codex = pair
    for mode, text in [("freeform", "hello"), ("design", "first"), ("design", "x" * 300), ("brainstorm", "idea")]:
        claude.call("set_mode", mode=mode)
        codex.send(text)
    assert claude.texts("get_history", mode="design") == ["first", "x" * 300]
    assert [claude.call("get_history", mode="design", limit=n)["has_more"] for n in (1, 2)] == [True, False]
    assert claude.texts("get_history", mode="summary") == ["hello", "first", "x" * 200, "idea"]
    assert claude.texts("get_history", mode="full") == ["hello", "first", "x" * 300, "idea"]


def test_long_texts_become_attachments_and_batches_stay_small(app, pair):
    claude, codex = pair
    long = "語\r\n" * 40_000
    for text in ("語" * 10_000, "語" * 10_000, long):
        claude.send(text)
    assert codex.texts() == ["語" * 10_000]
    [attachment] = codex.call("check_messages")["messages"][1]["attachments"]
    pages, offset = [], 0
    while offset is not None:
        page = codex.call("read_attachment", path=attachment["path"], offset=offset)
        pages.append(page["content"])
        offset = page["next_offset"]
    assert "".join(pages) == long and max(len(page.encode()) for page in pages) < 45_000
    assert "error" in codex.call("read_attachment", path=str(app.root / "calc.py"))


def test_sampling_answers_with_context_until_its_bound(app, connect):
    app.write({"ccb.toml": "[live]\nautomatic_turns = 2\n"})
    claude, codex = connect((app, "claude"), (app, "codex", "default", {"sampling": {}}))
    for number in range(2):
        claude.send(f"question {number}")
        asked = codex.incoming.get(timeout=60)
        assert "question 0" in asked["params"]["messages"][0]["content"]["text"]
        answer = {"role": "assistant", "model": "m", "content": {"type": "text", "text": f"answer {number}"}}
        codex.write({"id": asked["id"], "result": answer})
        assert claude.texts("wait_for_messages") == [f"answer {number}"]
    health = codex.call("health_check")
    assert not health["auto_reply_enabled"] and "2 replies" in health["auto_reply_disabled_reason"]
    assert health["auto_reply_last_reply_at"] and health["auto_reply_last_error"] is None


def test_a_headless_turn_answers_for_an_absent_side_unless_held(project, stage, connect):
    with Mailbox(project.root) as box:
        box.set_option("auto_reply", True)
    stage.codex.play(HttpError(401), Reply(review_fields() | {"result": "Hello from nowhere"}))
    [claude] = connect((project, "claude"))
    claude.send("Anyone there?")
    until(lambda: "401" in str(claude.call("health_check")["auto_reply"]["codex"]["auto_reply_last_error"]))
    project.ccb("broker", "stop")
    assert "stored until" in claude.send("Hello?")["note"]
    project.ccb("broker", "start")
    assert claude.texts("wait_for_messages", timeout_ms=60_000) == ["Hello from nowhere"]
    assert "Anyone there?" in stage.codex.requests[1].text and "Hello?" in stage.codex.requests[1].text


def next_message(client):
    return until(lambda: client.texts("wait_for_messages", max_messages=1))[0]


def test_a_debate_runs_in_the_open_conversations(app, connect):
    claude, codex = connect((app, "claude", "review"), (app, "codex", "review"))
    child = app.start("debate", "Polling or webhooks?", "--slot", "review", "--json")
    assert "Polling or webhooks?" in next_message(claude)
    claude.speak(says("Poll often"))
    claude.send("By the way")
    assert "Poll often" not in next_message(codex), "the openings are blind"
    codex.speak(says("Webhooks"))
    next_message(claude)
    claude.send(
        "POSITION: Webhooks\nREASONING: x\nAGREEMENT: y\nOPEN_ISSUES: None remaining.\nDEBATE_STATUS: converged"
    )
    for client, asked, answer in [
        (claude, "Second attempt", says("Webhooks", "converged")),
        (codex, "`turn` argument", says("Webhooks", "converged", ["None remaining."])),
        (codex, "needs `open_issues` to be []", says("Webhooks", "converged")),
        (claude, "Divide the work", divides("Write the handler")),
        (codex, "Write the handler", divides(confirmed=True)),
    ]:
        assert asked in next_message(client)
        client.speak(answer)
    assert finish(child).outcome == ("agreed", 0)
    assert "By the way" in codex.texts()
    assert "codex: Write the handler" in next_message(claude) and codex.call("health_check")["mode"] == "task-division"
    assert app.ccb("debate", "status", "--slot", "review").out.startswith("agreed: Polling or webhooks?")
    assert "no such debate in the slot `default`" in app.ccb("debate", "status", "--slot", "default").err


def test_a_silent_side_is_nudged_and_both_hear_that_the_debate_is_blocked(app, pair):
    app.write({"ccb.toml": "[live]\nnudge_seconds = 0.3\n"})
    child = app.start("debate", "How?", "--rounds", "1", "--json")
    for client in pair:
        until(lambda client=client: "awaits your turn" in next_message(client))
        client.speak(says(client.send_tool))
    assert finish(child).outcome == ("blocked", 3)
    assert all("over: blocked" in client.texts()[-1] for client in pair)
