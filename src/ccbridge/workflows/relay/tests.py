"""Tests the tests: the old ones on the new code, and the new ones on the old code.

All of it runs in the warm copy, once a round's checks pass and before its review. A round's findings come from the
journal alone, so a replay gives them the same ids.
"""

import hashlib
import re
from collections.abc import Sequence
from functools import partial

from ccbridge.checks.mixing import Mix
from ccbridge.core.decide import Checked, CheckResult
from ccbridge.core.ledger import Cited, Entry
from ccbridge.core.records import Record
from ccbridge.core.text import cut, some
from ccbridge.repo.changes import Change
from ccbridge.workflows.relay.copies import RelayCopies
from ccbridge.workflows.shared.findings import measured_finding
from ccbridge.workflows.shared.loop import Round

_PASSED_BEFORE = "The checks passed before the change too"
_OUTPUT_CHARACTERS = 4_000


class Tested(Record):
    edits: str = ""  # a digest of the edits that the findings are about
    failure: str = ""  # a digest of how the old tests fail with them
    findings: list[Cited] = []
    still_pass: str = ""  # the old files with which the checks pass too
    fail_on_old_code: bool = False
    warning: str = ""


class _Earlier(Record):
    entries: list[Entry]


class Tests:
    def __init__(self, copies: RelayCopies) -> None:
        self.copies, self.run = copies, copies.run
        self.still_pass = self.warning = ""  # of the present round
        self.fail_on_old_code = False
        self._raised = ""  # the edits of the last finding, while they stay the same
        self._failure = ""
        self._earlier = self._of_first_release()

    def inspect(self, round: Round, changes: Sequence[Change]) -> list[Cited]:
        run, step, checks = self.run, f"{round.step}/tests", self.copies.checks
        commands = [*run.spec.setup, *run.spec.checks]
        worktree = self.copies.writer_copy.worktree
        mix = partial(Mix, worktree, run.spec.tested_from, round.snapshot, changes, commands, checks.baseline)
        is_open = not (round.is_past or run.has(f"{round.step}/review"))
        if run.has(step) or (is_open and changes and run.spec.checks and self._checks_pass(round)):
            tested = run.step(step, Tested, lambda: self._measure(round, mix()))
            checks.recall_probes(step)
        else:
            # An edit that is taken back and made again is a new one.
            tested = Tested(edits=self._digest(mix()) if self._raised else "")
        if tested.findings or tested.edits != self._raised:
            self._raised, self._failure = tested.edits if tested.findings else "", tested.failure
        self.still_pass, self.warning = tested.still_pass, tested.warning
        self.fail_on_old_code = tested.fail_on_old_code
        if not round.is_past:
            self._warn()
        earlier = [Cited.model_validate(dict(each)) for each in self._earlier if each.round == round.number]
        return [*earlier, *tested.findings]

    def _checks_pass(self, round: Round) -> bool:
        """The warm copy may be at fault. Then the fresh one can still accept the work, so its word counts."""
        if round.checks and not round.checks_fail:
            return True
        with self.copies.checks.confirming(f"{round.step}/checks", round.snapshot) as job:
            return job.result().passed

    def _measure(self, round: Round, mix: Mix) -> Tested:
        tested, step = Tested(edits=self._digest(mix)), f"{round.step}/tests"
        if mix.restored and (tested.edits != self._raised or self._failure):
            old = self.copies.checks.probe(f"{step}/old-tests", mix.old_tests(), "with the old tests")
            if not old.passed:
                # A ruling covers the failure that it was about. New code may break more behind the same edit.
                tested.failure = _failure_digest(old)
                if (tested.edits, tested.failure) != (self._raised, self._failure):
                    tested.findings = [_old_tests_fail(mix.restored, old, self.copies.checks.baseline)]
            elif silenced := self._silenced(step, mix, round.snapshot):
                tested.findings = [_cannot_fail(mix.restored_harness, silenced)]
            else:
                tested.still_pass = some(mix.restored_versions, 20)
        tested.warning = (
            "" if round.proven or self.run.spec.is_last_review else self._what_they_miss(step, mix, round.snapshot)
        )
        tested.fail_on_old_code = not tested.warning and self.run.has(f"{step}/old-code")
        self.copies.writer_copy.show(round.snapshot)
        return tested

    def _silenced(self, step: str, mix: Mix, snapshot: str) -> list[CheckResult]:
        """The checks that an edited script keeps from failing. While the code is right, only broken tests show it."""
        if not mix.restored_harness or (broken := mix.with_broken_tests(snapshot)) == snapshot:
            return []
        probe = self.copies.checks.probe
        now = probe(f"{step}/broken", broken, "with tests broken on purpose")
        if not (passing := {result.command for result in now.results if result.passed}):
            return []
        where = "with tests broken on purpose, and the old scripts"
        before = probe(f"{step}/broken-old", mix.with_broken_tests(mix.old_tests()), where)
        return [result for result in before.results if not result.passed and result.command in passing]

    def _what_they_miss(self, step: str, mix: Mix, snapshot: str) -> str:
        """Nothing, when some check fails without the change. Failing to compile or to import counts."""
        checks = self.copies.checks
        if not checks.baseline.passed:
            return ""
        reasons, is_sure = [], not mix.untried
        if mix.has_new_tests:
            if (tree := mix.old_code()) == snapshot:
                return f"{_PASSED_BEFORE}. It touches only tests and what they need, so none tells old code from new."
            if not checks.probe(
                f"{step}/old-code", tree, "on the old code, where it should fail", stops_early=True
            ).passed:
                return ""
            given = f", given the new {some(mix.manifests)}" if mix.manifests else ""
            reasons, is_sure = [f"they also pass with the new tests on the old code{given}"], is_sure and not given
        if mix.untried:
            reasons.append(f"ccb cannot run the new tests inside {some(mix.untried)} on the old code")
        reason = "; ".join(reasons) or "ccb found no new or changed test"
        return f"{_PASSED_BEFORE}, and {'show' if is_sure else 'may show'} nothing about it: {reason}."

    def _warn(self) -> None:
        """In place of an earlier round's warning."""
        state = self.run.state
        with self.run.lock:
            state.warnings = [each for each in state.warnings if each == self.warning or _PASSED_BEFORE not in each]
        if self.warning:
            self.run.warn(self.warning)

    def _digest(self, mix: Mix) -> str:
        return hashlib.sha256(ascii([mix.edits, self.run.spec.checks]).encode()).hexdigest()

    def _of_first_release(self) -> list[Entry]:
        """It found these by patterns and journalled none. Without them, later findings would get other ids."""
        entries = [
            entry
            for entry in self.run.state.findings
            if entry.round and entry.raised_by == ["ccb"] and entry.title.startswith("The existing test ")
        ]
        if not (entries or self.run.has("earlier-test-findings")):
            return []
        return self.run.step("earlier-test-findings", _Earlier, lambda: _Earlier(entries=entries)).entries


