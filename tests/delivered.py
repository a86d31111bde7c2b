"""Stored relays with real snapshots, and `ccb` run on them in this process."""

from contextlib import chdir

from click.testing import CliRunner
from portable import require_sh
from project import Project

from ccbridge.cli.main import ccb
from ccbridge.core.blocks import items
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.changes import list_changes, make_patch
from ccbridge.repo.git import Repo
from ccbridge.repo.keeping import keep
from ccbridge.repo.worktrees import Worktree
from ccbridge.runs.store import PATCH, create_run
from ccbridge.workflows.registry import state_of
from ccbridge.workflows.relay.prepare import prepare
from ccbridge.workflows.relay.records import Commit, FileChange, RelayRequest, RelayState


class Stepped(RelayState):
    """Fills the hooks that a run with steps does. A test puts it in the place of `records.STATE`."""

    done: list[Commit] = []
    lacking: str = ""

    @property
    def commits(self):
        return self.done

    @property
    def shortfall(self):
        return self.lacking

    def describe(self, common):
        return [*super().describe(common), ("Steps", items(each.message for each in self.done))]


def lines(**changed):
    """Twenty lines, of which `l3="x"` changes the third."""
    return "".join(f"{changed.get(f'l{number}', f'line {number}')}\n" for number in range(1, 21))


def invoke(app, *arguments):
    with chdir(app.root):
        return CliRunner().invoke(ccb, arguments, catch_exceptions=False)


def hook(app, name, script):
    require_sh()
    app.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (app.root / ".git/hooks" / name).chmod(0o755)


class StoredRelay:
    def __init__(self, app, *steps, **fields):
        """Each step is the files that it writes; None deletes one."""
        self.app, self.repo = app, Repo(app.root)
        with chdir(app.root):
            self.spec = prepare(self.repo, RelayRequest(task="The task", no_checks=True))
        self.folder = create_run(self.repo, self.spec, "The task", {"task.md": ""})
        self.copy = Worktree(self.repo, app.root.parent / f"copy-{self.folder.id}", self.spec.base)
        self.copy.reset(self.spec.base.tree)
        self.grow(*steps, **fields)

    @property
    def state(self):
        return state_of(self.folder)

    def grow(self, *steps, outcome="accepted", **fields):
        state, base = self.state, self.spec.base.tree
        state.follow_up()
        for files in steps:
            for name in (name for name, content in files.items() if content is None):
                (self.copy.path / name).unlink()
            Project(self.copy.path).write({name: content for name, content in files.items() if content is not None})
            state.snapshot = self.copy.snapshot()
            keep(self.repo, [base, state.snapshot])
            if isinstance(state, Stepped):
                state.done.append(Commit(snapshot=state.snapshot, message=f"Step {len(state.done) + 1}"))
        (self.folder.path / PATCH).write_bytes(make_patch(self.repo, base, state.snapshot))
        changes = list_changes(self.repo, base, state.snapshot)
        state.files = [FileChange(path=each.path, status=each.status, added=1, removed=0) for each in changes]
        self.folder.save(state.model_copy(update={"outcome": Outcome(outcome), **fields}))

    def apply(self, *flags, code=0):
        done = invoke(self.app, "apply", self.folder.id, *flags)
        assert done.exit_code == code, done.output
        return done.output
