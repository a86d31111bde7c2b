"""Deliver a relay's work as one commit on the current branch, through the user's own `git commit`."""

from collections.abc import Callable

from ccbridge.checks.private_values import project_mask
from ccbridge.core.errors import CcbError
from ccbridge.core.text import some
from ccbridge.repo.apply import DoesNotApply
from ccbridge.repo.branching import is_in_head, require_git, require_identity
from ccbridge.repo.commit_trees import changed_between, replay, require_committable, tree_of
from ccbridge.repo.committing import catch_up_index, commit, separate
from ccbridge.repo.git import Repo
from ccbridge.runs.store import RunFolder
from ccbridge.workflows.relay import messages
from ccbridge.workflows.relay.delivery import apply_work, last_applied, note_other_branch
from ccbridge.workflows.relay.records import Committed, RelaySpec, RelayState


def commit_work(repo: Repo, folder: RunFolder, spec: RelaySpec, state: RelayState, save: Callable[[], None]) -> None:
    require_git(repo, "--commit")
    require_identity(repo)
    earlier, work = _in_head(repo, spec, state), state.commits[-1].snapshot
    old = earlier.snapshots[-1] if earlier else spec.base.tree
    require_committable(repo, spec.base, old, work)
    change = separate(repo, old, work)
    if state.applied and last_applied(repo, spec, state) == work:
        note_other_branch(repo, spec, state)
    else:
        apply_work(repo, folder, spec, state, save)
    again = f"ccb apply {folder.id} --commit{' --force' if messages.caveat(state) else ''}"
    made = change.head
    if change.tree != change.head_tree:
        hide = project_mask(repo, spec.base, spec.settings.credentials(), spec.base.tree)
        try:
            made = commit(
                repo, change, messages.final(state, messages.joined(state, state.commits_after(earlier)), hide)
            )
        except (CcbError, OSError) as error:
            raise DoesNotApply(
                "The work is applied to your files, but it is not committed, and your index is as it was. "
                f"Commit it yourself, or try the run's change again with `{again}`. git said:\n{error}"
            ) from error
    tree = tree_of(repo, made)
    try:
        catch_up_index(repo, change, tree)
    except (CcbError, OSError) as error:
        raise DoesNotApply(
            f"The work is applied and committed, but your index still has the old files ({error}). "
            f"Fix that, then use `{again}`, which makes no second commit."
        ) from error
    if rewritten := changed_between(repo, change.tree, tree):
        state.warnings.append(f"Your hooks changed {some(rewritten)} in the commit. See `git show`.")
    state.committed = state.committed_as(made) if made else None
    save()


def _in_head(repo: Repo, spec: RelaySpec, state: RelayState) -> Committed | None:
    """The part of the work that HEAD has from an earlier delivery, whoever committed it."""
    if not (head := repo.resolve("HEAD^{commit}")):
        return None
    applied, tree = state.applied_tree, tree_of(repo, head)
    if applied and applied != state.commits[-1].snapshot and replay(repo, spec.base.tree, applied, tree) == (tree, []):
        steps = [each.snapshot for each in state.commits]
        return Committed(commit=head, snapshots=steps[: steps.index(applied) + 1] if applied in steps else [applied])
    earlier = (each for each in (state.committed, state.branched) if each and is_in_head(repo, each.commit))
    return next((each for each in earlier if not _is_reverted(repo, spec.base.tree, each.snapshots[-1], tree)), None)


def _is_reverted(repo: Repo, base: str, work: str, tree: str) -> bool:
    again = replay(repo, base, work, tree)
    return not again.conflicts and changed_between(repo, tree, again.tree) == changed_between(repo, base, work)
