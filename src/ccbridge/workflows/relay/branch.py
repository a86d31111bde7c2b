"""Deliver a relay's work as a branch. The checkout, the index and the current branch are left alone."""

from collections.abc import Callable

from ccbridge.checks.private_values import project_mask
from ccbridge.core.errors import UsageError
from ccbridge.core.records import Record
from ccbridge.core.text import some
from ccbridge.repo.apply import DoesNotApply
from ccbridge.repo.branching import checked_out, move_branch, require_free, require_git, tip_of, write_commits
from ccbridge.repo.commit_trees import changed_between, replay, require_committable, starting_tree, tree_of
from ccbridge.repo.git import GitError, Repo
from ccbridge.repo.users_git import UsersGit
from ccbridge.runs.store import RunFolder, load, to_json
from ccbridge.system.platform import write_durably
from ccbridge.workflows.relay import messages
from ccbridge.workflows.relay.records import Committed, RelaySpec, RelayState

_INTENT = "branching.json"


class BranchIntent(Record):
    """Stored before the ref moves, so that after a kill the branch is known as the run's own."""

    name: str
    committed: Committed
    notes: list[str]


def branch_work(
    repo: Repo, folder: RunFolder, spec: RelaySpec, state: RelayState, name: str, save: Callable[[], None]
) -> None:
    require_git(repo, "--branch")
    if (file := folder.path / _INTENT).exists():
        intent = load(file, BranchIntent)
        if tip_of(repo, intent.name) == intent.committed.commit and state.branched != intent.committed:
            _record(state, intent)
    earlier = _own_branch(repo, state, name)
    git = UsersGit(repo)
    try:
        intent = _build(git, spec, state, name, earlier)
        write_durably(file, to_json(intent))
        if intent.committed.commit != (expected := earlier.commit if earlier else None):
            move_branch(git, name, intent.committed.commit, expected, f"ccb: run {folder.id}")
    except GitError as error:
        raise DoesNotApply(
            f"No branch was changed, and the run keeps its work ({error}). "
            f"Fix that, then use `ccb apply {folder.id} --branch NAME`."
        ) from error
    _record(state, intent)
    state.partial, state.undelivered = bool(state.shortfall), ""
    save()
    file.unlink()


def _record(state: RelayState, intent: BranchIntent) -> None:
    state.branch, state.branched = intent.name, intent.committed
    state.warnings += intent.notes


def _own_branch(repo: Repo, state: RelayState, name: str) -> Committed | None:
    """What an earlier delivery left there. Any other name must be free."""
    tip, other = tip_of(repo, name), f"Use `ccb apply {state.run} --branch NAME` with another name."
    if not (tip and state.branched and name == state.branch):
        try:
            require_free(repo, name)
        except UsageError as error:
            raise UsageError(f"{error} The run keeps its work for `ccb apply {state.run} --branch NAME`.") from None
        return None
    if tip != state.branched.commit:
        raise UsageError(f"The branch {name} has moved since ccb made it, and ccb overwrites none. {other}")
    if not state.is_on_branch and name in checked_out(repo):
        there = f"Switch away from it or, if it is checked out here, use `ccb apply {state.run} --commit`."
        raise UsageError(f"The branch {name} is checked out, so ccb does not move it. {there} {other}")
    return state.branched


def _build(git: UsersGit, spec: RelaySpec, state: RelayState, name: str, earlier: Committed | None) -> BranchIntent:
    repo, notes = git.repo, list[str]()
    old = earlier.snapshots[-1] if earlier else spec.base.tree
    parent, start = (earlier.commit, None) if earlier else _start(git, spec, state, notes)
    known = tree_of(repo, parent)
    tree, steps = start or known, []
    for commit in state.commits_after(earlier):
        require_committable(repo, spec.base, old, commit.snapshot)
        replayed = replay(repo, old, commit.snapshot, tree)
        if replayed.conflicts:
            problem = f"the run's change to {some(replayed.conflicts)} does not fit where the branch would start"
            raise DoesNotApply(" ".join([f"No branch was changed: {problem}.", *notes, "Use a plain `ccb apply`."]))
        if replayed.tree != tree:
            steps.append((replayed.tree, commit.message))
        old, tree = commit.snapshot, replayed.tree
    hide = project_mask(repo, spec.base, spec.settings.credentials(), spec.base.tree)
    commits = [(start, messages.uncommitted(state.run))] if start and start != known else []
    for number, (tree, text) in enumerate(steps, 1):
        commits.append((tree, messages.final(state, text, hide, is_last=number == len(steps))))
    git.take_trees([tree for tree, _ in commits], known)
    if (tip := write_commits(git, parent, commits)) is None:
        raise DoesNotApply("No branch was made, because the run's work leaves nothing to commit.")
    return BranchIntent(name=name, committed=state.committed_as(tip), notes=notes)


def _start(git: UsersGit, spec: RelaySpec, state: RelayState, notes: list[str]) -> tuple[str | None, str | None]:
    """The commit that the branch sits on and, if that is the run's own, the tree that the run began from."""
    repo, base = git.repo, spec.base
    if base.head and not git.has_history(base.head):
        # Without it, nothing tells the uncommitted work from what has replaced that commit.
        notes.append(
            "The commit that the run began from is gone, so its change alone is merged onto HEAD. "
            "Run your checks on the result."
        )
        return repo.resolve("HEAD^{commit}"), None
    committed = tree_of(repo, base.head)
    start = starting_tree(repo, base, committed, changed_between(repo, base.tree, state.commits[-1].snapshot))
    if start.tree != committed:
        notes.append(
            "The branch's first commit holds the work that was uncommitted when the run began "
            f"({some(sorted(changed_between(repo, committed, start.tree)))}). Commit or stash it before you switch."
        )
    if start.left_out:
        notes.append(f"Uncommitted changes to {some(start.left_out)} are not on the branch.")
    return base.head, start.tree
