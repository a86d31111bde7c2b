"""What a relay's lead, writer and reviewer share: the two copies, the checks, the protected files and the prompts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property, partial

from ccbridge.agents import ADAPTERS
from ccbridge.agents.contract import Access
from ccbridge.checks.copied import find_copied
from ccbridge.checks.protection import Protection, only_ticks
from ccbridge.checks.workspace import Workspace
from ccbridge.core.patterns import Patterns
from ccbridge.core.text import some
from ccbridge.repo.changes import Change, FileDiff
from ccbridge.repo.copies import Copy
from ccbridge.repo.git import Repo
from ccbridge.repo.obstacles import explain, foresee
from ccbridge.repo.snapshots import MAX_NEW_FILES, MAX_TURN_BYTES
from ccbridge.runs.run import Run
from ccbridge.system.spelling import join_command
from ccbridge.workflows.relay.checks import RunChecks
from ccbridge.workflows.relay.records import RelaySpec, RelayState
from ccbridge.workflows.shared.prompting import Prompts
from ccbridge.workflows.shared.reviewable import diff_about
from ccbridge.workflows.shared.writing import WriterCopy

DIFF_CHARACTERS = 200_000
_REVIEWED_CHARACTERS = 20_000  # past this, a fix is shown only the diff of the faulted files


class RelayCopies(ExitStack):
    """On exit, the copies are given up."""

    def __init__(self, run: Run[RelaySpec, RelayState]) -> None:
        super().__init__()
        spec, repo = run.spec, run.repo
        self.run, self.base = run, spec.base.tree
        self.files = cache(partial(repo.files, self.base))
        self.protection = Protection(spec.protected, run.settings.allow, self.files)
        self._adapter = ADAPTERS[spec.author or ""]
        self.restrictions = self._adapter.restrictions(repo.root)
        self._uneditable = Protection(self.restrictions.uneditable, ())
        copied = find_copied(repo, spec.base, run.settings.copied)
        unreadable = Patterns(self.restrictions.unreadable)
        denied = [path for path in self.files() if path in unreadable] if self.restrictions.unreadable else []
        obstacle = partial(_reasons_not_to_go_on, repo, spec)
        self.writer_copy = WriterCopy(
            run, self._may_change, builds=True, copied=copied, denied=denied, obstacle=obstacle
        )
        self.callback(self.writer_copy.clear)
        self._fresh = Copy(repo, spec.base, self.writer_copy.worktree.history, None, warmest=False)
        self.callback(self._fresh.release)
        self.checks = RunChecks(run, self.writer_copy.workspace, Workspace(self._fresh, run.settings, copied))
        self.out_of_scope = list(spec.out_of_scope)

    def access(self) -> Access:
        # The writer gets the instruction and the findings, in which another agent could quote what it is denied.
        return self.writer_copy.workspace.access(self.restrictions if self._adapter.denies_quotes else None)

    @contextmanager
    def writers_access(self, step: str) -> Iterator[Access]:
        logs = self.run.folder.path / step / "commands"
        with self.writer_copy.workspace.serving(self.access(), self.restrictions, logs) as access:
            yield access

    def render(self, name: str, **values: object) -> str:
        spec = self.run.spec
        return Prompts.of(self.run).render(
            name,
            spec.reviewers[0] if name == "review-work" else None,
            commands=spec.required_checks,
            setup=[join_command(argv) for argv in spec.setup],
            baseline=self.checks.baseline,
            failed_setup=self.checks.failed_setup,
            has_shell=self.writer_copy.workspace.has_shell(self.restrictions),
            has_own_shell=self._adapter.has_own_shell,
            copied=self.writer_copy.workspace.copied,
            allowed=", ".join(pattern.removeprefix("/") for pattern in spec.settings.allow),
            out_of_scope=self.out_of_scope,
            reviewed=self._reviewed_change,
            **values,
        )

    @cached_property
    def _reviewed_change(self) -> str:
        spec, files = self.run.spec, self.run.spec.needs_changing
        if spec.reviewed_from is None:
            return ""
        whole = diff_about(self.run.repo, spec, (spec.reviewed_from, self.base), None)
        is_long = len(whole) > _REVIEWED_CHARACTERS
        return diff_about(self.run.repo, spec, (spec.reviewed_from, self.base), files) if is_long else whole

    def within_budget(self, diffs: Sequence[FileDiff]) -> tuple[str, list[str]]:
        """The diffs that fit in a request, and the paths that the agent must open itself."""
        shown, unshown, size = [], [], 0
        for diff in diffs:
            if size + len(diff.text) <= DIFF_CHARACTERS:
                shown.append(diff.text)
                size += len(diff.text)
            else:
                unshown.append(diff.change.path)
        return self.writer_copy.masked("".join(shown)), unshown

    def _may_change(self, change: Change, snapshot: str) -> bool:
        if change.path in self._uneditable:
            return False
        if change.path not in self.protection:
            return True
        if change.status != "modified" or not change.path.lower().endswith((".md", ".markdown", ".txt")):
            return False
        return only_ticks(*(self.run.repo.read(tree, change.path) or b"" for tree in (self.base, snapshot)))


def _reasons_not_to_go_on(repo: Repo, spec: RelaySpec, snapshot: str, oversized: Sequence[str]) -> str | None:
    """Work that cannot be delivered stops the run before it is checked and reviewed."""
    if oversized:
        return (
            f"The writer left more than {MAX_TURN_BYTES // 10**6} MB or {MAX_NEW_FILES:,} files in one turn, so ccb "
            f"took {some(list(oversized))} out of the work and kept the rest. Say whether the task can do without."
        )
    problems = foresee(repo, spec.base.tree, snapshot, spec.settings.credentials(), must_write=spec.apply)
    if not problems:
        return None
    return f"This work could not be applied. {explain(problems)} Then resume, or tell the writer what to do instead."
