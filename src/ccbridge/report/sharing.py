"""Markdown for other people, with no path of this machine. For code, it is a pull request's description."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ccbridge.core.blocks import Block, Section, items
from ccbridge.core.outcomes import Outcome
from ccbridge.core.text import printable
from ccbridge.places import copies_home, state_home
from ccbridge.report.describing import describe
from ccbridge.report.findings import describe_findings
from ccbridge.report.result import markdown_of
from ccbridge.runs.state import Spec, State
from ccbridge.runs.store import RunFolder, load
from ccbridge.workflows.relay.records import RelayState

_CLAUSE_END = re.compile(r"(?<=[.;?!]) +(?=[A-Z`]|to |or )")
_COMMAND = re.compile(r"\bccb (?:apply|clean|diff|discard|dismiss|health|init|fix|rebut|resume|review|runs|show)\b")
_EVIDENCE = "(evidence)"
# Their reasons are about the machine or the account, and not about the work.
_UNJUDGED = (Outcome.FAILED, Outcome.PAUSED, Outcome.CANCELLED)


def as_shared_markdown(state: State, folder: RunFolder, status: str | None = None, *, whole: bool = False) -> str:
    if isinstance(state, RelayState):
        blocks = list(_description(state, status))
    else:
        evidence = Block("item", f"evidence: {folder.path}")
        blocks = [each for each in describe(state, folder, status, whole=whole) if each != evidence]
    hide = _path_hider(folder)
    return markdown_of(replace(block, text=hide(block.text)) for block in blocks)


def _description(state: RelayState, status: str | None) -> Iterator[Block]:
    yield Block("title", state.title)
    if state.outcome is not Outcome.ACCEPTED:
        reason = "" if state.outcome in _UNJUDGED else _without_commands(state.reason)
        yield Block("text", f"This work was not accepted ({status or state.outcome or 'interrupted'}). {reason}")
    elif state.reason:
        yield Block("text", f"ccb accepted this work. {_without_commands(state.reason)}")
    if state.shortfall:
        yield Block("text", f"It is partial. {state.shortfall}")
    if len(state.commits) == 1 and (why := state.commit_message.partition("\n")[2].strip()):
        # A commit message is wrapped, and here each line would be a paragraph.
        yield Block("text", re.sub(r"(?<!\n)\n(?![\n*-])", " ", why))
    for heading, blocks in _sections(state):
        # A step's run and cost mean nothing to the reader, and what is partial is said above.
        if listed := [b for b in blocks if heading != "Steps" or not _is_own_to_ccb(b)]:
            yield from [Block("heading", heading)] if heading else []
            yield from (replace(b, text=_without_commands(b.text)) if _is_aside(b) else b for b in listed)


def _sections(state: RelayState) -> list[Section]:
    own = sorted(state.describe([]), key=lambda section: section[0] not in ("Steps", "Changes"))
    notes = [
        *filter(None, map(_without_commands, state.warnings)),
        *(f"Not reviewed: {each.path} ({each.reason})" for each in state.skipped if each.source),
    ]
    return [
        *((heading or "Review", blocks) for heading, blocks in own),
        ("Findings", describe_findings(state, whole=True)),
        ("Notes", items(notes)),
    ]


def _is_own_to_ccb(block: Block) -> bool:
    return block.kind == "text" or (block.kind, block.tone) == ("detail", "quiet")


def _is_aside(block: Block) -> bool:
    return block.kind == "item" and block.tone == "quiet" and "; `ccb " in block.text


def _without_commands(text: str) -> str:
    """The reader has no such run to type them for."""
    return " ".join(clause for clause in _CLAUSE_END.split(text) if not _COMMAND.search(clause)).removesuffix(";")


def _path_hider(folder: RunFolder) -> Callable[[str], str]:
    """A path in the checkout or in a copy of it becomes relative. The more specific place comes first."""
    roots = {folder.spec().checkout, load(folder.path / "spec.json", Spec).checkout}  # it may have moved
    part = r"[/\\][^/\\\s'\"`:]+"
    name = "|".join([*(rf"[/\\]{re.escape(Path(root).name)}" for root in roots), part])
    places = [
        (rf"{_spelt(copies_home())}(?:{part}){{2}}(?:{name})", "."),
        (rf"{_spelt(folder.worktrees)}{part}(?:{name})", "."),
        (_spelt(folder.path), _EVIDENCE),
        (rf"{_spelt(copies_home())}(?:{part})?", "(cache)"),
        (rf"{_spelt(folder.path.parents[1])}|{_spelt(state_home())}", "(state)"),
        *((_spelt(Path(root)), ".") for root in sorted(roots, key=len, reverse=True)),
        *([(_spelt(Path.home()), "~")] if Path.home().name else []),
        (r"(?:/[\w.-]+)+/ccb-\w{8}", "(temp)"),  # a copy's own
    ]

    def hide(text: str) -> str:
        text = printable(text)  # a colour code may touch a path
        for place, shown in places:
            # Whole names only: with a checkout at /app, neither src/app nor /apple is meant.
            found = rf"(?<![\w.~)-])(?:file://)?(?:{place})"
            text = re.sub(rf"{found}[/\\](?=[\w.])", "", text) if shown == "." else text
            text = re.sub(rf"{found}(?![\w-]|\.\w)", shown, text)
        return text

    return hide


def _spelt(path: Path) -> str:
    forms = {str(path), os.path.realpath(path), path.as_posix(), path.absolute().as_uri().removeprefix("file://")}
    return f"(?:{'|'.join(map(re.escape, sorted(forms, key=len, reverse=True)))})"
