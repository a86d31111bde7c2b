"""The workflows, from the command line."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from lines import brief, review
from planned import Crew, planned
from scripted import Stage

from bench.jobs import rounds_of
from bench.measuring import Row, medians, seconds
from bench.projects import Project, Source, projects

_BARE_CODEX = ("codex", "exec", "--json", "--ephemeral", "-s", "read-only", "-")
_COLD_SECONDS = 3


def rows(stage: Stage, sources: list[Source]) -> Iterator[Row]:
    stage.codex.default = review()
    for project in projects(stage.folder, sources):
        yield from _reviews(project)
        yield from _relay(stage, project)
    small = Project(stage.folder / "small", 100)
    yield from _large_review(stage, small)
    yield from _builds(stage, small)
    yield from _steps(stage, small)
    yield from _many_runs(small)


def _large_review(stage: Stage, project: Project) -> Iterator[Row]:
    text = b"".join(path.read_bytes() for path in project.paths).decode(errors="ignore").replace("\0", "") * 20
    for number in range(309):
        (project.root / f"new{number}.py").write_text(text[number * 20_000 :][:20_000], encoding="utf-8")
    stage.codex.requests.clear()
    stage.codex.default = replace(review(), delay=2)
    took = seconds(lambda: project.ccb("review", "--fresh"))
    parts, stage.codex.default = len(stage.codex.requests), review()
    note = f"against {parts} parts in turn; target 0.33; {project.peak:.0f} MiB"
    project.restore()
    yield Row("Review of 6 MB in 309 files, 2 s model", took, "s", parts * 2, note)


def _builds(stage: Stage, project: Project) -> Iterator[Row]:
    build = f"sh -c 'test -d node_modules || {{ sleep {_COLD_SECONDS}; mkdir node_modules; }}'"
    for work, rounds in (("a first relay of 3 rounds", 3), ("the next relay", 1)):
        author, reviews = rounds_of("new.py", "x = 1", rounds)
        stage.claude.play(*author)
        stage.codex.play(brief(), *(replace(each, delay=_COLD_SECONDS + 1) for each in reviews))
        result = project.ccb("relay", "Add x", "--check", build)
        waited = _seconds_when(result, lambda steps: bool(steps) and all("/check-" in step for step in steps))
        yield Row(f"Waiting for builds in {work}", waited, "s", _COLD_SECONDS, "against a cold build; reviews of 4 s")


def _steps(stage: Stage, project: Project) -> Iterator[Row]:
    Crew(stage, *(planned(f"part{number}") for number in range(6)), delay=4)
    together, in_turn = (
        project.ccb("relay", "Six parts", "--steps", "--jobs", jobs, "--check", "true")["seconds"] for jobs in "61"
    )
    stage.codex.default = review()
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


def _reviews(project: Project) -> Iterator[Row]:
    project.edit(1)
    yield Row(f"First review ever, {project.size}", seconds(lambda: project.ccb("review")), "s", note="copies the tree")
    for changed in [10] if len(project.paths) < 5000 else [1, 2000]:
        project.restore()
        project.edit(changed)
        ours, floor = medians(
            lambda: project.ccb("review", "--fresh"),
            lambda: project.run(*_BARE_CODEX, stdin="Review"),
            times={1: 7, 10: 15}.get(changed, 3),
        )
        target = "target 2.5; " if changed == 10 else ""
        yield Row(f"Review of {changed:,} in {project.size}", ours, "s", floor, f"{target}{project.peak:.0f} MiB")
    project.restore()


def _relay(stage: Stage, project: Project) -> Iterator[Row]:
    rounds = 4
    author, reviews = rounds_of("new.py", "x = 1", rounds)
    stage.claude.play(*author)
    stage.codex.play(brief(), *reviews)
    result = project.ccb("relay", "Add x", "--check", "true", "--rounds", str(rounds))
    own = _seconds_when(result, lambda steps: not steps, since="round-") / rounds
    note = f"between its turns and checks; whole run {result['seconds']:.1f} s; {project.peak:.0f} MiB"
    yield Row(f"ccb's own time per relay round, {project.size}", own, "s", note=note)
