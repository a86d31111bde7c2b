"""Each workflow as a command and as a tool call, with what the scripted models say in it."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from lines import brief, divides, draft, finding, offer, proves, review, says, writes
from planned import Crew, planned
from scripted import Cue, ModelRequest, Script, Stage

from bench.projects import Project

_PROOF = {"proof_test.sh": "test -f fixed.txt || { echo it is wrong; exit 1; }\n"}


class Job(NamedTuple):
    work: str
    command: list[str]
    arguments: dict[str, Any]  # of the tool that has the command's name
    outcome: str
    cue: Callable[[bool], object]  # sets the project and the models up; it is told whether the run has a host


def rounds_of(name: str, text: str, rounds: int) -> tuple[list[Cue], list[Cue]]:
    """The author's and the reviewer's lines for a loop that is accepted in its last round."""
    author: list[Cue] = []
    reviewer: list[Cue] = []
    for number in range(1, rounds + 1):
        closed = [f"F{number - 1}"] if number > 1 else []
        faults = [finding(chr(96 + number) * 8, file=None)] if number < rounds else []
        author += writes({name: f"{text}\n# {number}\n"}, fixed=closed)
        reviewer.append(review("revise" if faults else "approve", faults, closed))
    return author, reviewer


def jobs(stage: Stage, project: Project, rounds: int) -> list[Job]:
    def start(codex: Cue | None = None, claude: Cue | None = None, files: int = 0) -> None:
        """Each review gets a new change, or it would be answered from the last one."""
        stage.codex.default, stage.claude.default = codex, claude
        project.restore()
        project.edit(files) if files else None

    def loop(writer: Script, reviewer: Script | None, name: str, text: str, *first: Cue) -> None:
        start()
        author, reviews = rounds_of(name, text, rounds)
        writer.play(*author)
        reviewer.play(*first, *reviews) if reviewer else None

    def prove(is_hosted: bool) -> None:
        project.restore()
        project.run("git", "switch", "-qc", f"work{next(project.numbers)}")  # with no findings from before
        start(files=10)
        fault = finding(file=None)
        stage.codex.play(
            review("revise", [fault]), *proves(_PROOF, offer("F1", *_PROOF, "it is wrong", None, "sh proof_test.sh"))
        )

    def fix(is_hosted: bool) -> None:
        prove(False)
        project.ccb("review", "--prove", outcome="revise")
        stage.claude.play(*writes({"fixed.txt": "yes\n"}, fixed=["F1"]))
        stage.codex.play(review(met=()))

    def steps(is_hosted: bool) -> None:
        start()
        Crew(stage, planned("first"), planned("second"), planned("third", after=[1, 2]))

    claude, codex, task, many = stage.claude, stage.codex, {"task": "Add x"}, f", {rounds} rounds" * (rounds > 1)
    return [
        Job("`review`", ["review"], {}, "accepted", lambda _: start(review(), files=10)),
        Job("`ask`", ["ask", "Is it sound?"], {"question": "Is it sound?"}, "answered", lambda _: start(review())),
        Job(f"`plan`{many}", ["plan", "Jobs"], {"topic": "Jobs", "author": "claude"}, "accepted",
            lambda _: loop(claude, codex, "draft.md", draft())),
        Job(f"`relay`{many}", ["relay", "Add x"], task, "accepted",
            lambda _: loop(claude, codex, "new.py", "x = 1", brief())),
        Job(f"`codify`{many}", ["codify", "Add x"], task, "accepted",  # a host reviews the work itself
            lambda is_hosted: loop(codex, None if is_hosted else claude, "new.py", "x = 1", brief())),
        Job("`relay --steps`, 3 steps", ["relay", "Add x", "--steps"], task | {"steps": True}, "accepted", steps),
        Job("`debate`", ["debate", "How?"], {"topic": "How?"}, "agreed", lambda _: start(_agreeable, _agreeable)),
        Job("`review --prove`", ["review", "--prove"], {"prove": True}, "revise", prove),
        Job("`fix`", ["fix"], {}, "accepted", fix),
    ]  # fmt: skip


def _agreeable(request: ModelRequest) -> Cue:
    return divides("Do it", confirmed=True) if "confirmed" in json.dumps(request.schema) else says("A", "converged")
