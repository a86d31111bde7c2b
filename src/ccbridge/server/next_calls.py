"""What the command line would suggest, as tool calls. A command that no tool can carry out is left as it is."""

import json
import re
from contextlib import suppress

from ccbridge.server import run_arguments as shapes
from ccbridge.server.tools import Arguments, Json
from ccbridge.system.spelling import split_command

# For each command: its tool, that tool's arguments, the one that the command takes by position, and any that are fixed.
_TOOLS: dict[str, tuple[str, type[Arguments], str, Json]] = {
    "ask": ("ask", shapes.AskArguments, "question", {}),
    "review": ("review", shapes.ReviewArguments, "paths", {}),
    "rebut": ("rebut", shapes.RebutArguments, "finding", {}),
    "dismiss": ("dismiss", shapes.DismissArguments, "finding", {}),
    "relay": ("relay", shapes.RelayArguments, "task", {}),
    "fix": ("fix", shapes.FixArguments, "run", {}),
    "resume": ("answer_run", shapes.AnswerArguments, "run", {}),
    "apply": ("apply_run", shapes.ApplyArguments, "run", {}),
    "show": ("show_run", shapes.ShowArguments, "run", {}),
    "diff": ("show_run", shapes.ShowArguments, "run", {"part": "diff"}),
    "runs": ("show_run", shapes.ShowArguments, "run", {"part": "list"}),
}
_RENAMED = {("ask", "continue"): "follow_up", ("relay", "plan"): "plan_run", ("review", "plan"): "plan_file"}
_QUOTED = re.compile(r"`(ccb [^`\n]+)`")


def as_call(command: str, more: dict[str, Json] | None = None) -> str | None:
    """`more` has further arguments, by tool."""
    with suppress(ValueError, KeyError, StopIteration):
        program, name, *rest = split_command(command, comments=True)
        tool, shape, positional, fixed = _TOOLS[name if program == "ccb" else ""]
        fields, words, given = shape.model_json_schema()["properties"], iter(rest), dict(fixed)
        for word in words:
            flag = word.removeprefix("--").replace("-", "_") if word.startswith("--") else None
            field = positional if flag is None else _RENAMED.get((name, flag), "goal" if flag == "context" else flag)
            kind = fields[field].get("anyOf", [fields[field]])[0].get("type")
            value = word if flag is None else True if kind == "boolean" else next(words)
            given[field] = (
                [*given.get(field, []), value] if kind == "array" else int(value) if kind == "integer" else value
            )
        given |= (more or {}).get(tool, {})
        return f"{tool}({', '.join(f'{key}={json.dumps(value, ensure_ascii=False)}' for key, value in given.items())})"
    return None


def with_calls(text: str) -> str:
    return _QUOTED.sub(lambda found: as_call(found[1]) or found[0], text)
