"""`review --prove`: the only part of a review that runs the project's code."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ccbridge.checks.checker import Commands
from ccbridge.checks.copied import find_copied
from ccbridge.checks.private_values import REGISTRY_SETTINGS
from ccbridge.checks.refusals import setup_advice
from ccbridge.checks.shell import parse_command
from ccbridge.checks.workspace import Workspace
from ccbridge.config import load_settings
from ccbridge.core.ledger import Entry, Ledger
from ccbridge.repo.copies import Copy
from ccbridge.workflows.review.ruling import ReviewRun
from ccbridge.workflows.shared.denials import denied_files
from ccbridge.workflows.shared.proving import Prover, restrictions_on_proofs
from ccbridge.workflows.shared.writing import WriterCopy

STEP = "proofs"


@contextmanager
def prover_of(run: ReviewRun) -> Iterator[Prover]:
    spec, repo = run.spec, run.repo
    copied = find_copied(repo, spec.base, run.settings.copied)
    with ExitStack() as copies:
        scratch = WriterCopy(run, lambda *_: False, builds=True, copied=copied, denied=denied_files(repo, spec))
        copies.callback(scratch.clear)
        clean = Workspace(Copy(repo, spec.base, scratch.worktree.history, None, warmest=False), run.settings, copied)
        copies.callback(clean.copy.release)
        for workspace in (scratch.workspace, clean) if spec.is_strangers else ():
            # A stranger's code gets no registry's token and nothing that was built before, and leaves nothing behind.
            workspace.also_unreadable = [Path.home() / name for name in REGISTRY_SETTINGS]
            workspace.show(spec.base.tree, from_nothing=True)
            copies.callback(workspace.show, spec.target.old, from_nothing=True)
        checks = list(map(parse_command, run.settings.checks))
        commands = Commands(spec.setup, checks, spec.setup_in, restrictions=restrictions_on_proofs(run))
        yield Prover(run, spec.reviewers[-1], scratch.workspace, clean, commands)


def run_earlier_tests(run: ReviewRun, prover: Prover, ledger: Ledger) -> None:
    """Those of closed findings too, whose fault may have come back."""
    for entry, test in [(entry, entry.test) for entry in ledger.entries if entry.test]:
        result = prover.run_again(f"tests/{entry.id}", test, run.spec.base.tree)
        ledger.record_test(entry, result.passed, result.output, run.spec.base.tree, run.spec.round)
        if not (result.passed or (result.command == test.command and test.fails_with in result.output)):
            run.warn(f"The test of {entry.id} now fails in another way: `{result.command}`: {result.summary}.")


def unproved(ledger: Ledger) -> list[Entry]:
    """Also those whose last test was at fault. Those that a test cannot show are not paid for twice."""
    return [e for e in ledger.blocking if not e.proof or (e.proof.status == "untestable" and e.proof.command)]


def prove(run: ReviewRun, prover: Prover, entries: list[Entry]) -> list[Entry]:
    """Returns those whose test passed."""
    spec = run.spec
    if not (spec.setup or "setup" in load_settings(run.repo.root).model_fields_set) and (
        advice := setup_advice(run.repo.root)
    ):
        run.warn(f"No setup is set, so each test must install what it needs.{advice}")
    return prover.prove(STEP, entries, (spec.target.old, spec.base.tree), spec.round)
