"""The copy in which an author writes. What it holds after a turn comes from git, not from the reply."""

import os
import shlex
import shutil
from collections.abc import Callable, Sequence

from ccbridge.agents.contract import Session
from ccbridge.checks.workspace import Workspace
from ccbridge.core.records import Record
from ccbridge.core.replies import Report
from ccbridge.core.secret_values import DISTINCTIVE_VALUE, mask_values
from ccbridge.core.secrets import MASK
from ccbridge.core.text import some
from ccbridge.repo.changes import Change, FileDiff, list_changes, make_patch
from ccbridge.repo.copies import Copy, trim_copies
from ccbridge.repo.git import SYMLINK
from ccbridge.repo.history import History
from ccbridge.repo.snapshots import ignored_paths, leads_out
from ccbridge.repo.worktrees import Worktree
from ccbridge.runs.run import Run
from ccbridge.runs.turns import Memory, Question, ask
from ccbridge.system.platform import remove_tree, write_durably


class KeptSession(Session):
    """Its transcript is named from the run's folder."""

    seat: str  # the agent and its copy: in another, the session would mislead
    size: int


class Draft(Record):
    report: Report
    snapshot: str
    touched: list[str] = []  # in this turn
    undone: list[str] = []  # paths that the author may not change
    leaked: list[str] = []  # undone too, because they held a secret
    strays: list[str] = []  # files that no snapshot can hold
    blocker: str | None = None
    session: KeptSession | None = None


def written_masks(diffs: Sequence[FileDiff]) -> list[str]:
    """The objection to work that has gained the mask: its author copied what it was shown in place of a secret."""
    gains = {
        diff.change.path: "\n".join(diff.lines("+")).count(MASK) - "\n".join(diff.lines("-")).count(MASK)
        for diff in diffs
        if MASK in diff.text
    }
    if sum(gains.values()) <= 0:
        return []
    return [f"`{MASK}` was written to {some([path for path in gains if gains[path] > 0])}, and is not a real value"]


