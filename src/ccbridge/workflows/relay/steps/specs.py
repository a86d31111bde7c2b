"""The spec of each child: an ordinary relay that is told about the plan, and about what the other steps have done."""

from collections.abc import Sequence

from ccbridge.core.decide import Checked
from ccbridge.workflows.relay.records import RelaySpec, StepOfPlan
from ccbridge.workflows.relay.steps.progress import Step, StepsRun, tip_of

_OF_THE_PARENT = """
    checkout settings author reviewers instructions other_instructions references context dismissed carried out_of_scope
    checks setup checks_in setup_in protected
""".split()  # noqa: SIM905
_LEAST_LAST_ROUNDS = 2  # a review, and a round of fixes


def step_spec(run: StepsRun, step: Step, steps: Sequence[Step], measured: dict[str, Checked]) -> RelaySpec:
    """`measured` has the checks' results on those trees that they are known for."""
    planned, back = step.planned, step.sent_back[-1] if step.sent_back else None
    base = back.onto if back else tip_of(run)
    told = [
        f"Step {each.number} is done. Its writer says: {each.summary}"
        for each in steps
        if each.has_landed and each.summary
    ]
    told += [back.handover, f"This step's earlier writer said: {step.summary}"] if back else []
    return _child(run, base).changed(
        task=f"# {planned.title}\n\n{planned.instruction}",
        criteria=planned.criteria or ["This step is done as the plan describes it."],
        instruction="\n\n".join(told),
        needs_changing=[] if back else planned.protected_files,
        notes=step.notes,
        step=StepOfPlan(
            plan=run.spec.task,
            outline=_outline(steps, step),
            settled=_settled(steps),
            proofs=run.state.proofs,
            start=back.snapshot if back else None,
            baseline=measured.get(base),
        ),
    )


def last_review_spec(
    run: StepsRun, criteria: Sequence[str], steps: Sequence[Step], measured: dict[str, Checked]
) -> RelaySpec:
    spec, tip = run.spec, tip_of(run)
    return _child(run, spec.base.tree).changed(
        task=spec.task,
        settings=spec.settings.overridden(rounds=max(spec.settings.rounds, _LEAST_LAST_ROUNDS)),
        criteria=list(dict.fromkeys([*spec.criteria, *criteria])) or ["All of the plan is done."],
        left_open=[f"Step {step.number}: {each}" for step in steps for each in step.state.open_findings],
        instruction="The steps are commits already. Let `summary` and `commit_message` be about your own edits alone.",
        step=StepOfPlan(
            plan="",
            outline=_outline(steps, None),
            settled=_settled(steps),
            proofs=run.state.proofs,
            is_last_review=True,
            start=tip,
            baseline=measured.get(spec.base.tree),
            start_checked=measured.get(tip) if tip != spec.base.tree else None,
        ),
    )


def _child(run: StepsRun, base: str) -> RelaySpec:
    own = {name: getattr(run.spec, name) for name in _OF_THE_PARENT}
    return RelaySpec(**own, workflow="relay", task="", base=run.spec.base.model_copy(update={"tree": base}))


def _outline(steps: Sequence[Step], own: Step | None) -> str:
    def mark(step: Step) -> str:
        return "" if own is None else " (THIS STEP)" if step is own else " (done)" if step.has_landed else " (not done)"

    return "\n".join(f"{step.number}. {step.planned.title}{mark(step)}" for step in steps)


def _settled(steps: Sequence[Step]) -> list[str]:
    """Arguments that were won, and the user's rulings. A finding that was simply fixed is in the code."""
    settled = []
    for step in steps:
        for entry in (each for child in step.runs.values() for each in child.findings if each.round):
            if entry.status == "dismissed" or (
                entry.status == "closed" and (entry.is_rebutted or "ccb" in entry.raised_by)
            ):
                settled.append(
                    f"Step {step.number}: {entry.title}: {(entry.last('rebutted') or entry.history[-1]).reason}"
                )
        settled += [f"Step {step.number}: {note}" for note in step.notes if step.has_landed]
    return settled
