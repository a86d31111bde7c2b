"""The author's desk: an isolated worktree. What it holds after a turn comes from git, not from the reply."""

import shutil
from collections.abc import Callable, Sequence

from ccbridge.core.records import Record
from ccbridge.core.replies import Report
from ccbridge.core.text import some
from ccbridge.repo.changes import list_changes, make_patch
from ccbridge.repo.git import SYMLINK
from ccbridge.repo.snapshots import leads_out
from ccbridge.repo.worktrees import Worktree, retire
from ccbridge.runs.run import Run
from ccbridge.runs.turns import Question, ask
from ccbridge.system import remove_tree, write_durably


class Draft(Record):
    report: Report
    snapshot: str
    touched: list[str] = []  # in this turn
    undone: list[str] = []  # paths that the author may not change
    strays: list[str] = []  # files that no snapshot can hold
    blocker: str | None = None


class Desk:
    def __init__(self, run: Run, may_change: Callable[[str], bool]) -> None:
        self.run, self.may_change = run, may_change
        self.worktree = Worktree(run.repo, run.folder.worktrees / "agents", run.spec.base)
        self._shown: str | None = None
        self._unsaved = self.worktree.folder / "unsaved"  # exists while the worktree may hold the only copy of work
        self._save_unfinished()
        if not self.worktree.index.exists():  # a kill cut its removal short, and no reset would notice what is left
            remove_tree(self.worktree.folder)

    def show(self, snapshot: str) -> None:
        if self._shown != snapshot:
            self.worktree.reset(snapshot)
            self._shown = snapshot

    def look(self) -> str:
        self._shown = self.worktree.snapshot()
        return self._shown

    def write(self, start: str, question: Question[Report]) -> Draft:
        def turn() -> Draft:
            self.show(start)
            self._shown = None
            write_durably(self._unsaved, f"{question.step} {start}")
            return self._collect(question.step, start, ask(self.run, question))

        draft = self.run.step(question.step, Draft, turn)
        self._unsaved.unlink(missing_ok=True)
        return draft

    def clear(self) -> None:
        """Remove the run's worktrees, once nothing in them can be lost."""
        self._save_unfinished()
        if not self.run.state.pending:  # a caller that was asked for a review will read them
            retire(self.run.repo, self.run.folder.worktrees)

    def _save_unfinished(self) -> None:
        """Keep what a turn wrote before it was cut short, or before ccb was killed."""
        if not self._unsaved.exists():
            return
        step, start = self._unsaved.read_text(encoding="utf-8").split()
        written = self.worktree.snapshot()
        if written != start and step not in self.run.journal.results:
            patch = self.run.new_attempt(f"{step}/unfinished") / "changes.patch"
            write_durably(patch, make_patch(self.run.repo, self.run.spec.base.tree, written))
            self.run.warn(f"The work of an unfinished turn is saved in {patch}")
        self._keep_strays(step)
        self._unsaved.unlink()

    def _collect(self, step: str, start: str, report: Report) -> Draft:
        run, worktree = self.run, self.worktree
        written = snapshot = worktree.snapshot()
        undone = [
            change.path
            for change in list_changes(run.repo, run.spec.base.tree, written, renames=False)
            if not self.may_change(change.path)
            or change.path in run.credentials
            or (change.mode == SYMLINK and leads_out(worktree.path, change.path))
        ]
        if undone:
            snapshot = worktree.undo(written, undone)
            (run.folder.path / step).mkdir(parents=True, exist_ok=True)
            write_durably(run.folder.path / step / "undone.patch", make_patch(run.repo, snapshot, written))
        strays = self._keep_strays(step)
        if not undone:  # it holds the snapshot already, so the reviewer needs no reset
            worktree.refresh_git_folder()
            self._shown = snapshot
        blocker = (report.blocker or "").strip() or self._submodule_blocker(step, strays)
        touched = [change.path for change in list_changes(run.repo, start, written, renames=False)]
        report.files_changed = [path.removeprefix(f"{worktree.path}/") for path in report.files_changed]
        return Draft(report=report, snapshot=snapshot, touched=touched, undone=undone, strays=strays, blocker=blocker)

    def _keep_strays(self, step: str) -> list[str]:
        strays = [path for path in self.worktree.strays() if not path.endswith("/")]
        for path in strays:
            kept = self.run.folder.path / step / "not-in-patch" / path
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.unlink(missing_ok=True)
            shutil.move(self.worktree.path / path, kept)
        return strays

    def _submodule_blocker(self, step: str, strays: Sequence[str]) -> str | None:
        folders = tuple(f"{path}/" for path in self.run.spec.base.absent_submodules)
        inside = [path for path in strays if path.startswith(folders)]
        if not inside:
            return None
        return (
            f"The author wrote {some(inside)} inside a submodule that is not checked out. The files are kept in "
            f"{self.run.folder.path / step / 'not-in-patch'}. Run `git submodule update --init`, then start again."
        )
