"""An accepted step counts only once it is merged with the others, and the checks pass on the result."""

from ccbridge.core.decide import Checked
from ccbridge.core.ledger import Proof
from ccbridge.core.records import Record
from ccbridge.core.text import fence, some
from ccbridge.repo.tree_merging import OURS, THEIRS, merge_trees
from ccbridge.runs.run import Run
from ccbridge.workflows.relay.copies import RelayCopies
from ccbridge.workflows.relay.records import RelayState
from ccbridge.workflows.relay.steps.records import StepsSpec, StepsState


class StepMerge(Record):
    number: int  # of the step
    run: str
    onto: str  # the work of the steps that had landed
    snapshot: str  # both together
    checked: Checked = Checked.model_construct()
    proofs: list[Proof] = []  # of all that has landed, and of this step
    conflicts: list[str] = []
    objections: list[str] = []

    @property
    def has_landed(self) -> bool:
        return self.checked.passed and not (self.conflicts or self.objections)

    @property
    def problem(self) -> str:
        if self.conflicts:
            return f"it conflicts with other steps in {some(self.conflicts)}"
        failed = [f"`{each.command}` fails" for each in self.checked.results if not each.passed]
        return f"merged with other steps, {'; '.join([*failed, *self.objections])}"

    @property
    def handover(self) -> str:
        """For the step's next writer."""
        outputs = [f"{each.command}\n{fence(each.output)}" for each in self.checked.results if not each.passed]
        advice = (
            f"Resolve each conflict, marked from `<<<<<<< {OURS}` to `>>>>>>> {THEIRS}`. A file without markers was "
            "deleted, moved or replaced by one side."
            if self.conflicts
            else "Find out how they clash, and repair that."
        )
        opening = f"This step was written and accepted, but other steps were finished meanwhile, and {self.problem}."
        closing = "The merged work is in the files. Keep what the other steps did, and what this one did."
        return "\n\n".join([f"{opening} {advice} {closing}", *outputs])


def land(run: Run[StepsSpec, StepsState], number: int, base: str, done: RelayState, onto: str) -> StepMerge:
    """`done` is the step's accepted run, which began from `base`."""
    assert done.snapshot
    tests = [*run.state.proofs, *(entry.test for entry in done.findings if entry.test)]
    proofs = {test.command: test for test in tests}
    landing = StepMerge(number=number, run=done.run, onto=onto, snapshot=done.snapshot, proofs=list(proofs.values()))
    if onto != base:
        landing.snapshot, landing.conflicts = merge_trees(run.repo, base, onto, done.snapshot)
    required = {*run.spec.required_checks, *proofs}
    if landing.snapshot == done.snapshot and required <= {each.command for each in done.checks}:
        landing.checked = Checked(results=done.checks)  # they ran on a fresh copy of this very tree
    elif required and not landing.conflicts:
        with RelayCopies(run) as copies:
            with copies.checks.measuring_baseline() as baseline:
                baseline.result()
            copies.checks.require_too(list(proofs))
            with copies.checks.confirming(f"merge-{done.run}-{landing.snapshot[:8]}", landing.snapshot) as job:
                landing.checked = job.result()
            landing.objections = copies.checks.objections(landing.checked, landing.snapshot)
    return landing
