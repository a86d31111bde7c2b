"""Seeded properties of the ledger, the mailbox and ccb's own parsers."""

import re
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lines import finding
from markdown_it import MarkdownIt

from ccbridge.checks.shell import parse_command
from ccbridge.core.citations import cite
from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Cited, Ledger
from ccbridge.core.mentions import find_mentions
from ccbridge.core.replies import SEVERITIES, Answer, Finding, InvalidReply, Review, Ruling, parse_reply
from ccbridge.core.secrets import KEY_HINT, MASK, mask
from ccbridge.core.task_text import read_task_text
from ccbridge.core.text import escape_markdown, fence, printable
from ccbridge.live.mailbox import INLINE_CHARACTERS, Mailbox

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def made_of(pieces):
    return st.lists(st.sampled_from(pieces) | st.characters(codec="utf-8"), max_size=20).map("".join)


MARKS = [*"\n\r\t `*_#->[]()<&|\\\"'{}:", "```", "__", "1.", "\x1b[1m", "\u202e"]
TEXT = made_of([*MARKS, "a", "a.py", "src/", "Done when:\n", "\n- ", "\nDEBATE STATUS:"])
PREFIXES = "sk- sk_live_ rk_test_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxb- AIza npm_ pypi-"
KEYS = [
    *(prefix + "Ab1" * 20 for prefix in PREFIXES.split()),
    *(prefix + "A" * size for prefix, size in [("AKIA", 16), ("ASIA", 16), ("hf_", 30)]),
    "SG.{0}.{0}".format("a" * 20),
    "eyJ{0}.eyJ{0}.{0}".format("a" * 10),
    "https://hooks.slack.com/services/T01/B01/" + "Ab1" * 8,
]
IDS = st.sampled_from(["F1", "f2", "F3", "F9"])
STEPS = st.one_of(
    st.builds(finding, st.sampled_from(["a", "bb"]), st.sampled_from(SEVERITIES)).map(Cited.model_validate),
    st.builds(Answer, finding_id=IDS, action=st.sampled_from(["fixed", "rebutted"]), reason=st.just("why")),
    st.builds(Ruling, finding_id=IDS, status=st.sampled_from(["closed", "open"]), reason=st.just("why")),
)


@seeded
@given(st.lists(STEPS, max_size=12))
def test_only_a_ruling_closes_a_finding(steps):
    ledger = Ledger()
    for number, step in enumerate(steps):
        expected, round = {entry.id for entry in ledger.open}, number // 3 + 1
        if isinstance(step, Cited):
            entry = ledger.add(step, "codex", round)
            assert SEVERITIES.index(entry.severity) <= SEVERITIES.index(step.severity)
            expected.add(entry.id)
        elif isinstance(step, Answer):
            ledger.record_answers([step], "claude", round)
        else:
            ledger.record_rulings([step], "codex", round)
            if entry := ledger.find(step.finding_id):
                (expected.add if step.status == "open" else expected.discard)(entry.id)
        assert {entry.id for entry in ledger.open} == expected
    assert [entry.id for entry in ledger.entries] == [f"F{n + 1}" for n in range(len(ledger.entries))]


MESSAGES = TEXT.filter(str.strip) | st.just("é\r\n" * INLINE_CHARACTERS)
ACTIONS = st.sampled_from(["send", "send", "send", "read", "reset"])


@settings(seeded, max_examples=20)
@given(steps=st.lists(st.tuples(ACTIONS, st.sampled_from(["claude", "codex"]), MESSAGES), min_size=4, max_size=10))
def test_the_mailbox_is_a_lasting_queue_for_each_side(steps, tmp_path_factory):
    root, queues = tmp_path_factory.mktemp("box"), {"claude": [], "codex": []}
    for action, side, text in steps:
        with Mailbox(root) as box:
            if action == "send":
                box.send("user", side, text)
                queues[side].append(text)
            elif action == "read":
                box.mark(side, [message["id"] for message in box.unread(side, 1)])
                del queues[side][:1]
            else:
                box.reset()
                queues = {side: [] for side in queues}
            assert {side: [box.whole_text(each) for each in box.unread(side, -1)] for side in queues} == queues


@seeded
@given(made_of([*KEYS, *"\n\n -=.(İ", "PRIVATE KEY-----", "-----END"]))
def test_masking_keeps_lines_and_changes_only_what_the_hint_finds(text):
    masked, hint = mask(text), re.compile(KEY_HINT)
    assert masked.count("\n") == text.count("\n")
    for before, after in zip(text.split("\n"), masked.split("\n"), strict=True):
        assert before == after or hint.search(before) or "PRIVATE KEY" in text


@pytest.mark.parametrize("key", KEYS)
def test_every_kind_of_key_is_masked_wherever_it_stands(key):
    assert mask(f"İ\udc80\n{key}\n二 {key}").count(MASK) == 2


def test_a_private_key_that_a_diff_removes_is_masked():
    assert "Ab1" not in mask(f"------BEGIN PRIVATE KEY-----\n-{'Ab1' * 20}\n------END PRIVATE KEY-----\n")


@seeded
@given(TEXT)
@example("__init__.py")
@example("1.")
def test_text_stays_text(text):
    shown = printable(text)
    assert printable(shown) == shown and not set(shown) & set("\x1b\r\0\u202e")
    [block] = MarkdownIt().parse(fence(shown))
    assert block.content == shown.rstrip("\n") + "\n"
    if words := " ".join(shown.split()):
        opening, inline, _ = MarkdownIt().parse(escape_markdown(text))
        assert (opening.tag, [(each.type, each.content) for each in inline.children]) == ("p", [("text", words)])


@seeded
@given(TEXT, TEXT, st.integers(-1, 5))
def test_parsers_answer_or_refuse_whatever_they_are_given(text, quote, line):
    with pytest.raises(InvalidReply):
        parse_reply(text, Review)
    with suppress(UsageError):
        assert all(isinstance(word, str) for word in parse_command(text))
    assert all(read_task_text(text).criteria)
    assert set(find_mentions(text, ["src/a.py"])[0]) <= {"src/a.py"}
    cited = cite(Finding.model_validate(finding(line=line, quote=quote)), lambda _: f"{text}\n{quote}")
    assert cited.verified == bool(quote.strip())
