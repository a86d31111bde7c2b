"""What Claude's own settings deny it stays out of every run in which Claude takes part, whichever seat it has."""

import os
from collections.abc import Callable
from pathlib import Path

from ccbridge.agents import unquotable
from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import Patterns
from ccbridge.core.secret_values import DISTINCTIVE_VALUE, assignments, mask_record, mask_values
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import DENIED, Skipped
from ccbridge.runs.state import Document, Spec


def honour_denials(repo: Repo, spec: Spec) -> None:
    """For a spec whose roles are settled. A conversation that starts a run reads its result, so it takes part."""
    rules = unquotable([*spec.agents, spec.host.side if spec.host else None], repo.root)
    spec.denied = list(rules.unreadable)
    if not (rules.unreadable or rules.unreadable_outside):
        return
    inside, outside = Patterns(spec.denied), Patterns(rules.unreadable_outside)

    def is_denied(path: str) -> bool:
        files = [repo.root / path, Path(os.path.realpath(repo.root / path))]
        return any((repo.relative(file) or "") in inside or file.as_posix().lstrip("/") in outside for file in files)

    for path in filter(is_denied, [*spec.read_from, *([spec.plan.path] if spec.plan else [])]):
        raise UsageError(
            f"Your Claude Code settings deny reading {path}, and Claude takes part in this run. "
            "Put the text in another file, or change that rule."
        )
    dropped = _drop_documents(spec, is_denied)
    if spec.earlier or spec.carried or spec.dismissed:
        files = repo.read_all(spec.base.tree, denied_files(repo, spec)).values()
        _drop_quotes(spec, [*dropped, *(content.decode(errors="replace") for content in files)])


def denied_files(repo: Repo, spec: Spec) -> list[str]:
    denied = Patterns(spec.denied)
    return [path for path in repo.files(spec.base.tree) if path in denied] if spec.denied else []


def _drop_documents(spec: Spec, is_denied: Callable[[str], bool]) -> list[str]:
    """Returns their texts."""
    dropped: list[Document] = []
    for documents in (spec.instructions, spec.references, spec.mentioned):
        found = [each for each in documents if is_denied(each.path)]
        if documents is not spec.mentioned:  # the user expects these to count
            spec.warnings += [f"{each.path} was not sent ({DENIED})." for each in found]
        documents[:] = [each for each in documents if each not in found]
        dropped += found
    spec.unsent += [Skipped(path=each.path, reason=DENIED) for each in dropped]
    return [each.text for each in dropped]


def _drop_quotes(spec: Spec, texts: list[str]) -> None:
    """Codex may have quoted a denied file in an earlier run that it had to itself."""
    lines = {line.strip() for text in texts for line in text.splitlines()}
    values = {value for text in texts for _, value in assignments(text) if not value.isalpha()}
    quotes = [each for each in lines | values if len(each) >= DISTINCTIVE_VALUE]

    def hide(text: str) -> str:
        return mask_values(text, quotes)

    prose = {"text", "suggestions", "questions", "title", "content", "recommendation", "quote", "reason"}
    spec.earlier = [mask_record(each, hide, prose.__contains__) for each in spec.earlier]
    spec.carried = [mask_record(each, hide, prose.__contains__) for each in spec.carried]
    spec.dismissed = [mask_record(each, hide, prose.__contains__) for each in spec.dismissed]
