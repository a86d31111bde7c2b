"""`plan`: the loop in which one agent drafts a design and the other attacks it."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ccbridge.config import load_settings
from ccbridge.core.decide import Decision, Rules
from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Entry
from ccbridge.core.records import CALLER, other
from ccbridge.core.replies import PlanReport, Report, Review
from ccbridge.core.sections import text_under
from ccbridge.core.text import some
from ccbridge.repo.changes import file_diffs
from ccbridge.repo.git import Repo
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.run import Run
from ccbridge.runs.store import DEBATE, DRAFT, RunFolder
from ccbridge.runs.turns import Question, ask
from ccbridge.system.platform import write_durably
from ccbridge.workflows.plan.records import PlanRequest, PlanSpec, PlanState
from ccbridge.workflows.shared.bundle import Request, confine
from ccbridge.workflows.shared.contract import Workflow
from ccbridge.workflows.shared.denials import denied_files
from ccbridge.workflows.shared.inputs import text_or_file
from ccbridge.workflows.shared.loop import Inspection, Round, converge
from ccbridge.workflows.shared.preparing import common_fields, read_plan, with_mentions
from ccbridge.workflows.shared.prompting import Prompts
from ccbridge.workflows.shared.reviewable import Reviewable
from ccbridge.workflows.shared.writing import Draft, WriterCopy, written_masks

EXTRA_ROUNDS = 2

_DECISION = re.compile(
    r"(?:decision|chosen|recommend|décision|decisión|entscheidung|решение|决[定策]|決定|결정)"
    r"(?! (?:drivers|criteria|log))",
    re.I,
)
_REJECTED = re.compile(r"reject|alternativ|why not|rejet|descart|verworfen|отклон|备选|否决|却下|代替|대안", re.I)
_UNDECIDED = re.compile(r"\W*+(?:(?:todo|n/?a|none)?\W*$|tbd\b|undecided|to be de|it depends|either\b.*\bor\b)", re.I)


def prepare(repo: Repo, request: PlanRequest) -> PlanSpec:
    topic, out = request.topic, request.out
    if topic is None and request.source is None:
        raise UsageError("Give a topic, or --from FILE to harden a plan that you have.")
    settings = load_settings(repo.root).overridden(plan_rounds=request.rounds)
    plan = read_plan(repo, request.source) if request.source else None
    task = text_or_file(topic, "topic")[0] if topic is not None else f"Harden the plan in {plan and plan.path}"
    writer = request.writer or settings.writer
    spec = PlanSpec(
        **common_fields(repo, settings, request, task, topic),
        author=CALLER if request.is_drafted_by_caller else writer,
        reviewers=[other(writer)],
        plan=plan,
        dismissed=dismissed(repo),
        out=str(out.absolute()) if out else None,
    )
    if out:
        _require_free(out)
    return with_mentions(repo, spec, f"{task}\n{plan.text if plan else ''}")


def _require_free(out: Path) -> None:
    taken = [out] if out.is_file() else [path for path in (out / DRAFT, out / DEBATE) if os.path.lexists(path)]
    if taken:
        raise UsageError(f"{taken[0]} exists, and ccb does not overwrite it. Give --out a new folder.")
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UsageError(f"{nearest} is not a folder that ccb can write to. Give --out another.")


def run_plan(run: Run[PlanSpec, PlanState]) -> Decision:
    plan = Plan(run)
    try:
        return converge(run, plan, [], plan.start)
    finally:
        plan.record()
        plan.writer_copy.clear()


def gaps(text: str) -> list[str]:
    """Why this draft takes no side, if it does not."""
    wanted = {
        "the draft chooses no option under `## Decision`": _DECISION,
        "the draft gives no reasons under `## Rejected alternatives`": _REJECTED,
    }
    return [gap for gap, title in wanted.items() if _UNDECIDED.match(text_under(title, text))]


class Plan:
    def __init__(self, run: Run[PlanSpec, PlanState]) -> None:
        self.run, self.spec = run, run.spec
        self.rules = Rules(run.settings.plan_rounds, EXTRA_ROUNDS, patience=1, low_findings_approve=True)
        denied = [path for path in denied_files(run.repo, run.spec) if path != DRAFT]
        self.writer_copy = WriterCopy(run, lambda change, snapshot: change.path == DRAFT, denied=denied)
        copy, repo = self.writer_copy.worktree, run.repo
        hidden = [*copy.neighbours(), *(repo.root / path for path in denied)]
        confine(run, [copy.folder, repo.store, *repo.borrowed_objects()], hidden)
        self.text = run.spec.plan.text if run.spec.plan else ""
        # Putting it in the first snapshot also keeps a .gitignore from hiding the draft.
        self.start = self.writer_copy.worktree.with_file(run.spec.base.tree, DRAFT, self.text.encode())
        run.state.skipped = run.spec.unsent

    def write(self, round: Round) -> Draft:
        if round.number == 1 and not gaps(self.text):
            report = Report(summary="", files_changed=[], answers=[], blocker=None)
            return Draft(report=report, snapshot=self.start)
        if self.spec.author == CALLER:
            return self._take_from_caller(round)
        question = Question(
            step=f"{round.step}/author",
            agent=self.spec.author or "",
            purpose=f"drafting, round {round.number}",
            prompt=Prompts.of(self.run).render("draft", self.spec.author, round=round, draft=self.text),
            shape=Report,
            worktree=self.writer_copy.worktree.path,
            writes=True,
            only=DRAFT,
            check=round.require_answers,
        )
        return self.writer_copy.write(round.snapshot, question)

    def _take_from_caller(self, round: Round) -> Draft:
        step, worktree = f"{round.step}/author", self.writer_copy.worktree
        prompt = Prompts.of(self.run).render("draft", self.spec.author, round=round, draft=self.text)
        question = Question(step, CALLER, "drafting", prompt, PlanReport, worktree.path, check=round.require_answers)

        def turn() -> Draft:
            report = ask(self.run, question)
            snapshot = worktree.with_file(self.start, DRAFT, report.draft.encode(errors="replace"))
            return Draft(report=report, snapshot=snapshot, blocker=(report.blocker or "").strip() or None)

        return self.run.step(step, Draft, turn)

    def inspect(self, round: Round, draft: Draft) -> Inspection:
        self.text = (self.run.repo.read(draft.snapshot, DRAFT) or b"").decode(errors="replace")
        self.run.state.snapshot = draft.snapshot
        self.record()
        if draft.undone:
            self.run.warn(f"The author may change only {DRAFT}; its edits to {some(draft.undone)} were undone.")
        objections = [*gaps(self.text), *written_masks(file_diffs(self.run.repo, self.start, draft.snapshot))]
        return Inspection(objections=objections, worth_reviewing=not objections)

    def checking(self, round: Round) -> AbstractContextManager[Callable[[], None]]:
        return nullcontext(lambda: None)

    def prove(self, round: Round, disputed: list[Entry]) -> list[Entry]:
        return []  # there is no code to test

    def subject(self, round: Round) -> Reviewable:
        return Reviewable()  # every request holds the whole draft

    def review_requests(self, round: Round, subject: Reviewable) -> tuple[Question[Review], list[Request]]:
        diffs = file_diffs(self.run.repo, round.reviewed, round.snapshot) if round.reviewed else []
        prompt = Prompts.of(self.run).render(
            "attack",
            round=round,
            draft=self.text,
            decision=text_under(_DECISION, self.text),
            edits="".join(diff.text for diff in diffs),
            debate=self._debate(),
        )
        question = Question(
            step=round.review_step,
            agent=self.spec.reviewers[0],
            purpose=f"attacking, round {round.number}",
            prompt="",
            shape=Review,
            worktree=self.writer_copy.worktree.path,
            files={DRAFT: self.text.encode(), DEBATE: self._debate().encode()},
        )
        return question, [Request("", prompt, [DRAFT, DEBATE], round.ledger.ids)]

    def record(self) -> None:
        if self.text:
            write_durably(self.run.folder.path / DRAFT, self.text)
            write_durably(self.run.folder.path / DEBATE, self.run.mask(self._debate()))

    def _debate(self) -> str:
        return Prompts.of(self.run, is_for_turn=False).render("plan-debate", state=self.run.state)


def copy_out(repo: Repo, folder: RunFolder, spec: PlanSpec, state: PlanState, save: Callable[[], None]) -> None:
    for name in (DRAFT, DEBATE):
        source, delivered = folder.path / name, folder.path / "delivered" / name
        if not (spec.out and source.exists()):
            continue
        target = Path(folder.after_moves(spec.out), name)
        # After a resume the earlier copy is replaced, unless the user has edited it.
        if target.exists() and not (delivered.exists() and delivered.read_bytes() == target.read_bytes()):
            target = target.with_stem(f"{target.stem}-{folder.id}-round-{state.rounds}")
        state.copied_to = list(dict.fromkeys([*state.copied_to, str(target)]))
        for copy in (target, delivered):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())


WORKFLOW = Workflow(PlanSpec, PlanState, prepare, run_plan, deliver=copy_out)
