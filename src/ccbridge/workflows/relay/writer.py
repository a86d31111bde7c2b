"""The writer's part of a round: a turn, and up to two more while the checks fail in its own copy."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ccbridge.agents import ADAPTERS
from ccbridge.checks.mixing import edited_tests
from ccbridge.checks.protection import is_lock
from ccbridge.core.patterns import Patterns, is_within
from ccbridge.core.replies import Report
from ccbridge.core.text import some
from ccbridge.repo.changes import Change, FileDiff, file_diffs, list_changes, make_patch
from ccbridge.repo.tree_merging import BASE, OURS, THEIRS
from ccbridge.runs.state import Instruction
from ccbridge.runs.store import PATCH
from ccbridge.runs.turns import Memory, Question
from ccbridge.system.platform import write_durably
from ccbridge.workflows.relay.copies import RelayCopies
from ccbridge.workflows.relay.messages import as_message, recent_subjects
from ccbridge.workflows.relay.records import FileChange
from ccbridge.workflows.shared.instructions import further_instructions
from ccbridge.workflows.shared.loop import Round
from ccbridge.workflows.shared.writing import Draft, written_masks

TURNS_A_ROUND = 3
_MARKER = re.compile(rf"^\+(?:<{{7}} {OURS}|\|{{7}} {BASE}|>{{7}} {THEIRS})\r?$", re.MULTILINE)
# Refused outright where a CLI can. All other protected paths are compared, and undone, after the turn.
_NEVER_EDITED = ("AGENTS.md", "CLAUDE.md", "/.codex/")


class Writer:
    def __init__(self, copies: RelayCopies, instruction: str) -> None:
        self.copies, self.run, self.instruction = copies, copies.run, instruction
        start = self.run.spec.start
        self.diffs = file_diffs(self.run.repo, copies.base, start) if start != copies.base else []  # the whole change
        self.misreported = ""
        self.further: list[Instruction] = []  # for the paths that it changes, beyond those that every prompt has
        self._told: list[Instruction] = []  # as many of them as the last turn knew
        self._summaries: list[str] = []
        self._last: Draft | None = None

    def own_changes(self, snapshot: str) -> list[Change]:
        if self.run.spec.is_last_review:
            return list_changes(self.run.repo, self.run.spec.tested_from, snapshot)
        return [diff.change for diff in self.diffs]

    def write(self, round: Round) -> Draft:
        if round.follows_user:
            self.copies.checks.forget()
        drafts = [self._as_it_stands(round) or self._turn(round, 1)]
        while self._goes_back(round, drafts[-1], len(drafts)):
            round.repaired += [each for each in round.checks if not each.passed]
            drafts.append(self._turn(round, len(drafts) + 1))
        return _as_one(drafts)

    def objections(self, draft: Draft) -> list[str]:
        """To the latest turn. Files that the checks rewrite by themselves are restored without one."""
        undone = [path for path in draft.undone if path not in self.copies.checks.baseline.rewrote]
        found = [f"protected files were changed, and ccb undid that ({some(undone)})"] if undone else []
        if draft.leaked:
            found.append(f"a secret was written to {some(draft.leaked)}, and ccb undid that")
        if not self.diffs and self.run.spec.needs_change:
            found.append("no file was changed")
        if marked := [each.change.path for each in self.diffs if _MARKER.search(each.text)]:
            found.append(f"conflict markers remain in {some(marked)}")
        return [*found, *written_masks(self.diffs)]

    def _as_it_stands(self, round: Round) -> Draft | None:
        """After a change of course or a dismissal, work that nobody has faulted goes straight to the checks."""
        if self._last is None and self.run.spec.is_last_review:
            return self._unwritten(round)
        if self._last is None or self.run.has(_step(round, 1)):
            return None
        courses = [course for course in self.run.spec.courses if course.after_round == round.number - 1]
        is_faulted = round.ledger.blocking or (round.review and not all(each.met for each in round.criteria))
        has_work = self.diffs or not self.run.spec.needs_change
        needs_writer = is_faulted or self._last.blocker or not has_work or any(each.has_note for each in courses)
        if not round.is_past and (needs_writer or not (courses or round.has_dropped_test)):
            return None
        return self._unwritten(round)

    def _unwritten(self, round: Round) -> Draft:
        report = Report(summary="", files_changed=[], answers=[], blocker=None)
        draft = Draft(report=report, snapshot=round.snapshot, session=self._last.session if self._last else None)
        if self._last is None or draft.snapshot != self._last.snapshot:
            self._deliver(round, draft)
        return draft

    def _goes_back(self, round: Round, draft: Draft, turns: int) -> bool:
        """Tries the draft in the warm copy."""
        run, checks = self.run, self.copies.checks
        round.snapshot, round.objections, run.state.rounds = draft.snapshot, self.objections(draft), round.number
        round.checks, round.check_objections, round.is_confirmed = [], [], False
        if draft.blocker or not ((self.diffs or round.proven) and checks.are_required):
            return False
        is_open = not (round.is_past or run.has(f"{round.step}/checks") or run.has(f"{round.step}/review"))
        is_new = checks.is_new(draft.snapshot)
        if checked := checks.try_warm(f"{round.step}/warm-{turns}", draft.snapshot, may_run=is_open):
            round.checks, round.check_objections = checked.results, checks.objections(checked, draft.snapshot)
        rebutted = {each.finding_id.strip().upper() for each in draft.report.answers if each.action == "rebutted"}
        failing = {each.command for each in round.checks if not each.passed}
        # A writer that holds a test to be wrong must not be pressed to make it pass.
        is_contesting = any(each.id in rebutted and each.test and each.test.command in failing for each in round.proven)
        may_repair = is_open and is_new and not is_contesting and turns < TURNS_A_ROUND
        return run.has(_step(round, turns + 1)) or (may_repair and round.checks_fail)

    def _turn(self, round: Round, number: int) -> Draft:
        copies, step = self.copies, _step(round, number)
        question = Question(
            step=step,
            agent=self.run.spec.author or "",
            purpose=f"{'writing' if number == 1 else 'repairing what the checks found'}, round {round.number}",
            prompt="",
            shape=Report,
            worktree=copies.writer_copy.worktree.path,
            writes=True,
            protected=[name for name in _NEVER_EDITED if not self.run.settings.allow],
            check=round.require_answers if number == 1 else lambda report: None,
        )
        if self.run.has(step):
            draft = copies.writer_copy.write(round.snapshot, question)
        else:
            copies.checks.furnish(step, round.snapshot)
            prompt, memory = self._prompts(round, question.agent, is_repair=number > 1)
            with copies.writers_access(step) as access, copies.checks.emptying_fresh_copy():
                question = replace(question, prompt=prompt, memory=memory, access=access)
                draft = copies.writer_copy.write(round.snapshot, question)
        self._deliver(round, draft)
        return draft

    def _prompts(self, round: Round, agent: str, *, is_repair: bool) -> tuple[str, Memory]:
        """One for a writer that knows nothing, and one for a writer that still has its session."""
        # Another writer may have edited a denied file.
        denied = Patterns(self.run.spec.denied if ADAPTERS[agent].denies_quotes else ())
        readable = [each for each in self.diffs if not any(path in denied for path in each.change.paths)]
        diff, unshown = self.copies.within_budget(readable)
        values = {"round": round, "is_repair": is_repair, "is_first": self._last is None and not self.diffs}
        earlier = {"diff": diff, "unshown": unshown, "summaries": self._summaries, "further": self.further}
        subjects = [self.run.mask(each) for each in recent_subjects(self.run.repo, self.run.spec.base.head)]
        prompt = self.copies.render("implement", instruction=self.instruction, subjects=subjects, **values, **earlier)
        session = self.copies.writer_copy.session_of(self._last, agent)
        news = [each for each in self.further if each not in self._told]
        return prompt, Memory(session, self.copies.render("follow-up", further=news, **values) if session else "")

    def _deliver(self, round: Round, draft: Draft) -> None:
        """The patch is written after every draft, so that no ending can lose the work."""
        run, state, self._last = self.run, self.run.state, draft
        self.diffs = file_diffs(run.repo, self.copies.base, draft.snapshot)
        changed = [path for diff in self.diffs for path in diff.change.paths]
        self._told, self.further = self.further, further_instructions(run.spec, changed)
        write_durably(run.folder.path / PATCH, make_patch(run.repo, self.copies.base, draft.snapshot))
        # A turn that only met an obstacle describes no work, and a resume may remove the obstacle.
        is_idle = set(draft.touched) <= {*draft.undone, *draft.leaked}
        summary = "" if draft.blocker and is_idle else draft.report.summary.strip()
        if summary and summary not in self._summaries:
            # One that repeats an earlier summary and adds to it takes its place.
            self._summaries = [*(each for each in self._summaries if each not in summary), summary]
        state.rounds, state.snapshot, state.summary = round.number, draft.snapshot, " ".join(self._summaries)
        state.commit_message = as_message(draft.report.commit_message or "", run.mask) or state.commit_message
        state.files = list(map(counted, self.diffs))
        state.edited_tests = edited_tests(
            run.repo, run.spec.tested_from, draft.snapshot, self.own_changes(draft.snapshot)
        )
        self.misreported = _misreported(draft, self.diffs)
        if self.misreported:
            run.warn(f"Round {round.number}: {self.misreported}")
        if draft.strays:
            run.warn(f"Ignored by git or too large, so not in the patch but kept in the evidence: {some(draft.strays)}")
        run.save()


def _step(round: Round, turn: int) -> str:
    return f"{round.step}/author" + (f"-{turn}" if turn > 1 else "")


def counted(diff: FileDiff) -> FileChange:
    change, added, removed = diff.change, len(diff.lines("+")), len(diff.lines("-"))
    old = change.old_path if change.status == "renamed" else None
    return FileChange(path=change.path, status=change.status, added=added, removed=removed, renamed_from=old)


def _as_one(drafts: Sequence[Draft]) -> Draft:
    """The last draft, with the answers and the undone changes of the whole round."""
    merged = drafts[-1].model_copy(deep=True)
    merged.report.answers = [answer for draft in drafts for answer in draft.report.answers]
    merged.undone = list(dict.fromkeys(path for draft in drafts for path in draft.undone))
    return merged


def _misreported(draft: Draft, diffs: Sequence[FileDiff]) -> str:
    claimed = [path.removeprefix("./").rstrip("/") for path in draft.report.files_changed]
    known = [*(path for diff in diffs for path in diff.change.paths), *draft.touched, *draft.strays]
    unfounded = [place for place in claimed if not any(is_within(path, place) for path in known)]
    implied = {diff.change.old_path for diff in diffs if diff.change.status == "renamed"}
    unmentioned = [
        path
        for path in draft.touched
        if not (path in implied or is_lock(path) or any(is_within(path, place) for place in claimed))
    ]
    problems = [f"claims {some(unfounded)}, which git shows unchanged"] if unfounded else []
    if unmentioned:
        problems.append(f"does not mention changing {some(unmentioned)}")
    return f"the writer {' and '.join(problems)}." if problems else ""
