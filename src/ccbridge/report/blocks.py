"""A run's result, described once as blocks that each format renders."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ccbridge.core.debate import Spoken, latest
from ccbridge.core.ledger import Entry, worst_first
from ccbridge.core.outcomes import Outcome
from ccbridge.core.replies import DebateTurn
from ccbridge.core.text import count, duration
from ccbridge.report.next_commands import next_commands
from ccbridge.runs.state import Said, State
from ccbridge.runs.store import DRAFT, RunFolder

Tone = Literal["plain", "good", "bad", "warning", "quiet"]

_FILES_SHOWN = 40
_OUTPUT_LINES_SHOWN = 12


@dataclass(frozen=True)
class Block:
    """`detail` and `code` belong to the `item` before them. The text is plain: each format escapes it."""

    kind: Literal["title", "heading", "text", "item", "detail", "code"]
    text: str
    tone: Tone = "plain"


def describe(state: State, folder: RunFolder, status: str | None = None) -> Iterator[Block]:
    yield from describe_work(state, status)
    yield Block("heading", "Run")
    applied = ", applied" if state.applied else ""
    yield Block(
        "item",
        f"{state.workflow} {state.run}: {count(state.rounds, 'round')}, {duration(state.seconds)}{applied}",
    )
    for name, usage in state.usage.items():
        cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.2f} at API prices"
        yield Block(
            "item",
            f"{name}: {count(usage.tokens, 'token')}{cost}; paid by {state.accounts.get(name, 'its host')}",
        )
    if (folder.path / DRAFT).exists():
        yield Block("item", f"the plan: {folder.path / DRAFT}")
    yield from (Block("item", f"copied to {path}") for path in state.copied_to)
    yield Block("item", f"evidence: {folder.path}")
    if commands := next_commands(state, status):
        yield Block("heading", "Next")
        yield Block("code", "\n".join(commands))


def tone_of(state: State) -> Tone:
    if state.outcome in (None, Outcome.PAUSED, Outcome.EMPTY):
        return "warning"
    return "good" if state.outcome and state.outcome.exit_code == 0 else "bad"


def describe_work(state: State, status: str | None = None) -> Iterator[Block]:
    yield Block("title", f"{status or state.outcome}: {state.title}", tone_of(state))
    if state.reason:
        yield Block("text", state.reason)
    if state.unsure:
        yield Block("text", f"The reviewer is unsure: {state.unsure}", "warning")
    if state.undelivered:
        yield Block("text", f"Not delivered: {state.undelivered}", "bad")
    if state.resets_at:
        yield Block("text", f"ccb can go on at {datetime.fromtimestamp(state.resets_at):%H:%M on %d %B}.")
    if len(state.trend) > 1:
        yield Block("text", f"Open serious findings: {' → '.join(map(str, state.trend))}", "quiet")
    for heading, blocks in _sections(state):
        if listed := list(blocks):
            yield Block("heading", heading)
            yield from listed


def _sections(state: State) -> list[tuple[str, Iterator[Block]]]:
    findings = [entry for entry in worst_first(state.findings) if entry.status != "noted"]
    return [
        *((_heading(state, said), _said(state, said)) for said in state.answers),
        *((f"Round {turn.round}: {turn.agent}", _spoken(turn)) for turn in state.debate),
        ("Who does what", (Block("item", f"{each.agent}: {each.task}") for each in state.assignments)),
        ("The disagreement", _disagreement(state)),
        ("Findings", (block for entry in findings for block in _finding(entry))),
        (
            "Checked and holds",
            (Block("item", each.title) for each in state.findings if each.status == "noted"),
        ),
        ("Similar places", _candidates(state)),
        ("Not covered by the review", (Block("item", each, "warning") for each in state.not_covered)),
        ("Mentioned, but not in the project", (Block("item", each, "warning") for each in state.missing)),
        ("Criteria", _criteria(state)),
        ("Checks", _checks(state)),
        ("Changes", _changes(state)),
        (
            "Not reviewed" if state.compared else "Not shown to the agents",
            (Block("item", f"{each.path}: {each.reason}") for each in state.skipped),
        ),
        ("Keys masked in", (Block("item", path) for path in state.masked)),
        ("Notes", (Block("item", warning, "warning") for warning in state.warnings)),
    ]


def _heading(state: State, said: Said) -> str:
    return f"{said.agent}: {said.verdict}" if state.compared else said.agent


def _said(state: State, said: Said) -> Iterator[Block]:
    if said.text != state.reason:
        yield Block("text", said.text)
    yield from (Block("item", f"Suggestion: {each}") for each in said.suggestions)
    yield from (Block("item", f"Question: {each}") for each in said.questions)
    if said.uncertainty.strip():
        yield Block("item", f"Unsure: {said.uncertainty}", "quiet")


def _spoken(turn: Spoken) -> Iterator[Block]:
    for name in DebateTurn.model_fields:
        value = getattr(turn, name)
        yield Block("item", f"{name.upper()}: {'; '.join(value) or 'none' if isinstance(value, list) else value}")


def _disagreement(state: State) -> Iterator[Block]:
    for turn in latest(state.debate).values() if state.outcome is Outcome.BLOCKED and not state.assignments else ():
        yield Block("item", f"{turn.agent}: {turn.position}", "warning")
        yield from (Block("detail", f"Open: {issue}") for issue in turn.open_issues)


def _candidates(state: State) -> Iterator[Block]:
    for each in state.candidates:
        reason = f". {each.reason}" if each.status in ("refuted", "unsure") else ""
        tone: Tone = "quiet" if each.status == "refuted" else "warning"
        yield Block("item", f"{each.file}:{each.line}, like {each.origin}: {each.status}{reason}", tone)


def _finding(entry: Entry) -> Iterator[Block]:
    if entry.status != "open":
        yield Block("item", f"{entry.id} {entry.status} ({entry.severity}): {entry.title}", "quiet")
        if closing := entry.last("closed"):
            yield Block("detail", f"{closing.by}: {closing.reason}", "quiet")
        return
    yield Block("item", f"{entry.id} {entry.severity}: {entry.title}", "bad" if entry.blocks else "warning")
    citation = f"unverified: {entry.citation_note}" if entry.verified is False else entry.citation_note
    about = [entry.place, citation, entry.dimension, f"raised by {' and '.join(entry.raised_by)}"]
    yield Block("detail", " · ".join(filter(None, about)), "quiet")
    if entry.quote:
        yield Block("code", entry.quote)
    yield Block("detail", entry.content)
    if entry.recommendation:
        yield Block("detail", f"Do: {entry.recommendation}")
    for remark in (
        entry.last("also found"),
        entry.last("fixed", "rebutted", "accepted", "partly accepted"),
        entry.last("open", "reopened"),
    ):
        if remark:
            action = "kept open" if remark.action == "open" else remark.action
            yield Block("detail", f"{remark.by}, {action}: {remark.reason}")


def _criteria(state: State) -> Iterator[Block]:
    for criterion in state.criteria:
        if not state.trend:
            yield Block("item", f"{criterion.id} not judged yet: {criterion.text}", "quiet")
            continue
        mark = "met" if criterion.met else "not met"
        yield Block("item", f"{criterion.id} {mark}: {criterion.text}", "good" if criterion.met else "bad")
        if not criterion.met and criterion.evidence:
            yield Block("detail", criterion.evidence, "quiet")


def _checks(state: State) -> Iterator[Block]:
    if state.no_checks:
        yield Block("item", "None was run (--no-checks): only the review speaks for this work.", "warning")
    for result in state.checks:
        yield Block("item", f"{result.command}: {result.summary}", "good" if result.passed else "bad")
        if not result.passed and result.output.strip():
            yield Block("code", "\n".join(result.output.strip().split("\n")[-_OUTPUT_LINES_SHOWN:]))


def _changes(state: State) -> Iterator[Block]:
    if state.summary:
        yield Block("text", f"The writer says: {state.summary}")
    for position, file in enumerate(state.files):
        status = f"renamed from {file.renamed_from}" if file.renamed_from else file.status
        lines = f"+{file.added} -{file.removed}"
        if file.path in state.edited_tests:
            yield Block("item", f"{file.path} (an existing test, {status}) {lines}", "warning")
        elif position < _FILES_SHOWN:
            yield Block("item", f"{file.path} ({status}) {lines}")
    if len(state.files) > _FILES_SHOWN:
        yield Block("item", f"{count(len(state.files), 'file')} in all; `ccb diff` shows them", "quiet")
