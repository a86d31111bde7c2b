"""`relay`: the reviewer scopes a task, the writer implements it, ccb checks it, the reviewer judges it."""

from collections.abc import Sequence

from ccbridge.checks.protection import Protection, is_existing_test, may_weaken
from ccbridge.core.decide import CheckResult, Decision, Rules
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import CALLER
from ccbridge.core.replies import Brief, InvalidReply, Report, Review
from ccbridge.core.secrets import mask, mask_bytes
from ccbridge.core.text import some
from ccbridge.repo.changes import FileDiff, file_diffs, make_patch
from ccbridge.runs.checks import Checked, Checker
from ccbridge.runs.run import Run
from ccbridge.runs.state import FileChange
from ccbridge.runs.store import PATCH
from ccbridge.runs.turns import Question, ask
from ccbridge.system import join_command, write_durably
from ccbridge.workflows.findings import measured_finding, require_reasons
from ccbridge.workflows.loop import Inspection, Round, converge
from ccbridge.workflows.prompting import Prompts
from ccbridge.workflows.writing import Desk, Draft

DIFF_CHARACTERS = 300_000
# Refused outright where a CLI can. All other protected paths are compared, and undone, after the turn.
_NEVER_EDITED = ("AGENTS.md", "CLAUDE.md", "/.codex/")


def carry_out(run: Run) -> Decision:
    run.state.no_checks = not run.spec.checks
    run.state.skipped = [*run.spec.base.withheld, *run.spec.base.left_out]
    relay = Relay(run)
    try:
        brief = relay.prepare()
        if brief.blocker:
            return Decision(Outcome.BLOCKED, brief.blocker)
        return converge(run, relay, run.spec.criteria or brief.criteria, run.spec.base.tree)
    finally:
        relay.desk.clear()