class WriterCopy:
    def __init__(
        self,
        run: Run,
        may_change: Callable[[Change, str], bool],
        *,
        builds: bool = False,
        copied: Sequence[str] = (),
        denied: Sequence[str] = (),
        obstacle: Callable[[str, Sequence[str]], str | None] = lambda snapshot, oversized: None,
    ) -> None:
        """`may_change` gets a change and the snapshot that holds it. `obstacle` says why work cannot be delivered."""
        self.run, self.may_change, self._builds = run, may_change, builds
        self._obstacle = obstacle
        self.pinned: list[str] = []  # files that ccb has put in the work, and that must stay as they are
        # A credential file that is ignored today may have been committed once.
        untracked = [*ignored_paths(run.repo), *(each.path for each in run.spec.base.left_out)]
        private = [path for path in untracked if path in run.credentials or f"{path}/\0" in run.credentials]
        absent = () if builds else denied  # checks may need them
        history = History(run.repo, run.spec.base, [*denied, *private], absent)
        self.worktree = Copy(run.repo, run.spec.base, history, run.folder.path, warmest=builds)
        self.worktree.hidden += absent
        self.workspace = Workspace(self.worktree, run.settings, copied)
        self._save_unfinished()
        self._save_unfinished_of_first_release()

    def show(self, snapshot: str) -> None:
        self.workspace.show(snapshot)

    def look(self) -> str:
        snapshot = self.worktree.snapshot()
        if snapshot != self.workspace.shown:
            self.workspace.mark_used()
        return snapshot

    def write(self, start: str, question: Question[Report]) -> Draft:
        record = self.worktree.record

        def turn() -> Draft:
            self.show(start)
            self.workspace.mark_used()
            record.unsaved, record.touched = f"{question.step} {start}", True
            self.worktree.save()
            return self._collect(question, start, ask(self.run, question))

        draft = self.run.step(question.step, Draft, turn)
        if record.unsaved:
            record.unsaved = ""
            self.worktree.save()
        return draft

    def session_of(self, draft: Draft | None, agent: str) -> Session | None:
        """The session in which that draft was written, if it is whole and still fits."""
        if not (draft and (kept := draft.session) and kept.seat == self._seat(agent)):
            return None
        transcript = self.run.folder.path / kept.transcript
        is_whole = transcript.exists() and transcript.stat().st_size == kept.size
        return Session(id=kept.id, transcript=str(transcript), spent=kept.spent) if is_whole else None

    def masked(self, text: str) -> str:
        """Without the values that are too distinctive to be in the work by chance."""
        own_words = self.run.spec.own_words
        values = [value for value in self.workspace.private_values if value not in own_words]
        return mask_values(text, [value for value in values if len(value) >= DISTINCTIVE_VALUE and not value.isalpha()])

    def clear(self) -> None:
        """Give the copy up, once nothing in it can be lost."""
        self._save_unfinished()
        self.worktree.record.awaited = self.run.state.pending is not None
        self.worktree.release()
        trim_copies(self.run.settings.keep_gb * 10**9)

    def _seat(self, agent: str) -> str:
        return f"{agent} {self.worktree.folder.name}"

    def _save_unfinished(self) -> None:
        """Keep what a turn wrote before it was cut short, or before ccb was killed."""
        if record := self.worktree.record.unsaved:
            self._save_work(self.worktree, *record.split())
            self.worktree.record.unsaved = ""
            self.worktree.save()

    def _save_unfinished_of_first_release(self) -> None:
        worktree = Worktree(self.run.repo, self.run.folder.worktrees / "agents", self.run.spec.base)
        if (mark := worktree.folder / "unsaved").exists():
            self._save_work(worktree, *mark.read_text(encoding="utf-8").split())
        remove_tree(self.run.folder.worktrees)

    def _save_work(self, worktree: Worktree, step: str, start: str) -> None:
        if self.run.has(step) or not (worktree.index.exists() and worktree.path.exists()):
            return
        if (written := worktree.snapshot()) != start:
            patch = self.run.new_attempt(f"{step}/unfinished") / "changes.patch"
            write_durably(patch, make_patch(self.run.repo, self.run.spec.base.tree, written))
            self.run.warn(f"An unfinished turn begins anew in a resume. `git apply` takes its work from {patch}")
        self._keep_strays(worktree, step)

    def _collect(self, question: Question[Report], start: str, report: Report) -> Draft:
        run, worktree, step, memory = self.run, self.worktree, question.step, question.memory or Memory()
        report.files_changed = [worktree.from_root(path) for path in report.files_changed]
        named = [*report.files_changed, *map(worktree.from_root, memory.written)]
        named = [path for path in named if not self.workspace.is_copied(path)]
        written = snapshot = worktree.snapshot(named)
        touched = [change.path for change in list_changes(run.repo, start, written, renames=False)]
        undone = [
            change.path
            for change in list_changes(run.repo, run.spec.base.tree, written, renames=False)
            if not self.may_change(change, written)
            or change.path in run.credentials
            or (change.mode == SYMLINK and leads_out(worktree.path, change.path))
        ]
        altered = [path for path in touched if path in self.pinned]
        undone = [path for path in undone if path not in self.pinned]
        suspects = [path for path in touched if path not in undone and path not in altered]
        leaked = self.workspace.gaining_secrets(start, written, suspects, run.spec.own_words) if self._builds else []
        if undone or leaked or altered:
            snapshot = worktree.undo(written, undone, run.spec.base.tree)
            snapshot = worktree.undo(snapshot, [*leaked, *altered], start)
            (run.folder.path / step).mkdir(parents=True, exist_ok=True)
            patch = make_patch(run.repo, snapshot, written)
            patch = self.masked(patch.decode(errors="replace")).encode() if leaked else patch
            write_durably(run.folder.path / step / "undone.patch", patch)
        strays = self._keep_strays(worktree, step, named)
        if worktree.keep_stash(kept := run.folder.path / step / "stash.git"):
            show = f"git --git-dir {shlex.quote(str(kept))} log -p -m HEAD^..HEAD"
            run.warn(f"The writer left work in a stash. See it with: {show}")
        if snapshot == written and not any(path.endswith(".gitattributes") for path in touched):
            self.workspace.adopt(snapshot)
        undeliverable = self._obstacle(snapshot, worktree.oversized)
        return Draft(
            report=report,
            snapshot=snapshot,
            touched=touched,
            undone=[*undone, *altered],
            leaked=leaked,
            strays=strays,
            blocker=(report.blocker or "").strip() or self._submodule_blocker(step, strays) or undeliverable,
            session=self._keep(memory.session, question.agent) if memory.session else None,
        )

    def _keep(self, session: Session, agent: str) -> KeptSession:
        name, size = os.path.relpath(session.transcript, self.run.folder.path), os.path.getsize(session.transcript)
        return KeptSession(id=session.id, transcript=name, spent=session.spent, seat=self._seat(agent), size=size)

    def _keep_strays(self, worktree: Worktree, step: str, named: Sequence[str] = ()) -> list[str]:
        strays = [path for path in worktree.strays(named) if not self.workspace.is_copied(path)]
        for path in strays:
            kept = self.run.folder.path / step / "not-in-patch" / path
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.unlink(missing_ok=True)
            shutil.move(worktree.path / path, kept)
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