def _failure_digest(checked: Checked) -> str:
    """Without times, addresses and the order of lines, which vary from run to run."""
    output = "\n".join(result.output for result in checked.results if not result.passed)
    lines = sorted(set(re.sub(r"0x\w+|\d+", "", output).splitlines()))
    return hashlib.sha256(ascii(lines).encode()).hexdigest()


def _old_tests_fail(paths: list[str], old: Checked, baseline: Checked) -> Cited:
    failed = [result for result in old.results if not result.passed]
    before = {result.command for result in baseline.results if not result.passed}
    again = [f"`{result.command}`" for result in failed if result.command in before]
    return measured_finding(
        "medium",
        paths[0],
        f"The checks pass only with the changes to {some(paths, 3)}",
        f"ccb took back the changes to the tests and to what runs them ({some(paths, 20)}), kept the new code, and "
        f"the checks failed.{f' {some(again)} failed before the change too.' if again else ''}\n\n{_outputs(failed)}",
        "This is right only if the task changes what each failing test asserted. If not, restore it and fix the code.",
    )


def _cannot_fail(paths: list[str], failed: list[CheckResult]) -> Cited:
    return measured_finding(
        "medium",
        paths[0],
        f"With the changes to {some(paths, 3)}, the checks pass on broken tests",
        f"ccb broke files on purpose, and {some([f'`{each.command}`' for each in failed])} still passed. "
        f"Without the changes, the same damage fails:\n\n{_outputs(failed)}",
        "Restore what runs the tests and reports their failure, unless the task asks to stop that.",
    )


def _outputs(failed: list[CheckResult]) -> str:
    share = _OUTPUT_CHARACTERS // len(failed)
    return "\n\n".join(f"`{each.command}`: {each.summary}\n{cut(each.output.strip(), share)}" for each in failed)