class Relay:
    def __init__(self, run: Run) -> None:
        self.run, self.spec, self.base = run, run.spec, run.spec.base.tree
        self.rules = Rules(rounds=run.settings.rounds)
        protection = Protection(run.spec.protected, run.settings.allow)
        self.desk = Desk(run, lambda path: path not in protection)
        self.checker = Checker(run)
        self.commands = [join_command(argv) for argv in run.spec.checks]
        self.diffs: list[FileDiff] = []
        self.checked: dict[str, Checked] = {}
        self.misreported = ""
        self.test_edits: set[str] = set()

    def prepare(self) -> Brief:
        self.run.together([self.checker.prove_runnable, lambda: self.desk.show(self.base)])
        step = "scope"
        self.run.together([self._check_base, lambda: self._scope(step)])
        while self.brief.blocker and self.run.is_answered(step):
            step += "-again"
            self._scope(step)
        return self.brief

    def write(self, round: Round) -> Draft:
        question = Question(
            step=f"{round.step}/author",
            agent=self.spec.author or "",
            purpose=f"writing, round {round.number}",
            prompt=self._render("implement", round=round, instruction=self.brief.next_prompt),
            shape=Report,
            worktree=self.desk.worktree.path,
            writes=True,
            protected=[name for name in _NEVER_EDITED if not self.run.settings.allow],
            check=round.require_answers,
        )
        if question.step not in self.run.journal.results:
            self._furnish_desk()
        return self.desk.write(round.snapshot, question)

    def inspect(self, round: Round, draft: Draft) -> Inspection:
        self.diffs = file_diffs(self.run.repo, self.base, draft.snapshot)
        self._deliver(draft)
        findings = [
            measured_finding(
                "high",
                path,
                f"The writer changed {path}, which is protected",
                "ccb undid that change. The file defines how the work is built, checked or instructed.",
                "Do the task without it, or report a blocker so that the user can "
                + ("list it under `share`." if path in self.run.credentials else f"pass --allow {path}."),
            )
            for path in draft.undone
        ]
        findings += [
            measured_finding(
                "medium",
                diff.change.old_path,
                f"The existing test {diff.change.old_path} was {diff.change.status}",
                "Lines were removed, replaced or switched off, so the checks may prove less than they did.",
                "Keep the edit only if the task changes the behaviour that the test asserted.",
            )
            for diff in self.diffs
            if is_existing_test(diff) and self._is_new_weakening(diff)
        ]
        objections = [f"protected files were changed ({some(draft.undone)})"] if draft.undone else []
        if not self.diffs:
            return Inspection(findings, [*objections, "no file was changed"], worth_reviewing=False)
        return Inspection(findings, objections)

    def check(self, round: Round) -> tuple[list[CheckResult], list[str]]:
        if round.snapshot not in self.checked:
            self.checked[round.snapshot] = self.checker.check(f"{round.step}/checks", round.snapshot)
        checked = self.checked[round.snapshot]
        return checked.results, self.checker.objections(checked, self.checked[self.base], round.snapshot)

    def reviewer_question(self, round: Round) -> Question[Review]:
        diffs = file_diffs(self.run.repo, round.reviewed, round.snapshot) if round.reviewed else self.diffs
        shown, unshown = _within_budget(diffs)
        has_failed = bool(round.objections) or not all(result.passed for result in round.checks)
        return Question(
            step=f"{round.step}/review",
            agent=self.spec.reviewers[0],
            purpose=f"reviewing, round {round.number}",
            prompt=self._render(
                "review-work",
                round=round,
                diff=shown,
                unshown=unshown,
                misreported=self.misreported,
                state=self.run.state,
            ),
            shape=Review,
            worktree=self.desk.worktree.path,
            files=self._copies(diffs),
            check=lambda review: None if has_failed else require_reasons(review, round.ledger),
        )

    def _copies(self, diffs: Sequence[FileDiff]) -> dict[str, bytes]:
        contents = self.run.repo.read_all(self.run.state.snapshot or self.base, [d.change.path for d in diffs])
        for diff in diffs:
            if mask(diff.text) != diff.text:
                self.run.note_masked(diff.change.path)
        return {path: mask_bytes(content) for path, content in contents.items()}

    def _render(self, name: str, **values: object) -> str:
        failing = [result for result in self.checked[self.base].results if not result.passed]
        return Prompts.of(self.run).render(name, commands=self.commands, failing_before=failing, **values)

    def _furnish_desk(self) -> None:
        """Codex has a shell and will want to run the tests as it works; Claude has file tools only."""
        if self.spec.author == "codex" and self.spec.setup and not self.desk.worktree.built:
            self.desk.show(self.base)
            self.checker.set_up("writer", self.desk.worktree, self.base)
            self.desk.worktree.keep_built()
            self.desk.worktree.reset(self.base)

    def _check_base(self) -> None:
        self.checked[self.base] = self.checker.baseline()

    def _scope(self, step: str) -> None:
        def require_substance(brief: Brief) -> None:
            brief.blocker = (brief.blocker or "").strip() or None
            if not brief.blocker and not ((brief.criteria or self.spec.criteria) and brief.next_prompt.strip()):
                raise InvalidReply("give `criteria` and `next_prompt`, or a `blocker`")

        if self.spec.reviewers == [CALLER]:  # it has scoped the task in asking for it
            criteria = ["The task is done as the user asked."]
            self.brief = Brief(criteria=criteria, next_prompt="Implement the task as stated.", blocker=None)
            return
        question = Question(
            step=step,
            agent=self.spec.reviewers[0],
            purpose="scoping the task",
            prompt=Prompts.of(self.run).render("scope", commands=self.commands),
            shape=Brief,
            worktree=self.desk.worktree.path,
            check=require_substance,
        )
        self.brief = self.run.step(step, Brief, lambda: ask(self.run, question))

    def _is_new_weakening(self, diff: FileDiff) -> bool:
        """An edit that the reviewer has been asked about is not raised again while it stays the same."""
        edit = f"{diff.change.path} {diff.change.blobs}"
        if edit in self.test_edits:
            return False
        self.test_edits.add(edit)
        before = self.run.repo.read(self.base, diff.change.old_path) or b""
        return may_weaken(diff, before.decode(errors="replace"))

    def _deliver(self, draft: Draft) -> None:
        """The patch is written after every draft, so that no ending can lose the work."""
        run, state = self.run, self.run.state
        write_durably(run.folder.path / PATCH, make_patch(run.repo, self.base, draft.snapshot))
        state.snapshot, state.summary = draft.snapshot, draft.report.summary
        state.files = [
            FileChange(path=d.change.path, status=d.change.status, added=len(d.lines("+")), removed=len(d.lines("-")))
            for d in self.diffs
        ]
        state.edited_tests = [diff.change.path for diff in self.diffs if is_existing_test(diff)]
        self.misreported = _misreported(draft, [path for diff in self.diffs for path in diff.change.paths])
        if self.misreported:
            run.warn(f"Round {state.rounds}: {self.misreported}")
        if draft.strays:
            run.warn(f"Ignored by git, so not in the patch but kept in the evidence: {some(draft.strays)}")
        run.save()


def _misreported(draft: Draft, changed: Sequence[str]) -> str:
    claimed = [path.removeprefix("./") for path in draft.report.files_changed]
    unfounded = [path for path in claimed if path not in [*changed, *draft.touched, *draft.strays]]
    unmentioned = [path for path in draft.touched if path not in claimed]
    problems = [f"claims {some(unfounded)}, which git shows unchanged"] if unfounded else []
    if unmentioned:
        problems.append(f"does not mention changing {some(unmentioned)}")
    return f"the writer {' and '.join(problems)}." if problems else ""


def _within_budget(diffs: Sequence[FileDiff]) -> tuple[str, list[str]]:
    """The diffs that fit in a request, and the paths that the reviewer must open itself."""
    shown, unshown, size = [], [], 0
    for diff in diffs:
        if size + len(diff.text) <= DIFF_CHARACTERS:
            shown.append(diff.text)
            size += len(diff.text)
        else:
            unshown.append(diff.change.path)
    return "".join(shown), unshown
