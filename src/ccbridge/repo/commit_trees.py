"""From snapshots to trees that are fit to commit: submodules are gitlinks, and credentials stay as committed."""

from collections.abc import Collection
from typing import NamedTuple

from ccbridge.config import SETTINGS_FILE
from ccbridge.core.patterns import is_within
from ccbridge.repo.apply import DoesNotApply
from ccbridge.repo.changes import list_changes, make_patch
from ccbridge.repo.git import GITLINK, Repo, Version
from ccbridge.repo.merging import merge, read_patch
from ccbridge.repo.obstacles import explain
from ccbridge.repo.snapshots import DENIED, Snapshot


class Replayed(NamedTuple):
    tree: str
    conflicts: list[str]  # with any, the tree is of no use


class StartingTree(NamedTuple):
    tree: str
    left_out: list[str]  # paths whose uncommitted changes it lacks


def tree_of(repo: Repo, commit: str | None) -> str:
    return repo.line("rev-parse", "--verify", f"{commit}^{{tree}}") if commit else repo.store_object(b"", "tree")


def changed_between(repo: Repo, old: str, new: str) -> list[str]:
    return [change.path for change in list_changes(repo, old, new, renames=False)]


def replay(repo: Repo, old: str, new: str, onto: str) -> Replayed:
    """The tree `onto`, with the change from `old` to `new` merged into it."""
    work = read_patch(make_patch(repo, old, new))
    edits, conflicts = merge(repo, work, repo.versions(onto, {edit.path for edit in work}))
    chosen = {edit.path: edit.new for edit in edits if edit.new}
    tree = repo.edit_tree(onto, chosen, [edit.path for edit in edits if not edit.new], missing_ok=True)
    # git makes room for a file by dropping a folder of that name, and the reverse.
    displaced = set(changed_between(repo, onto, tree)) - {edit.path for edit in edits}
    return Replayed(tree, [*conflicts, *sorted(displaced)])


def require_committable(repo: Repo, base: Snapshot, old: str, new: str) -> None:
    paths = changed_between(repo, old, new)
    problems = {
        path: f"is stored through the filter `{name}`, which ccb does not run"
        for path, name in _filtered(repo, paths).items()
    }
    for module in base.submodules:
        inside = f"is inside the submodule {module}, which has commits of its own"
        problems |= {path: inside for path in paths if is_within(path, module)}
    if problems:
        raise DoesNotApply(f"Nothing was committed. {explain(problems)} Use a plain `ccb apply`, and commit by hand.")


def starting_tree(repo: Repo, base: Snapshot, committed: str, touched: Collection[str]) -> StartingTree:
    """The run's base, as a commit on top of the tree `committed`. `touched` are the paths that the run changed."""
    modules = [path for path in base.submodules if not any(path.startswith(f"{each}/") for each in base.submodules)]
    changes = list_changes(repo, committed, base.tree, renames=False)
    written = [c.path for c in changes if c.status != "deleted" and not any(is_within(c.path, m) for m in modules)]
    denied = [each.path for each in base.withheld if each.reason == DENIED and each.path not in touched]
    kept_back = {*base.credential_files, *denied, *_filtered(repo, written)}.intersection(written)
    left_out = sorted(kept_back)
    # While it is untracked, it is the user's own, and may hold what ccb would not take from a committed one.
    kept_back |= {c.path for c in changes if (c.path, c.status) == (SETTINGS_FILE, "added") and c.path not in touched}
    chosen = repo.versions(committed, kept_back)
    for path in modules:
        candidates = _commits_of(repo, path, committed)
        if not candidates:
            raise DoesNotApply(f"No commit of the submodule {path} is known. Use a plain `ccb apply`.")
        exact = next((commit for commit in candidates if _is_as_snapshot(repo, base, path, commit)), None)
        chosen[path] = Version(GITLINK, exact or candidates[0])
        left_out += [] if exact else [f"the submodule {path}"]
    return StartingTree(repo.edit_tree(base.tree, chosen, kept_back.difference(chosen), missing_ok=True), left_out)


def _filtered(repo: Repo, paths: Collection[str]) -> dict[str, str]:
    """A snapshot has these unfiltered: one that git would encrypt is in the clear."""
    return {path: name for path, name in repo.attribute("filter", paths).items() if name not in ("lfs", "set", "unset")}


def _commits_of(repo: Repo, path: str, committed: str) -> list[str]:
    """Those that the submodule may have been at. A snapshot records only its files."""
    recorded = repo.versions(committed, {path}).get(path)
    found = [recorded.blob] if recorded and recorded.mode == GITLINK else []
    if (repo.root / path / ".git").exists():
        found += filter(None, [Repo(repo.root / path, repo.store).resolve("HEAD^{commit}")])
    return found


def _is_as_snapshot(repo: Repo, base: Snapshot, path: str, commit: str) -> bool:
    theirs, ours = repo.resolve(f"{commit}^{{tree}}"), repo.resolve(f"{base.tree}:{path}")
    if not (theirs and ours):
        return False
    nested = [each for each in base.submodules if each.startswith(f"{path}/")]
    return all(
        any(is_within(f"{path}/{name}", each) for each in nested) for name in changed_between(repo, theirs, ours)
    )
