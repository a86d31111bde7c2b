"""What became of each reviewer's findings in a repository's runs. It counts, and draws no conclusion."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ccbridge.core.errors import CcbError
from ccbridge.core.ledger import Entry
from ccbridge.core.records import Usage
from ccbridge.places import homes_holding
from ccbridge.repo.git import Repo
from ccbridge.repo.linked import linked_worktrees
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.state import State
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.registry import state_of

ENOUGH = 20  # findings that held; with fewer, chance decides which reviewer looks better
_NOT_STEPS = ("prompts", "references", "not-in-patch")
_REVIEWERS_WORK = ("reviewing", "attacking", "ruling", "proving", "verifying")


@dataclass
class Tally:
    reviewer: str
    model: str
    raised: int = 0
    reproduced: int = 0
    fixed: int = 0
    rebutted: int = 0
    dismissed: int = 0
    held: int = 0
    tokens: int = 0

    def count(self, entry: Entry) -> None:
        status = entry.proof and entry.proof.status
        # It was withdrawn if its closing answered a rebuttal or a passing test, with no ruling against it between.
        last = entry.last("fixed", "rebutted", "open", "reopened")
        is_withdrawn = last.action == "rebutted" if last else status == "not_reproduced"
        is_retried = (
            status == "not_reproduced" and entry.is_rebutted and len({each.round for each in entry.history[-3:]}) == 1
        )
        is_rebutted = entry.status == "closed" and status != "reproduced" and (is_withdrawn or is_retried)
        is_fixed = entry.status == "closed" and not is_rebutted
        self.raised += 1
        self.reproduced += status == "reproduced"
        self.fixed += is_fixed
        self.rebutted += is_rebutted
        self.dismissed += entry.status == "dismissed"
        self.held += is_fixed or entry.test is not None

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"tokens_per_held": round(self.tokens / self.held) if self.held else None}


def tallies(repo: Repo) -> list[Tally]:
    """A finding counts once, for the model that raised it, as the latest run left it."""
    rows: dict[tuple[str, str], Tally] = {}
    findings: dict[str, tuple[Tally, Entry]] = {}
    for state, folder in sorted(_readable(repo), key=lambda each: each[0].created + each[0].seconds):
        seats = {}
        for turn in _reviewers_turns(folder.path):
            key = turn["agent"], turn["model"] or "default"
            if turn["usage"] or turn["status"] == "answered":
                seats[turn["agent"]] = row = rows.setdefault(key, Tally(*key))
                row.tokens += Usage(**turn["usage"] or {}).tokens
        for entry in (each for each in state.findings if each.status != "noted"):
            # Release 0.1 recorded no origin, but a carried finding kept its id and its words.
            name = entry.origin or f"{entry.id} {entry.title}"
            if name in findings:
                row, earlier = findings[name]
                if state.has_patch and not state.applied:
                    earlier.proof = earlier.proof or entry.proof  # what its work settled is not in the project
                elif entry.round or entry.history[len(earlier.history) :]:  # more than a settled one, quoted again
                    findings[name] = row, entry
            elif entry.raised_by[0] in seats:
                findings[name] = seats[entry.raised_by[0]], entry
    gone = {entry.origin: entry for entry in dismissed(repo)}
    for name, (row, entry) in findings.items():
        row.count(gone.get(name, entry))
    return [rows[key] for key in sorted(rows)]


def _readable(repo: Repo) -> Iterator[tuple[State, RunFolder]]:
    homes = {repo.home, *homes_holding("runs", [repo.main_checkout, *linked_worktrees(repo)])}
    for folder in (RunFolder(path) for home in homes for path in home.glob("runs/[0-9]*")):
        with suppress(CcbError):  # `ccb runs` names a damaged run
            yield state_of(folder), folder


def _reviewers_turns(run: Path) -> Iterator[dict[str, Any]]:
    for folder, below, files in os.walk(run):
        below[:] = [] if "manifest.json" in files else [name for name in below if name not in _NOT_STEPS]
        if os.path.basename(folder).startswith("attempt-") and "manifest.json" in files:
            with suppress(OSError, ValueError, KeyError):
                if (turn := json.loads(Path(folder, "manifest.json").read_bytes()))["purpose"].startswith(
                    _REVIEWERS_WORK
                ):
                    yield turn
