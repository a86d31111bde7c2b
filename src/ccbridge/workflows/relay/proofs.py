"""A relay's proofs: tests that ccb has seen fail go into the work, run with the checks, and cannot be edited."""

from ccbridge.core.ledger import Entry
from ccbridge.core.patterns import literal
from ccbridge.core.records import CALLER
from ccbridge.workflows.relay.copies import RelayCopies
from ccbridge.workflows.shared.loop import Round
from ccbridge.workflows.shared.proving import with_test


def place_tests(copies: RelayCopies, round: Round) -> None:
    """Before a round's first turn. The test of a finding that the user has dismissed comes out again."""
    worktree, earlier = copies.writer_copy.worktree, round.proven
    round.proven = [entry for entry in round.ledger.entries if entry.test]
    tests = [entry.test for entry in round.proven if entry.test]
    tests += copies.run.spec.earlier_proofs
    files = [path for test in tests for path in test.files]
    dropped = [path for entry in earlier if entry.proof for path in entry.proof.files if path not in files]
    round.snapshot = worktree.undo(round.snapshot, dropped, copies.base)
    round.has_dropped_test = bool(dropped)
    for entry in round.proven:
        if entry.test and entry not in earlier:
            round.snapshot = with_test(copies.run.repo, round.snapshot, entry.test)
    # Only naming the very file frees it: a wider --allow was not meant for a proof.
    copies.writer_copy.pinned = [path for path in files if literal(path) not in copies.run.settings.allow]
    copies.checks.require_too(list(dict.fromkeys(test.command for test in tests)))


def prove_disputed(copies: RelayCopies, round: Round, disputed: list[Entry]) -> list[Entry]:
    """The burden is the reviewer's. Returns the findings whose test passed."""
    run, step = copies.run, f"{round.step}/proofs"
    if round.is_past and not run.has(step):
        return []
    if not (run.settings.sandbox or run.has(step)):
        run.warn("A disputed finding was not put to a test: that needs `sandbox = true`.")
        return []
    author, reviewer = run.spec.seats(round.number)
    prover = copies.checks.prover(author if reviewer == CALLER else reviewer)
    return prover.prove(step, disputed, (copies.base, round.snapshot), round.number)
