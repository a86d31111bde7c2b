"""Turn a topic into the frozen spec of a plan."""

from collections.abc import Sequence
from pathlib import Path

from ccbridge.config import load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.records import other
from ccbridge.repo.git import Repo
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.state import Spec
from ccbridge.workflows.shared.bundle import include_mentions
from ccbridge.workflows.shared.inputs import files_named, text_or_file
from ccbridge.workflows.shared.reading_spec import read_plan, reading_spec


def plan_spec(
    repo: Repo,
    topic: str | None,
    *,
    source: Path | None = None,
    writer: str | None = None,
    rounds: int | None = None,
    context: str = "",
    references: Sequence[Path] = (),
) -> Spec:
    if topic is None and source is None:
        raise UsageError("Give a topic, or --from FILE to harden a plan that you have.")
    settings = load_settings(repo.root).overridden(plan_rounds=rounds)
    plan = read_plan(repo, source) if source else None
    task = text_or_file(topic, "topic")[0] if topic is not None else f"Harden the plan in {plan and plan.path}"
    author = writer or settings.writer
    spec = reading_spec(repo, settings, "plan", task, other(author), context, references)
    spec.author, spec.plan, spec.dismissed = author, plan, dismissed(repo)
    spec.read_from += files_named(topic)
    include_mentions(repo, spec, f"{task}\n{plan.text if plan else ''}")
    return spec
