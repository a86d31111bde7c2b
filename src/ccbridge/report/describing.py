"""A run's result and what to type next, described once as blocks that each format renders."""

from collections.abc import Iterator
from datetime import datetime

from ccbridge.core.blocks import Block, Section, Tone, items
from ccbridge.core.outcomes import Outcome
from ccbridge.core.text import count, duration
from ccbridge.report.findings import describe_findings
from ccbridge.runs.lifecycle import RUNNING
from ccbridge.runs.state import Said, State
from ccbridge.runs.store import DRAFT, RunFolder


def describe(state: State, folder: RunFolder, status: str | None = None, *, whole: bool = False) -> Iterator[Block]:
    """Unless it is to be `whole`, what need not be acted on takes a line."""
    yield from describe_work(state, status, whole=whole)
    yield Block("heading", "Run")
    applied = ", applied" if state.applied else ""
    yield Block("item", f"{state.workflow} {state.run}: {state.rounds_in_words()}, {duration(state.seconds)}{applied}")
    if state.parent:
        yield Block("item", f"a part of run {state.parent}")
    yield from state.deliveries()
    for name, usage in state.usage.items():
        cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.2f} at API prices"
        used = state.models.get(name)
        model = f"; {used.model or 'default model'}, {used.effort or 'default'} effort" if used else ""
        yield Block(
            "item",
            f"{name}: {count(usage.tokens, 'token')}{cost}; paid by {state.accounts.get(name, 'its host')}{model}",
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


def describe_work(state: State, status: str | None = None, *, whole: bool = False) -> Iterator[Block]:
    yield Block("title", f"{status or state.outcome}: {state.title}", tone_of(state))
    if state.reason:
        yield Block("text", state.reason)
    if state.undelivered:
        yield Block("text", f"Not delivered: {state.undelivered}", "bad")
    if state.resets_at:
        yield Block("text", f"ccb can go on at {datetime.fromtimestamp(state.resets_at):%H:%M on %d %B}.")
    for heading, blocks in _sections(state, whole):
        listed = list(blocks)
        yield from [Block("heading", heading), *listed] if heading and listed else listed


def _sections(state: State, whole: bool) -> list[Section]:
    common: list[Section] = [
        *((state.heading_of(said), _said(state, said)) for said in state.answers),
        ("Findings", describe_findings(state, whole)),
        ("Checked and holds", items(each.title for each in state.findings if each.status == "noted")),
    ]
    return [
        *state.describe(common),
        ("Mentioned, but not in the project", items(state.missing, "warning")),
        (state.skipped_heading, items(f"{each.path}: {each.reason}" for each in state.skipped)),
        ("Keys masked in", items(state.masked)),
        ("Notes", items(state.warnings, "warning")),
    ]


def _said(state: State, said: Said) -> Iterator[Block]:
    if said.text != state.reason:
        yield Block("text", said.text)
    yield from (Block("item", f"Suggestion: {each}") for each in said.suggestions)
    yield from (Block("item", f"Question: {each}") for each in said.questions)
    if said.uncertainty.strip():
        yield Block("item", f"Unsure: {said.uncertainty}", "quiet")


def next_commands(state: State, status: str | None = None) -> list[str]:
    if status == RUNNING:
        return [f"ccb show {state.run} --follow"]
    own = state.next_commands()
    diff = [f"ccb diff {state.run}"] if state.has_patch else []  # `git diff` lacks new files, and fails outside git
    return [*diff, *([_usual(state)] if own is None else own)]


def _usual(state: State) -> str:
    resume = f"ccb resume {state.run}"
    match state.outcome:
        case Outcome.ACCEPTED:
            return f"ccb show {state.run} --html report.html"
        case Outcome.BLOCKED | Outcome.STALLED:
            return f'{resume} --note "YOUR ANSWER"'
        case Outcome.EXHAUSTED:
            return f"{resume} {state.limit_flag or f'--rounds {state.rounds + 1}'}"
        case Outcome.PAUSED if state.resets_at:
            return f"{resume} --wait-for-quota"
    return resume
