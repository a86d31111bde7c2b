"""What Claude's own settings deny it stays out of every run in which Claude takes part, whichever seat it has."""

import os
from pathlib import Path

from ccbridge.agents import unquotable
from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import Patterns
from ccbridge.core.records import RecordT
from ccbridge.core.secret_values import DISTINCTIVE_VALUE, assignments, mask_record, mask_values
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import DENIED, Skipped
from ccbridge.runs.state import Spec
from ccbridge.runs.store import SpecT


def honour_denials(repo: Repo, spec: SpecT, beside: Spec | None = None) -> SpecT:
    """For a spec whose roles are settled. Those of the run `beside` it read its result, so they take part too."""
    rules = unquotable([*spec.readers, *(beside.readers if beside else ())], repo.root)
    spec = spec.changed(denied=list(rules.unreadable))
    if not (rules.unreadable or rules.unreadable_outside):
        return spec
    inside, outside = Patterns(spec.denied), Patterns(rules.unreadable_outside)

    def is_denied(path: str) -> bool:
        files = [repo.root / path, Path(os.path.realpath(repo.root / path))]
        return any((repo.relative(file) or "") in inside or file.as_posix().lstrip("/") in outside for file in files)

    for path in filter(is_denied, [*spec.read_from, *([spec.subject.path] if spec.subject else [])]):
        raise UsageError(
            f"Your Claude Code settings deny reading {path}, and Claude takes part in this run. "
            "Put the text in another file, or change that rule."
        )
    documents = [*spec.instructions, *spec.other_instructions, *spec.references, *spec.mentioned]
    dropped = [each for each in documents if is_denied(each.path)]
    expected = [each for each in dropped if each not in spec.mentioned]  # the user counts on these
    spec = spec.changed(
        instructions=[each for each in spec.instructions if each not in dropped],
        other_instructions=[each for each in spec.other_instructions if each not in dropped],
        references=[each for each in spec.references if each not in dropped],
        mentioned=[each for each in spec.mentioned if each not in dropped],
        unsent=[*spec.unsent, *(Skipped(path=each.path, reason=DENIED) for each in dropped)],
        warnings=[*spec.warnings, *(f"{each.path} was not sent ({DENIED})." for each in expected)],
    )
    if not (spec.earlier_runs or spec.carried or spec.dismissed):
        return spec
    files = repo.read_all(spec.base.tree, denied_files(repo, spec)).values()
    return _without_quotes(spec, [*(each.text for each in dropped), *(each.decode(errors="replace") for each in files)])


def denied_files(repo: Repo, spec: Spec) -> list[str]:
    denied = Patterns(spec.denied)
    return [path for path in repo.files(spec.base.tree) if path in denied] if spec.denied else []


def _without_quotes(spec: SpecT, texts: list[str]) -> SpecT:
    """Codex may have quoted a denied file in an earlier run that it had to itself."""
    lines = {line.strip() for text in texts for line in text.splitlines()}
    values = {value for text in texts for _, value in assignments(text) if not value.isalpha()}
    quotes = [each for each in lines | values if len(each) >= DISTINCTIVE_VALUE]

    prose = {"text", "suggestions", "questions", "title", "content", "recommendation", "quote", "reason", "output"}

    def edit(record: RecordT) -> RecordT:
        return mask_record(record, lambda text: mask_values(text, quotes), prose.__contains__)

    return spec.with_earlier_words(edit)
