"""Where a branch began. When no ref shows that, the user is asked: a guess of HEAD would pass its commits unseen."""

from collections.abc import Iterable

from ccbridge.core.errors import UsageError
from ccbridge.repo.git import Repo

UNSHALLOW = "This is a shallow clone. Run `git fetch --unshallow`, or set `fetch-depth: 0` in actions/checkout."

_MAINLINES = ("main", "master", "trunk")
_INTEGRATION = ("develop", "dev")
_HOME_REMOTES = ("origin", "upstream")  # another may be a backup or a deployment, which holds unmerged work
_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/"


def current_branch(repo: Repo) -> str:
    return repo.line("symbolic-ref", "-q", "HEAD", ok=(0, 1)).removeprefix(_LOCAL) or "HEAD"


def commit_named(repo: Repo, revision: str) -> str:
    commit = repo.resolve(f"{revision}^{{commit}}")
    if commit is None:
        remedy = UNSHALLOW if _is_shallow(repo) else "Check the name, or fetch it."
        raise UsageError(f"`{revision}` names no commit in {repo.root}. {remedy}")
    return commit


def merge_base(repo: Repo, base: str) -> str:
    start = repo.line("merge-base", "HEAD", commit_named(repo, base), ok=(0, 1))
    if not start:
        remedy = UNSHALLOW if _is_shallow(repo) else "Name another with --base."
        raise UsageError(f"HEAD shares no history with {base}. {remedy}")
    return start


def nearest_base(repo: Repo, branch: str, head: str, tree: str) -> tuple[str, str]:
    """The base's name, and the commit at which HEAD left it. `tree` is the checkout as it is now."""
    others, tracked = _other_branches(repo, branch)
    mainlines = [*_MAINLINES, *repo.line("config", "--get", "init.defaultBranch", ok=(0, 1)).split()]
    usual = [*mainlines, *_INTEGRATION]
    if branch in mainlines:  # other local branches grew from this one, not the reverse
        others = {ref: target for ref, target in others.items() if ref.startswith(_REMOTE)}

    def on(remotes: Iterable[str]) -> list[str]:
        return [f"{_REMOTE}{remote}/{name}" for remote in remotes for name in ("HEAD", *usual)]

    likeliest = [*on(_HOME_REMOTES), *(_LOCAL + name for name in usual), *([tracked] if branch in usual else [])]
    remotes = sorted({ref.split("/")[2] for ref in others if ref.startswith(_REMOTE)}.difference(_HOME_REMOTES))
    for refs in (likeliest, on(remotes)):
        if found := _nearest(repo, [others[ref] for ref in refs if ref in others]):
            return found
    # A branch tracks either what it grew from, or its own pushed copy, which says nothing about its base.
    if tracked in others and not tracked.endswith(f"/{branch}"):
        found = _nearest(repo, [tracked])
        if found and found[1] != head:
            return found
    is_whole = branch != "HEAD" and not _is_shallow(repo)
    # On a repository's only branch, uncommitted work is plainly what is meant.
    if not others and (branch in usual or (is_whole and tree != repo.resolve(f"{head}^{{tree}}"))):
        return branch, head
    if branch in mainlines and not repo.line("rev-list", "-1", head, "--not", "--remotes"):
        return branch, head
    raise _unknown_base(repo, branch, others)


def _other_branches(repo: Repo, branch: str) -> tuple[dict[str, str], str]:
    """Each ref with the one that it stands for, and the one that `branch` tracks. Full names: a tag may share one."""
    listing = repo.line("for-each-ref", "--format=%(refname):%(symref):%(upstream)", _LOCAL, _REMOTE)
    rows = [row.split(":") for row in listing.splitlines()]
    tracked = next((upstream for ref, _, upstream in rows if ref == _LOCAL + branch), "")
    return {ref: target or ref for ref, target, _ in rows if (target or ref) != _LOCAL + branch}, tracked


def _nearest(repo: Repo, refs: list[str]) -> tuple[str, str] | None:
    starts = {repo.line("merge-base", "HEAD", ref, ok=(0, 1)): ref for ref in reversed(dict.fromkeys(refs))}
    starts.pop("", None)
    if not starts:
        return None
    nearest = next(iter(starts)) if len(starts) == 1 else repo.line("merge-base", "--independent", *starts).split()[0]
    return _short(starts[nearest]), nearest


def _unknown_base(repo: Repo, branch: str, others: Iterable[str]) -> UsageError:
    if _is_shallow(repo):
        return UsageError(f"The base of {branch} cannot be found. {UNSHALLOW} For uncommitted work: --base HEAD.")
    newest = ("for-each-ref", "--count=1", "--sort=-creatordate", "--format=%(refname)")
    behind = repo.line(*newest, "--merged=HEAD", "--no-contains=HEAD", _LOCAL, _REMOTE, "refs/tags/")
    example = behind or min((ref for ref in others if not ref.endswith(("/HEAD", f"/{branch}"))), default="")
    return UsageError(
        f"ccb cannot tell what {branch} branched from. Name it, as in --base {_short(example) or 'COMMIT'}; "
        "--base HEAD reviews only uncommitted work, and --commit HEAD the last commit."
    )


def _short(ref: str) -> str:
    return ref.split("/", 2)[-1]


def _is_shallow(repo: Repo) -> bool:
    return (repo.common_dir / "shallow").exists()
