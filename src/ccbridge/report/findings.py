"""A run's findings as blocks: the serious ones first, each with its proof, and the rest in a line each."""

import re
from collections.abc import Iterator, Sequence

from ccbridge.core.blocks import Block
from ccbridge.core.ledger import Entry, Proof, Remark, worst_first
from ccbridge.runs.state import State

_OUTPUT_LINES = 9
_AGREEING = ("also found", "accepted", "open")


def describe_findings(state: State, whole: bool) -> Iterator[Block]:
    shown: list[Entry] = []
    is_shortened = False
    for entry in worst_first(each for each in state.findings if each.status != "noted"):
        twin = None if whole else _repeated(entry, shown)
        if entry.status != "open":
            yield from _settled(entry)
        elif twin or not (whole or entry.blocks or entry.is_rebutted):
            where = f"{entry.raised_by[0]}, like {twin.id}" if twin else entry.place
            line = f"{entry.id} {entry.severity}: {entry.title}{f' ({where})' if where else ''}"
            yield Block("item", line, "bad" if entry.blocks else "warning")
            yield from [Block("detail", entry.proof.verdict)] if entry.proof else []
            is_shortened = True
        else:
            yield from _open(entry, whole)
            shown.append(entry)
    if is_shortened:
        yield Block("item", f"Each in full: ccb show {state.run} --all", "quiet")


def _repeated(entry: Entry, shown: Sequence[Entry]) -> Entry | None:
    """Another reviewer's finding on the same lines, in much the same words. Both stay findings, with their titles."""

    def is_alike(other: Entry) -> bool:
        words = [set(re.findall(r"\w{3,}", each.title.casefold())) for each in (entry, other)]
        is_same_code = other.file == entry.file and other.verified and not set(other.lines).isdisjoint(entry.lines)
        return bool(is_same_code) and len(words[0] & words[1]) >= max(min(map(len, words)) / 2, 1)

    others = (each for each in shown if each.raised_by[0] != entry.raised_by[0])
    return next(filter(is_alike, others), None) if entry.verified and not entry.is_rebutted else None


def _settled(entry: Entry) -> Iterator[Block]:
    yield Block(
        "item",
        f"{entry.id} {entry.status} ({entry.severity}{', from ccb' * (entry.raised_by[0] == 'ccb')}): {entry.title}",
        "quiet",
    )
    if closing := entry.last("closed"):
        yield Block("detail", f"{closing.by}: {closing.reason}", "quiet")
    if entry.proof and entry.proof.status != "untestable":
        yield Block("detail", entry.proof.verdict, "quiet")


def _open(entry: Entry, whole: bool) -> Iterator[Block]:
    yield Block("item", f"{entry.id} {entry.severity}: {entry.title}", "bad" if entry.blocks else "warning")
    remarks = [
        entry.last("also found"),
        entry.last("fixed", "rebutted", "accepted", "partly accepted"),
        entry.last("open", "reopened", "would close"),
    ]
    agreeing = [each for each in remarks if each and not whole and _only_agrees(entry, each)]
    citation = f"unverified: {entry.citation_note}" if entry.verified is False else entry.citation_note
    marks = dict.fromkeys(f"{each.by} agrees" for each in agreeing if each.by not in entry.raised_by)
    about = [entry.place, citation, entry.dimension, f"raised by {' and '.join(entry.raised_by)}", *marks]
    yield Block("detail", " · ".join(filter(None, about)), "quiet")
    if entry.quote:
        yield Block("code", entry.quote)
    yield Block("detail", entry.content)
    if entry.recommendation:
        yield Block("detail", f"Do: {entry.recommendation}")
    if entry.proof:
        yield from _proof(entry.proof, shows_test=whole or entry.is_contested)
    for remark in (each for each in remarks if each and each not in agreeing):
        yield Block(
            "detail", f"{remark.by}, {'kept open' if remark.action == 'open' else remark.action}: {remark.reason}"
        )


def _only_agrees(entry: Entry, remark: Remark) -> bool:
    is_answered = entry.last("fixed", "rebutted") is not None
    return remark.action in _AGREEING and remark.by != entry.raised_by[0] and not is_answered


def _proof(proof: Proof, *, shows_test: bool) -> Iterator[Block]:
    is_failing = proof.status == "reproduced" and not proof.passes
    yield Block("detail", proof.verdict, "bad" if is_failing else "warning")
    if shows_test and proof.text:
        yield Block("code", proof.text.strip())
    if proof.output.strip() and (is_failing or shows_test):
        yield Block("code", proof.output.strip() if shows_test else _excerpt(proof))
    if is_failing and not shows_test:
        yield Block("detail", f"`ccb fix` delivers the test, {', '.join(proof.files)}. --all shows it.", "quiet")


def _excerpt(proof: Proof) -> str:
    """Around the failure that was foretold."""
    lines = proof.output.strip().split("\n")
    at = next((number for number, line in enumerate(lines) if proof.fails_with in line), len(lines))
    start = max(min(at - _OUTPUT_LINES // 3, len(lines) - _OUTPUT_LINES), 0)
    return "\n".join(lines[start : start + _OUTPUT_LINES])
