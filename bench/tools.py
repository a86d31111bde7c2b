"""Each workflow through MCP, against the same run from the command line."""

import statistics
from collections.abc import Iterator
from functools import partial

from lines import brief, review
from scripted import Stage

from bench.driver import CCB, Client
from bench.jobs import Job, jobs
from bench.measuring import Row, seconds
from bench.projects import Project, Source, projects

_LARGE = 10_000


def rows(stage: Stage, sources: list[Source]) -> Iterator[Row]:
    for project in projects(stage.folder, sources):
        with Client([*CCB, "mcp", "--as", "claude"], project.root) as client:
            for job in jobs(stage, project, rounds=1):
                yield _compare(project, client, job, times=1 if len(project.paths) > _LARGE else 3)


def _compare(project: Project, client: Client, job: Job, times: int) -> Row:
    def timed(is_hosted: bool) -> float:
        job.cue(is_hosted)
        return seconds(
            partial(_call, client, job) if is_hosted else partial(project.ccb, *job.command, outcome=job.outcome)
        )

    timed(False)  # fills the copies
    ours, floor = map(statistics.median, zip(*((timed(True), timed(False)) for _ in range(times)), strict=True))
    return Row(f"{job.work} through MCP, {project.size}", ours, "s", floor, "against the command")


def _call(client: Client, job: Job) -> None:
    result = client.call(job.command[0], **job.arguments)
    while "reply_schema" in result:
        reply = review() if "verdict" in result["reply_schema"]["properties"] else brief()
        result = client.call("answer_run", run=result["run"], reply=reply.fields)
    assert result["outcome"] == job.outcome, result
