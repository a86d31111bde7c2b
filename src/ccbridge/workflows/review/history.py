"""The review that a later command is about, and how its findings stand after what has run since."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ccbridge.core.errors import CcbError, UsageError
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import Snapshot
from ccbridge.runs.known_proofs import failing_in
from ccbridge.runs.state import Spec, State
from ccbridge.runs.store import RunFolder, find_run, finished_runs, list_runs
from ccbridge.workflows.review.records import REVIEWS, ReviewSpec, ReviewState

Reviewed = tuple[RunFolder, ReviewState]
# One that failed or was stopped may have heard one reviewer, or one part.
_WITH_FINDINGS = [outcome for outcome in Outcome if outcome is not Outcome.EMPTY]
_REVIEWS_LOOKED_BACK = 10  # for a fix that has been applied only now


@dataclass
class Standing:
    findings: list[Entry]  # open and closed
    last_number: int
    runs: list[str]  # all that are taken into account; the review comes last
    fixes: list[tuple[Spec, State]] = field(default_factory=list)  # those that the review did not know, oldest first

    def add(self, entries: Iterable[Entry]) -> None:
        """Those that are open and new, under their own ids if those are free."""
        known = {entry.origin for entry in self.findings}
        for entry in (each for each in entries if each.status == "open" and each.origin not in known):
            self.last_number = max(self.last_number + 1, int(entry.id[1:]))
            self.findings.append(entry.model_copy(update={"id": f"F{self.last_number}"}))

    def recall(self, failing: Iterable[Entry], paths: Collection[str]) -> None:
        """Tests that ccb has seen fail on this code, in whatever run. One that is new here must concern `paths`."""
        for known in failing:
            own = next((each for each in self.findings if each.origin == known.origin), None)
            if own is None and known.file in paths:
                self.add([known.as_of(0)])
            elif own and own.status != "dismissed" and not own.has_failing_test and known.proof:
                own.status = "open"
                own.take_proof(known.proof, 0)


def reviews(repo: Repo) -> Iterator[Reviewed]:
    """Newest first."""
    return finished_runs(repo, REVIEWS, _WITH_FINDINGS, ReviewState)


def review_named(repo: Repo, run: str) -> Reviewed:
    """That review or, since its findings live on, the latest that has carried them over."""
    folder = find_run(repo, run)
    state = folder.state_as(ReviewState)
    if state.workflow not in REVIEWS or state.outcome is None:
        raise UsageError(f"Run {folder.id} is not a review that has ended. Pick one from `ccb runs`.")
    later = (each for each in reviews(repo) if each[1].key == state.key and each[1].created > state.created)
    return next((each for each in later if folder.id in each[0].spec_as(ReviewSpec).earlier_runs), (folder, state))


def standing(repo: Repo, folder: RunFolder, state: ReviewState, work: Snapshot, dismissed: Sequence[Entry]) -> Standing:
    """A fix counts only if the work holds it."""
    spec, tree = folder.spec_as(ReviewSpec), work.tree
    number = max([spec.last_finding, *(int(entry.id[1:]) for entry in state.findings)])
    now = Standing(list(state.findings), number, [*spec.earlier_runs, folder.id])
    for other, told in _ended_since(repo, state, now.runs[-_REVIEWS_LOOKED_BACK:]):
        if told.workflow in REVIEWS and told.key == state.key and told.created < state.created:  # resumed, or beside it
            now.add(each for each in told.findings if each.origin.startswith(f"{told.run}/"))
        elif told.workflow == "fix" and told.run not in now.runs and _is_in(repo, fix := other.spec(), told, now, tree):
            answered = {each.origin or each.id: each.as_of(state.rounds) for each in told.findings}
            now.findings = [_after_fix(each, answered.pop(each.origin or each.id, each)) for each in now.findings]
            now.add(answered.values())
            now.runs.insert(-1, told.run)
            now.fixes.append((fix, told))
    now.recall(failing_in(repo, tree, work.head, dismissed), state.seen)
    gone = {entry.origin for entry in dismissed if entry.origin}
    now.findings = [each for each in now.findings if each.status in ("open", "closed") and each.origin not in gone]
    return now


def _ended_since(repo: Repo, latest: ReviewState, earlier: Sequence[str]) -> Iterator[Reviewed]:
    """The other runs that began after one of the `earlier` ones, or ended after the latest began. Oldest first."""
    is_later = False
    for folder in reversed(list_runs(repo)):
        is_later = is_later or folder.id in earlier
        with suppress(CcbError, OSError):
            is_recent = (folder.path / "state.json").stat().st_mtime > latest.created
            if folder.id not in earlier and (is_later or is_recent):
                told = folder.state_as(ReviewState)
                yield from [(folder, told)] if is_recent or told.workflow == "fix" else []


def _is_in(repo: Repo, fix: Spec, state: State, now: Standing, tree: str) -> bool:
    """Whether the tree holds a fix of these findings: exactly, or as it was applied, with no file taken back since."""
    if not (state.outcome and state.snapshot and fix.earlier_runs and fix.earlier_runs[-1] in now.runs):
        return False
    changes = list_changes(repo, fix.base.tree, state.snapshot, renames=False)
    blobs = {path: version.blob for path, version in repo.versions(tree, {each.path for each in changes}).items()}
    if all(blobs.get(each.path) == (None if each.status == "deleted" else each.blobs[1]) for each in changes):
        return True
    return state.applied and bool(blobs) and not any(blobs.get(each.path) == each.blobs[0] for each in changes)


def _after_fix(entry: Entry, answered: Entry) -> Entry:
    return answered.model_copy(update={"id": entry.id, "round": entry.round}) if entry.status == "open" else entry
