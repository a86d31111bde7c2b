"""The workflows, from the command line."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from planned import Crew, planned
from scripted import Stage

from bench.measuring import Row, medians, seconds
from bench.projects import BRIEF, Project, agreeable, rounds_of, verdict

_BARE_CODEX = ("codex", "exec", "--json", "--ephemeral", "-s", "read-only", "-")
_COLD_SECONDS = 3
_PLAN = "## Decision\nA queue.\n## Rejected alternatives\nCron is slow.\n"


def rows(stage: Stage, sizes: list[int]) -> Iterator[Row]:
    stage.codex.default = verdict()
    small = Project(stage.folder / "small", 100)
    yield from _spend(stage, small)
    yield from _second_review(stage, small)
    yield from _large_review(stage, small)
    yield from _builds(stage, small)
    yield from _steps(stage, small)
    yield from _many_runs(small)
    for files in sizes:
        project = Project(stage.folder / f"files{files}", files)
        yield from _reviews(project, files)
        yield from _relay(stage, project, files)
        shutil.rmtree(project.root)


def _spend(stage: Stage, project: Project) -> Iterator[Row]:
    def measure(work: str, *arguments: str) -> Row:
        stage.claude.requests.clear()
        stage.codex.requests.clear()
        results: list[dict] = []
        took = seconds(lambda: results.append(project.ccb(*arguments)))
        prompts = sorted(Path(results[0]["dir"]).rglob("request.md"), key=lambda path: path.stat().st_mtime)
        sizes = ", ".join(f"{path.stat().st_size / 1000:.1f}" for path in prompts)
        requests = len(stage.claude.requests) + len(stage.codex.requests)
        sent = sum(len(json.dumps(each.body)) for each in [*stage.claude.requests, *stage.codex.requests]) / 1000
        return Row(work, took, "s", note=f"model requests: {requests}, {sent:.0f} kB in all; prompts of {sizes} kB")

    project.edit(10)
    project.ccb("review", "--reviewer", "codex")
    yield measure("`review`, 10 files", "review", "--fresh")
    project.run("codex", "exec", "review", "--uncommitted")
    ours, native = (len(json.dumps(each.body)) / 1000 for each in stage.codex.requests[-2:])
    yield Row(
        "A review's first request, with its diff", ours, "kB", native, "against `codex review`'s, without; target 1"
    )
    yield measure("`ask`", "ask", "Is this sound?")
    project.restore()
    for work, writer, reviewer in (("relay", stage.claude, stage.codex), ("codify", stage.codex, stage.claude)):
        author, reviews = rounds_of("new.py", "x = 1", 2)
        writer.play(*author)
        reviewer.play(BRIEF, *reviews)
        yield measure(f"`{work}`, 2 rounds", work, "Add x", "--check", "true")
    author, reviews = rounds_of("draft.md", _PLAN, 2)
    stage.claude.play(*author)
    stage.codex.play(*reviews)
    yield measure("`plan`, 2 rounds", "plan", "Jobs")
    stage.claude.default = stage.codex.default = agreeable
    yield measure("`debate`, 2 rounds and the division", "debate", "How?")
    stage.codex.default = verdict()


def _second_review(stage: Stage, project: Project) -> Iterator[Row]:
    sizes = []
    for files, lines in ((10, 200), (1, 5)):
        project.edit(files, lines)
        project.ccb("review")
        sizes.append(len(stage.codex.requests[-1].prompt) / 1000)
    project.restore()
    yield Row("Second prompt, 5-line fix to 2,000 lines", sizes[1], "kB", sizes[0], "against the first; target 0.25")


def _large_review(stage: Stage, project: Project) -> Iterator[Row]:
    text = b"".join(path.read_bytes() for path in project.paths).decode(errors="ignore").replace("\0", "") * 20
    for number in range(309):
        (project.root / f"new{number}.py").write_text(text[number * 20_000 :][:20_000], encoding="utf-8")
    stage.codex.requests.clear()
    stage.codex.default = verdict(delay=2)
    took = seconds(lambda: project.ccb("review", "--fresh"))
    parts, stage.codex.default = len(stage.codex.requests), verdict()
    note = f"against {parts} parts in turn; target 0.33; {project.peak:.0f} MiB"
    project.restore()
    yield Row("Review of 6 MB in 309 files, 2 s model", took, "s", parts * 2, note)


def _builds(stage: Stage, project: Project) -> Iterator[Row]:
    build = f"sh -c 'test -d node_modules || {{ sleep {_COLD_SECONDS}; mkdir node_modules; }}'"
    for work, rounds in (("a first relay of 3 rounds", 3), ("the next relay", 1)):
        author, reviews = rounds_of("new.py", "x = 1", rounds)
        stage.claude.play(*author)
        stage.codex.play(BRIEF, *(replace(review, delay=_COLD_SECONDS + 1) for review in reviews))
        result = project.ccb("relay", "Add x", "--check", build)
        waited = _seconds_when(result, lambda steps: bool(steps) and all("/check-" in step for step in steps))
        yield Row(f"Waiting for builds in {work}", waited, "s", _COLD_SECONDS, "against a cold build; reviews of 4 s")


def _steps(stage: Stage, project: Project) -> Iterator[Row]:
    Crew(stage, *(planned(f"part{number}") for number in range(6)), delay=4)
    together, in_turn = (
        project.ccb("relay", "Six parts", "--steps", "--jobs", jobs, "--check", "true")["seconds"] for jobs in "61"
    )
    stage.codex.default = verdict()
    yield Row("Six steps with `--jobs 6`, 4 s turns", together, "s", in_turn, "against `--jobs 1`; target 0.33")


def _seconds_when(result: dict, holds: Callable[[set[str]], bool], since: str = "") -> float:
    """For how long the set of running steps was of this kind."""
    events = map(json.loads, Path(result["dir"], "events.jsonl").read_bytes().splitlines())
    marks = [each for each in events if each["kind"] in ("started", "finished") and each["step"].startswith(since)]
    running: set[str] = set()
    total = 0.0
    for mark, following in pairwise(marks):
        running ^= {mark["step"]}
        total += following["time"] - mark["time"] if holds(running) else 0
    return total


def _many_runs(project: Project) -> Iterator[Row]:
    run = Path(project.ccb("ask", "Why?")["dir"])
    for number in range(1000):
        copy = run.with_name(f"20000101-{number:012}-{number:06x}")
        copy.mkdir()
        for name in ("state.json", "spec.json"):
            shutil.copy(run / name, copy)
    python = [sys.executable, "-c", "import json"]
    runs, show, floor = medians(lambda: project.ccb("runs"), lambda: project.ccb("show"), lambda: project.run(*python))
    yield Row("`runs`, 1,000 runs", runs, "s", floor, "against bare Python")
    yield Row("`show`, 1,000 runs", show, "s", floor, "against bare Python")


def _reviews(project: Project, files: int) -> Iterator[Row]:
    project.edit(1)
    yield Row(
        f"First review ever, {files:,} files", seconds(lambda: project.ccb("review")), "s", note="copies the tree"
    )
    for changed in [10] if files < 5000 else [1, 100, 2000]:
        project.restore()
        project.edit(changed)
        ours, floor = medians(
            lambda: project.ccb("review", "--fresh"),
            lambda: project.run(*_BARE_CODEX, stdin="Review"),
            times=7 if changed == 10 else 3,
        )
        target = "target 2.5; " if changed == 10 else ""
        yield Row(f"Review of {changed:,} in {files:,} files", ours, "s", floor, f"{target}{project.peak:.0f} MiB")
    project.restore()


def _relay(stage: Stage, project: Project, files: int) -> Iterator[Row]:
    rounds = 4
    author, reviews = rounds_of("new.py", "x = 1", rounds)
    stage.claude.play(*author)
    stage.codex.play(BRIEF, *reviews)
    result = project.ccb("relay", "Add x", "--check", "true", "--rounds", str(rounds))
    own = _seconds_when(result, lambda steps: not steps, since="round-") / rounds
    note = f"between its turns and checks; whole run {result['seconds']:.1f} s; {project.peak:.0f} MiB"
    yield Row(f"ccb's own time per relay round, {files:,} files", own, "s", note=note)
