"""Turn what the user typed into the frozen spec of a question."""

from collections.abc import Sequence
from pathlib import Path

from ccbridge.config import load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Exchange, Spec
from ccbridge.runs.store import finished_runs
from ccbridge.workflows.shared.bundle import include_mentions
from ccbridge.workflows.shared.reading_spec import reading_spec


def ask_spec(
    repo: Repo,
    question: str,
    *,
    to: str | None = None,
    context: str = "",
    references: Sequence[Path] = (),
    follow_up: bool = False,
) -> Spec:
    if not question.strip():
        raise UsageError("The question is empty. Write it out.")
    spec = reading_spec(repo, load_settings(repo.root), "ask", question, to, context, references)
    if follow_up:
        last = next(finished_runs(repo, "ask", [Outcome.ANSWERED]), None)
        if last is None:
            raise UsageError("No question has been answered here yet. Ask without --continue.")
        earlier, state = last[0].spec(), last[1]
        spec.earlier = [*earlier.earlier, Exchange(question=earlier.task, answers=state.answers)]
        spec.earlier_runs = [*earlier.earlier_runs, state.run]
        spec.reviewers = spec.reviewers if to else earlier.reviewers
        spec.context = "\n\n".join(dict.fromkeys(filter(None, [earlier.context, spec.context])))
        spec.read_from += earlier.read_from
        spec.references = list({each.path: each for each in [*earlier.references, *spec.references]}.values())
    include_mentions(repo, spec, question)
    return spec
