"""From a review's findings to a relay's task."""

from ccbridge.core.citations import cite
from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Entry, Ledger
from ccbridge.core.text import one_line, some
from ccbridge.repo.git import Repo, Version
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.fix.records import FixSpec
from ccbridge.workflows.review.history import standing
from ccbridge.workflows.review.records import ReviewSpec, ReviewState
from ccbridge.workflows.shared.instructions import with_all_instructions


def with_task(repo: Repo, spec: FixSpec, folder: RunFolder, state: ReviewState) -> FixSpec:
    review = folder.spec_as(ReviewSpec)
    if review.plan:
        raise UsageError(f"Run {folder.id} reviewed a plan. To have that improved, use `ccb plan --from FILE`.")
    if review.is_strangers and not _is_checked_out(repo, review):
        raise UsageError(f"Run {folder.id} reviewed a pull request that is not checked out here. Check it out first.")
    now = standing(repo, folder, state, spec.base, spec.dismissed)
    ledger = Ledger(entry.as_of(0) for entry in now.findings)
    if unknown := [name for name in spec.only if name not in [entry.id for entry in ledger.open]]:
        raise UsageError(f"{some(unknown)} is no open finding of run {folder.id}. See `ccb show {folder.id}`.")
    chosen = [entry for entry in ledger.open if (entry.id in spec.only if spec.only else entry.blocks)]
    for entry in chosen:
        _place(repo, spec.base.tree, entry)
    _require_distinct_tests(repo, chosen)
    # A closed finding's test must go on passing, if it was delivered.
    closed = [entry for entry in ledger.entries if entry.status == "closed"]
    closed = [
        each if _is_delivered(repo, spec.base.tree, each) else each.model_copy(update={"proof": None})
        for each in closed
    ]
    left = [entry for entry in ledger.open if entry not in chosen]
    files = {path for entry in chosen if entry.test for path in entry.test.files}
    sharing = [
        e.id
        for e in [*state.findings, *spec.dismissed]
        if e.proof and files & {*e.proof.files} and e.origin not in {c.origin for c in chosen}
    ]
    warnings = (
        [f"Not part of this fix, and still open: {some(serious)}."]
        if (serious := [e.id for e in left if e.blocks])
        else []
    )
    warnings += [f"A delivered file also holds the test of {some(sharing)}, which may fail."] if sharing else []
    own = {each.path for each in spec.references}
    title = f"Fix {some([entry.id for entry in chosen])}: {chosen[0].title}" if chosen else "Nothing to fix"
    if review.setup and not spec.setup:
        spec = spec.changed(setup=review.setup, setup_in=review.setup_in)
    spec = spec.changed(
        task=f"{one_line(title, 300)}\n\nA review of {review.target.description} raised the open findings. That work "
        "is in the files. Fix each at its cause, keeping what the work is meant to do, or rebut it.",
        carried=[*chosen, *closed],
        must_close=[entry.id for entry in chosen],
        left_open=[f"{entry.id} {entry.place} {entry.title}" for entry in left],
        warnings=[*spec.warnings, *warnings],
        reviewed_from=review.target.old,
        needs_changing=[entry.file for entry in chosen if entry.file],
        last_finding=now.last_number,
        earlier_runs=[folder.id],
        context="\n\n".join(dict.fromkeys(filter(None, [review.context, spec.context]))),
        references=[*spec.references, *(each for each in review.references if each.path not in own)],
    )
    return with_all_instructions(repo, spec, spec.needs_changing, repo.files(spec.base.tree))[0]


def _place(repo: Repo, tree: str, entry: Entry) -> None:
    """The work may have been edited since the review."""
    moved = cite(entry, lambda path: (repo.read(tree, path) or b"").decode(errors="replace"))
    entry.line = moved.line if moved.verified else entry.line
    if test := entry.test:
        theirs, tested = repo.versions(tree, test.files), repo.versions(test.tree, test.files)
        if taken := [path for path, version in theirs.items() if version.blob != tested[path].blob]:
            raise UsageError(
                f"{some(taken)} exists, and is not the test of {entry.id} that ccb saw fail. Rename your file, or "
                "dismiss the finding."
            )


def _is_delivered(repo: Repo, tree: str, entry: Entry) -> bool:
    test = entry.test
    return test is not None and repo.versions(tree, test.files) == repo.versions(test.tree, test.files)


def _require_distinct_tests(repo: Repo, entries: list[Entry]) -> None:
    owners: dict[str, tuple[str, Version]] = {}
    for entry in entries:
        for path, version in repo.versions(entry.test.tree, entry.test.files).items() if entry.test else ():
            if (first := owners.setdefault(path, (entry.id, version)))[1] != version:
                raise UsageError(f"The tests of {first[0]} and {entry.id} are both named {path}. Fix one, with --only.")


def _is_checked_out(repo: Repo, review: ReviewSpec) -> bool:
    return repo.line("merge-base", "HEAD", review.base.head or "HEAD", ok=(0, 1, 128)) == review.base.head
