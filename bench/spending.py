"""What runs out: model requests, their bytes, and the part of those that no cache can have seen."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any

from lines import review
from scripted import ModelRequest, Stage
from terminals import onboard, request_bytes

from bench.jobs import jobs
from bench.measuring import Row
from bench.projects import Project, Source

_IN_CACHE_ORDER = ("model", "tools", "text", "system", "instructions", "messages", "input")
_NOT_READ = ("id", "cache_control", "internal_chat_message_metadata_passthrough")


def rows(stage: Stage, sources: list[Source]) -> Iterator[Row]:
    project = Project(stage.folder / "small", 100)
    yield from _reviews(stage, Project(stage.folder / "reviewed", 100))
    for job in jobs(stage, project, rounds=2):
        job.cue(False)
        yield _spent(stage, project, job.work, *job.command, outcome=job.outcome)
    yield from _hosts(stage, Project(stage.folder / "hosted", 10))


def _spent(stage: Stage, project: Project, work: str, *command: str, outcome: str = "accepted") -> Row:
    stage.claude.requests.clear()
    stage.codex.requests.clear()
    project.ccb(*command, outcome=outcome)
    requests = [*stage.claude.requests, *stage.codex.requests]
    note = f"requests: {len(requests)}; {_unseen(requests) / 1000:.0f} kB begin no earlier request"
    return Row(work, sum(map(_size, requests)), "kB", note=note)


def _size(request: ModelRequest) -> float:
    return len(json.dumps(request.body)) / 1000


def _unseen(requests: Sequence[ModelRequest]) -> int:
    def as_read(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: as_read(each) for key, each in value.items() if key not in _NOT_READ}
        return list(map(as_read, value)) if isinstance(value, list) else value

    texts = [json.dumps([as_read(each.body.get(key)) for key in _IN_CACHE_ORDER]) for each in requests]
    # In sorted order, a text shares its longest start with a neighbour.
    shared = (sum(takewhile(bool, map(str.__eq__, *pair))) for pair in pairwise(sorted(texts)))
    return sum(map(len, texts)) - sum(shared)


def _reviews(stage: Stage, project: Project) -> Iterator[Row]:
    stage.codex.default = review()
    project.edit(10)
    project.ccb("review")
    project.run("codex", "exec", "review", "--uncommitted")
    ours, native = map(_size, stage.codex.requests)
    yield Row("A 10-file review, with its diff", ours, "kB", native, "against `codex review`, without; target 1")
    sizes = []
    for files, lines in ((10, 200), (1, 5)):
        project.edit(files, lines)
        project.ccb("review")
        sizes.append(len(stage.codex.requests[-1].prompt) / 1000)
    yield Row("Second prompt, 5-line fix to 2,000 lines", sizes[1], "kB", sizes[0], "against the first; target 0.25")
    project.edit(100, 200)
    yield _spent(stage, project, "`review` of 20,000 lines, in parts", "review", "--fresh")


def _hosts(stage: Stage, project: Project) -> Iterator[Row]:
    def sizes() -> Iterator[float]:
        return (request_bytes(stage, project.root, side) / 1000 for side in ("claude", "codex"))

    onboard(stage, project.root)
    bare = list(sizes())
    for slots, amount in ((["default"], "one slot"), (["review", "design"], "three slots")):
        for slot in slots:
            project.run("ccb", "init", "--slot", slot)
        claude, codex = (size - without for size, without in zip(sizes(), bare, strict=True))
        yield Row(f"Added to each of Claude's own requests, {amount}", claude, "kB", note="target 4 kB")
        yield Row(f"Added to each of Codex's own requests, {amount}", codex, "kB")
