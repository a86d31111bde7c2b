"""Turn a topic into the frozen spec of a plan."""

import os
from pathlib import Path

from ccbridge.config import load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.records import CALLER, other
from ccbridge.repo.git import Repo
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.store import DEBATE, DRAFT
from ccbridge.workflows.plan.records import PlanRequest, PlanSpec
from ccbridge.workflows.shared.inputs import text_or_file
from ccbridge.workflows.shared.preparing import common_fields, read_plan, with_mentions


def prepare(repo: Repo, request: PlanRequest) -> PlanSpec:
    topic, out = request.topic, request.out
    if topic is None and request.source is None:
        raise UsageError("Give a topic, or --from FILE to harden a plan that you have.")
    settings = load_settings(repo.root).overridden(plan_rounds=request.rounds)
    plan = read_plan(repo, request.source) if request.source else None
    task = text_or_file(topic, "topic")[0] if topic is not None else f"Harden the plan in {plan and plan.path}"
    writer = request.writer or settings.writer
    spec = PlanSpec(
        **common_fields(repo, settings, request, task, topic),
        author=CALLER if request.is_drafted_by_caller else writer,
        reviewers=[other(writer)],
        plan=plan,
        dismissed=dismissed(repo),
        out=str(out.absolute()) if out else None,
    )
    if out:
        _require_free(out)
    return with_mentions(repo, spec, f"{task}\n{plan.text if plan else ''}")


def _require_free(out: Path) -> None:
    taken = [out] if out.is_file() else [path for path in (out / DRAFT, out / DEBATE) if os.path.lexists(path)]
    if taken:
        raise UsageError(f"{taken[0]} exists, and ccb does not overwrite it. Give --out a new folder.")
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UsageError(f"{nearest} is not a folder that ccb can write to. Give --out another.")
