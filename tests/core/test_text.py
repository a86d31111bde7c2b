"""The parsers that ccb has of its own: replies, task files, citations and secrets."""

import json

import pytest
from lines import finding, review_fields

from ccbridge.core.citations import cite
from ccbridge.core.replies import Finding, InvalidReply, Review, parse_reply, schema_of
from ccbridge.core.secrets import mask
from ccbridge.core.task_text import read_task_text

REPLY = json.dumps(review_fields())


def test_a_reply_is_the_same_bare_and_fenced():
    assert parse_reply(f"```json\n{REPLY}\n```\n", Review) == parse_reply(REPLY, Review)


@pytest.mark.parametrize("text", ["", "LGTM", f"For example: {REPLY}", REPLY.replace("true", '"yes"'), "{}"])
def test_anything_else_is_invalid(text):
    with pytest.raises(InvalidReply):
        parse_reply(text, Review)


def test_schemas_are_strict():
    shape = schema_of(Review)["$defs"]["Finding"]
    assert shape["required"] == list(finding()) and shape["additionalProperties"] is False


@pytest.mark.parametrize(
    "heading",
    [
        "## Acceptance criteria",
        "Acceptance Criteria\n---",
        "**Acceptance criteria**",
        "Done when:",
        "## 验收标准",
    ],
)
@pytest.mark.parametrize("bullet", ["- ", "* [ ] ", "1. ", "• ", "☐ ", "+ [x] "])
def test_criteria_are_found_in_any_style(heading, bullet):
    text = f"# Task\n\n- context\n\n{heading}\n{bullet}one `a`\n{bullet}two\n\n## Out of scope\n{bullet}three\n"
    task = read_task_text(text)
    assert (task.criteria, task.out_of_scope) == (["one `a`", "two"], ["three"])


@pytest.mark.parametrize(
    ("cited", "expected"),
    [
        ({"file": "gone.py", "line": 1, "quote": "x"}, (False, 1)),
        ({"line": 516}, (False, 516)),
        ({"line": 4, "quote": "invented"}, (False, 4)),
        ({"line": 4, "quote": "+  value_7 =  7;\n+value_8"}, (True, 7)),
        ({"file": None}, (None, None)),
    ],
)
def test_citations_are_looked_up(cited, expected):
    text = "".join(f"value_{number} = {number};\n" for number in range(1, 21))
    result = cite(Finding.model_validate(finding(**cited)), {"calc.py": text}.get)
    assert (result.verified, result.line) == expected


@pytest.mark.parametrize(
    "template",
    [
        "x = 'sk-{}'",
        "-----BEGIN PRIVATE KEY-----\n+{}\n+-----END PRIVATE KEY-----",
    ],
)
def test_key_shaped_strings_are_masked_and_lines_stay(template):
    secret = "Ab1" * 10
    masked = mask(template.format(secret))
    assert secret not in masked and masked.count("\n") == template.count("\n")


def test_ordinary_code_is_not_masked():
    code = "token = parse_the_next_token_from_utf8(stream)\nkey = self.configuration.primary_key\ntask-management-2"
    assert mask(code) == code
