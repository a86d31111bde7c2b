"""The workflows through MCP, each against the same run from the command line."""

from collections.abc import Callable, Iterator
from typing import Any

from scripted import Stage

from bench.driver import CCB, Client
from bench.measuring import Row, medians
from bench.projects import BRIEF, Project, agreeable, rounds_of, verdict

_PLAN = "## Decision\nA queue.\n## Rejected alternatives\nCron is slow.\n"


def rows(stage: Stage, sizes: list[int]) -> Iterator[Row]:
    project = Project(stage.folder / "tools", 100)
    (project.root / "ccb.toml").write_text('checks = ["true"]\n', encoding="utf-8")
    project.run("git", "add", "ccb.toml")
    project.run("git", "commit", "-qm", "checks")

    def compare(tool: str, outcome: str, cue: Callable[[bool], object], argv: list[str], **arguments: Any) -> Row:
        """`cue` sets the models up, and is told whether the run has a host."""
        requests: list[int] = []

        def through_mcp() -> None:
            cue(True)
            earlier = len(stage.claude.requests) + len(stage.codex.requests)
            result = client.call(tool, **arguments)
            while "reply_schema" in result:
                reply = verdict() if "verdict" in result["reply_schema"]["properties"] else BRIEF
                result = client.call("answer_run", run=result["run"], reply=reply.fields)
            assert result["outcome"] == outcome, result
            requests.append(len(stage.claude.requests) + len(stage.codex.requests) - earlier)

        def from_command_line() -> None:
            cue(False)
            project.ccb(tool, *argv)

        ours, floor = medians(through_mcp, from_command_line, times=3)
        return Row(f"`{tool}` through MCP", ours, "s", floor, f"against the command; model requests: {requests[-1]}")

    def plan(is_hosted: bool) -> None:
        author, reviews = rounds_of("draft.md", _PLAN, 1)
        stage.claude.play(*author)
        stage.codex.play(*reviews)

    def relay(is_hosted: bool) -> None:
        author, reviews = rounds_of("new.py", "x = 1", 1)
        stage.claude.play(*author)
        stage.codex.play(BRIEF, *reviews)

    def codify(is_hosted: bool) -> None:
        author, reviews = rounds_of("new.py", "x = 1", 1)
        stage.codex.play(*author)
        stage.claude.play(*[] if is_hosted else [BRIEF, *reviews])  # a host reviews the work itself

    with Client([*CCB, "mcp", "--as", "claude"], project.root) as client:
        stage.codex.default = verdict()
        # Each review gets a new change, or it would be answered from the last one.
        yield compare("review", "accepted", lambda _: project.edit(10), ["--reviewer", "codex"])
        project.restore()
        yield compare("ask", "answered", lambda _: None, ["Is this sound?"], question="Is this sound?")
        yield compare("plan", "accepted", plan, ["Jobs"], topic="Jobs", author="claude")
        yield compare("relay", "accepted", relay, ["Add x"], task="Add x")
        yield compare("codify", "accepted", codify, ["Add x"], task="Add x")
        stage.claude.default = stage.codex.default = agreeable
        yield compare("debate", "agreed", lambda _: None, ["How?"], topic="How?")
