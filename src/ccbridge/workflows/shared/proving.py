"""A finding becomes a test that ccb has seen fail. An agent writes it in a scratch copy; ccb runs it in a clean one."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from ccbridge.agents import ADAPTERS
from ccbridge.agents.contract import Restrictions
from ccbridge.checks.checker import Checker, Commands
from ccbridge.checks.protection import PROTECTED, has_test_name, is_lock
from ccbridge.checks.workspace import Workspace
from ccbridge.checks.writer_tools import forbidden_part
from ccbridge.core.decide import CheckResult
from ccbridge.core.errors import TurnFailure
from ccbridge.core.failure_text import loading_error, prints
from ccbridge.core.ledger import PROOF_OUTPUT_CHARACTERS, Entry, Proof
from ccbridge.core.patterns import Patterns, literal
from ccbridge.core.records import Record
from ccbridge.core.replies import InvalidReply, ProofOffer, Proofs
from ccbridge.core.secrets import MASK
from ccbridge.core.text import cut, one_line, some
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import Repo
from ccbridge.repo.keeping import keep
from ccbridge.runs.known_proofs import known_proofs
from ccbridge.runs.run import Run
from ccbridge.runs.turns import Question, ask
from ccbridge.system.process import Group
from ccbridge.system.spelling import join_command, without_folder
from ccbridge.workflows.shared.prompting import Prompts
from ccbridge.workflows.shared.recording import RunRecorder
from ccbridge.workflows.shared.reviewable import diff_about

_CUT_SHORT = ("timed out", "exit 124", "exit 137")  # by ccb, by `timeout`, or killed
_SAMPLE_LINES = 30
_TEXT_CHARACTERS = 8000
_TESTS_NAMED = 12


class Offered(Record):
    offers: list[ProofOffer]
    snapshot: str  # with the files that the agent added and ccb takes, and nothing else of its work
    added: list[str]


class Proved(Record):
    proofs: dict[str, Proof] = {}
    problem: str = ""  # why there are none


def restrictions_on_proofs(run: Run) -> Restrictions:
    """A model wrote the command, and every agent of the run may be shown what it prints."""
    rules = [ADAPTERS[name].restrictions(run.repo.root) for name in run.spec.readers]
    return Restrictions(
        unreadable=[*run.spec.denied, *(pattern for each in rules for pattern in each.unreadable)],
        unreadable_outside=[pattern for each in rules for pattern in each.unreadable_outside],
    )


def with_test(repo: Repo, snapshot: str, proof: Proof) -> str:
    return repo.edit_tree(snapshot, repo.versions(proof.tree, proof.files), missing_ok=True)


class Prover:
    def __init__(self, run: Run, agent: str, scratch: Workspace, clean: Workspace, commands: Commands) -> None:
        self.run, self.agent, self._commands = run, agent, commands
        self.recorder = RunRecorder(run, expects_failure=True)
        self._scratch = Checker(scratch, commands, self.recorder, " in the scratch copy")
        self._clean = Checker(clean, commands, self.recorder, " on a clean copy")
        own = ADAPTERS[agent].restrictions(run.repo.root)
        hidden = commands.restrictions
        self._rules = replace(own, unreadable=hidden.unreadable, unreadable_outside=hidden.unreadable_outside)
        self._ready: dict[Checker, tuple[str, CheckResult | None]] = {}  # the snapshot that each was set up for

    def warm_up(self, step: str, snapshot: str, group: Group) -> CheckResult | None:
        """Sets up the scratch copy. Returns the command that failed, if one did."""
        return self._set_up(self._scratch, f"{step}/scratch", snapshot, group)

    def prove(self, step: str, entries: Sequence[Entry], trees: tuple[str, str], round: int) -> list[Entry]:
        """`trees` are those before and after the change. Returns the findings whose test passed."""
        try:
            proved = self.run.step(step, Proved, partial(self._prove, step, entries, *trees))
        except TurnFailure as failure:
            if failure.kind == "quota":
                raise
            proved = self.run.step(step, Proved, partial(Proved, problem=one_line(str(failure), 400)))
        if proved.problem:
            self.run.warn(f"No test was written, so the findings stand unproved: {proved.problem}")
        for entry in entries:
            if entry.id in proved.proofs:
                entry.take_proof(proved.proofs[entry.id], round)
        return [entry for entry in entries if entry.proof and entry.proof.status == "not_reproduced"]

    def run_again(self, step: str, proof: Proof, snapshot: str) -> CheckResult:
        """The test as ccb saw it fail, whatever has become of its files."""

        def measure() -> CheckResult:
            failed = self._set_up(self._clean, f"{step}/clean", snapshot, self.run.group)
            return failed or self._run_on(step, proof.command, with_test(self.run.repo, snapshot, proof))

        return self.run.step(step, CheckResult, measure)

    def _set_up(self, checker: Checker, step: str, snapshot: str, group: Group) -> CheckResult | None:
        if checker not in self._ready or self._ready[checker][0] != snapshot:
            failed = checker.set_up(step, snapshot, group, from_nothing=checker is self._clean)
            checker.copy.keep_built()
            self._ready[checker] = snapshot, failed
        return self._ready[checker][1]

    def _prove(self, step: str, entries: Sequence[Entry], old: str, snapshot: str) -> Proved:
        run = self.run
        if "*" in self._rules.commands:
            return Proved(problem=f"Your settings forbid {self.agent} every command. Have the other agent review.")
        if not run.has(f"{step}/tests") and (failed := self.warm_up(step, snapshot, run.group)):
            return Proved(problem=_setup_problem(failed))
        with run.aside(partial(self._set_up, self._clean, f"{step}/clean", snapshot)) as job:
            offered = run.step(f"{step}/tests", Offered, partial(self._ask, f"{step}/tests", entries, old, snapshot))
            if any(offer.command for offer in offered.offers) and (failed := job.result()):
                return Proved(problem=_setup_problem(failed))
        self.recorder.end_stopped()
        offers = {offer.finding_id.strip().upper(): offer for offer in offered.offers}
        proofs = {}
        for entry in (each for each in entries if each.id in offers):
            judge = partial(self._judge, f"{step}/{entry.id}", offers[entry.id], offered, old, snapshot)
            proofs[entry.id] = run.step(f"{step}/{entry.id}", Proof, judge)
        return Proved(proofs=proofs)

    def _ask(self, step: str, entries: Sequence[Entry], old: str, snapshot: str) -> Offered:
        run, workspace, copy = self.run, self._scratch.workspace, self._scratch.copy
        files = run.repo.files(snapshot)
        kept_back = Patterns(
            [*PROTECTED, *self._rules.unreadable, *(literal(each.path) for each in run.spec.base.withheld)]
        )
        tests = _nearest_tests([path for path in files if has_test_name(path) and path not in kept_back], entries)
        sample = b"".join(run.repo.read_all(snapshot, tests[:1]).values())[:_TEXT_CHARACTERS]

        def require_all(reply: Proofs) -> None:
            for offer in reply.proofs:
                offer.files = list(map(copy.from_root, offer.files))
                offer.command = without_folder(copy.path, offer.command or "").replace(str(copy.path), ".").strip()
            answered = {offer.finding_id.strip().upper() for offer in reply.proofs}
            if silent := [entry.id for entry in entries if entry.id not in answered]:
                raise InvalidReply(f"`proofs` needs an entry for {', '.join(silent)}")

        def doubt(reply: Proofs) -> None:
            named = {path for offer in reply.proofs for path in offer.files}.difference(files)
            added = [path for path in named if self._may_take(path) and (copy.path / path).is_file()]
            for offer in reply.proofs:
                if not offer.why_not and (flaw := self._flaw(offer, added)):
                    raise InvalidReply(f"ccb cannot run the proof of {offer.finding_id}: {flaw}")

        prompt = Prompts.of(run).render(
            "prove",
            entries=entries,
            diff=diff_about(run.repo, run.spec, (old, snapshot), [entry.file for entry in entries]),
            setup=list(map(join_command, self._commands.setup)),
            commands=list(map(join_command, self._commands.checks)),
            has_shell=workspace.has_shell(self._rules),
            tests=tests,
            sample="\n".join(sample.decode(errors="replace").splitlines()[:_SAMPLE_LINES]),
            taken=self._taken(),
        )
        workspace.show(snapshot)
        workspace.mark_used()
        copy.record.touched = True
        copy.save()
        logs = run.folder.path / step / "commands"
        with workspace.serving(workspace.access(self._rules), self._rules, logs) as access:
            question = Question(step, self.agent, "proving findings", prompt, Proofs, copy.path, writes=True)
            reply = ask(run, replace(question, access=access, check=require_all, doubt=doubt))
        named = [path for offer in reply.proofs for path in offer.files]
        written = copy.snapshot(named)
        changes = list_changes(run.repo, snapshot, written, renames=False)
        added = [c.path for c in changes if c.status == "added" and c.mode.startswith("100") and c.path in named]
        leaked = workspace.gaining_secrets(snapshot, written, added, run.spec.own_words)
        added = [path for path in added if self._may_take(path) and path not in leaked]
        return Offered(offers=reply.proofs, snapshot=copy.undo(snapshot, added, written), added=added)

    def _may_take(self, path: str) -> bool:
        protected = Patterns([*PROTECTED, *self.run.settings.protect, *self._rules.uneditable])
        return path not in protected and path not in self.run.credentials and path not in self._taken()

    def _taken(self) -> list[str]:
        """The files of other findings' tests, which the snapshot may lack."""
        entries = [
            *self.run.state.findings,
            *(each.entry for each in known_proofs(self.run.repo) if not each.passed_with),
        ]
        return sorted({path for entry in entries if entry.test for path in entry.test.files})

    def _flaw(self, offer: ProofOffer, added: Collection[str]) -> str | None:
        if not (offer.files and offer.command and (offer.fails_with or "").strip()):
            return "it needs `files`, `command` and `fails_with`, or else `why_not`"
        if others := [path for path in offer.files if path not in added]:
            return f"{some(others)} is no new file that ccb can take: old, missing, ignored, protected or taken"
        part = forbidden_part(offer.command, self._rules.commands)
        return part and f"the user's settings forbid `{part}`"

    def _judge(self, step: str, offer: ProofOffer, offered: Offered, old: str, snapshot: str) -> Proof:
        repo = self.run.repo
        if flaw := self._flaw(offer, offered.added):
            return Proof(status="untestable", reason=(offer.why_not or "").strip() or f"No test could be run: {flaw}.")
        sources = {
            path: each.decode(errors="replace") for path, each in repo.read_all(offered.snapshot, offer.files).items()
        }
        text = "\n".join(
            f"--- {path}\n{cut(source, _TEXT_CHARACTERS // len(sources))}" for path, source in sources.items()
        )
        proof = Proof(
            status="reproduced", command=offer.command or "", files=list(sources), tree=offered.snapshot, text=text
        )
        proof.fails_with = (offer.fails_with or "").strip()
        keep(repo, [proof.tree])
        self._set_up(self._clean, f"{step}/clean", snapshot, self.run.group)
        result = self._run_on(f"{step}/run", proof.command, with_test(repo, snapshot, proof))
        proof.output, proof.passed_on = cut(result.output, PROOF_OUTPUT_CHARACTERS), snapshot if result.passed else ""
        foretold = partial(prints, foretold=offer.fails_with or "", sources=[*sources.values(), proof.command])
        output = self._whole_output(result)
        if result.passed and not foretold(output):
            return proof.model_copy(update={"status": "not_reproduced", "reason": (offer.why_not or "").strip()})
        if not result.log or result.summary in _CUT_SHORT:
            problem = f"did not finish ({result.summary})"
        elif result.passed:
            problem = "prints the failure but exits with 0"
        elif rewritten := [path for path in self._clean.copy.modified() if not is_lock(path)]:
            problem = f"changes {some(rewritten)} as it runs"
        elif not foretold(output):
            problem = f"fails without printing {offer.fails_with!r}"
        elif MASK in text:
            problem = "holds a masked value"
        elif self._fails_without(f"{step}/without", proof.command, snapshot, foretold):
            problem = "fails in the same way without its files"
        elif (line := loading_error(output)) and not self._passes_on(f"{step}/before", proof, old):
            problem = f"does not load ({one_line(line)})"
        else:
            return proof
        return proof.model_copy(update={"status": "untestable", "reason": f"The test proves nothing: it {problem}."})

    def _fails_without(self, step: str, command: str, snapshot: str, foretold: partial[bool]) -> bool:
        result = self._run_on(step, command, snapshot, " without the test, where any other result will do")
        return not result.passed and foretold(self._whole_output(result))

    def _passes_on(self, step: str, proof: Proof, old: str) -> bool:
        """If so, the change is what broke the loading, or the error is the code's own."""
        if self._set_up(self._clean, step, old, self.run.group):
            return False
        return self._run_on(step, proof.command, with_test(self.run.repo, old, proof), " before the change").passed

    def _run_on(self, step: str, command: str, tree: str, where: str = " on a clean copy") -> CheckResult:
        self._clean.workspace.show(tree)
        return Checker(self._clean.workspace, self._commands, self.recorder, where).run_proof(
            step, command, tree, self.run.group
        )

    def _whole_output(self, result: CheckResult) -> str:
        log = self.run.folder.path / result.log
        return without_folder(self._clean.copy.path, log.read_text(encoding="utf-8")) if log.is_file() else ""


def _setup_problem(failed: CheckResult) -> str:
    return f"The setup command `{failed.command}` fails ({failed.summary}: {one_line(failed.output[-400:], 400)})."


def _nearest_tests(tests: Sequence[str], entries: Sequence[Entry]) -> list[str]:
    """Existing tests to take the style from: first those named like a faulted file, then those nearest to one."""
    faulted = [entry.file for entry in entries if entry.file]
    stems = [os.path.basename(path).partition(".")[0] for path in faulted]

    def nearness(test: str) -> tuple[bool, int]:
        shared = (len(os.path.commonpath([test, path.lstrip("/")])) for path in faulted)
        return any(stem in os.path.basename(test) for stem in stems), max(shared, default=0)

    return sorted(tests, key=nearness, reverse=True)[:_TESTS_NAMED]
