"""Where a branch began. When no ref shows that, the user is asked: a guess of HEAD would pass its commits unseen."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ccbridge.core.errors import UsageError
from ccbridge.repo.git import Repo
from ccbridge.repo.parents import GRAPHITE_REFS, declared_parents, read_reflog

UNSHALLOW = "This is a shallow clone. Run `git fetch --unshallow`, or set `fetch-depth: 0` in actions/checkout."

_MAINLINES = ("main", "master", "trunk")
_INTEGRATION = ("develop", "dev")
_HOME_REMOTES = ("origin", "upstream")  # another may be a backup or a deployment, which holds unmerged work
_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/"
_RECORDS = r"^(init\.defaultbranch|branch\..*\.(gh|vscode)-merge-base|git-town-branch\..*\.parent)$"


class Base(NamedTuple):
    name: str
    start: str  # the commit at which HEAD left it


def current_branch(repo: Repo) -> str:
    return repo.line("symbolic-ref", "-q", "HEAD", ok=(0, 1)).removeprefix(_LOCAL) or "HEAD"


def commit_named(repo: Repo, revision: str) -> str:
    commit = repo.resolve(f"{revision}^{{commit}}")
    if commit is None:
        remedy = UNSHALLOW if is_shallow(repo) else "Check the name, or fetch it."
        raise UsageError(f"`{revision}` names no commit in {repo.root}. {remedy}")
    return commit


def merge_base(repo: Repo, base: str) -> str:
    start = repo.line("merge-base", "HEAD", commit_named(repo, base), ok=(0, 1))
    if not start:
        remedy = UNSHALLOW if is_shallow(repo) else "Name another with --base."
        raise UsageError(f"HEAD shares no history with {base}. {remedy}")
    return start


def nearest_base(repo: Repo, branch: str, head: str, tree: str) -> Base:
    """The branch's recorded parent, or else the nearest default branch. `tree` is the checkout as it is now."""
    branches = _Branches(repo, branch, head, tree)
    default = branches.default()
    if found := branches.parent(default) or default or branches.followed():
        return found
    is_whole = branch != "HEAD" and not is_shallow(repo)
    # On a repository's only branch, uncommitted work is plainly what is meant.
    if not branches.others and (branch in branches.usual or (is_whole and branches.has_uncommitted_work())):
        return Base(branch, head)
    if branch in branches.mainlines and not repo.line("rev-list", "-1", head, "--not", "--remotes"):
        return Base(branch, head)
    raise _unknown_base(repo, branch, branches.others)


class _Branches:
    """The branches that the current one may have grown from. Full names throughout: a tag may share a short one."""

    def __init__(self, repo: Repo, branch: str, head: str, tree: str) -> None:
        self._repo, self._branch, self._head, self._tree = repo, branch, head, tree
        self._config = repo.config(_RECORDS)
        self._log = read_reflog(repo, branch)
        # A parent is most often the default branch, about which git is then not asked twice.
        self._merge_base = cache(lambda *arguments: repo.line("merge-base", *arguments, ok=(0, 1)))
        self.mainlines = [*_MAINLINES, *self._config.get("init.defaultbranch", "").split()]
        self.usual = [*self.mainlines, *_INTEGRATION]
        form = "--format=%(refname):%(symref):%(upstream)"
        listing = repo.line("for-each-ref", form, _LOCAL, _REMOTE, GRAPHITE_REFS + branch)
        rows = [row.split(":") for row in listing.splitlines()]
        self._tracked = next((upstream for ref, _, upstream in rows if ref == _LOCAL + branch), "")
        self._has_graphite_ref = any(ref == GRAPHITE_REFS + branch for ref, _, _ in rows)
        # Other local branches grew from a mainline, not the reverse.
        kinds = (_REMOTE,) if branch in self.mainlines else (_LOCAL, _REMOTE)
        # Each ref, with the one that it stands for.
        self.others = {
            ref: to or ref for ref, to, _ in rows if ref.startswith(kinds) and (to or ref) != _LOCAL + branch
        }

    def has_uncommitted_work(self) -> bool:
        return self._tree != self._repo.resolve(f"{self._head}^{{tree}}")

    def default(self) -> Base | None:
        def on(remotes: Iterable[str]) -> list[str]:
            return [f"{_REMOTE}{remote}/{name}" for remote in remotes for name in ("HEAD", *self.usual)]

        tracked = [self._tracked] if self._branch in self.usual else []
        remotes = {ref.split("/")[2] for ref in self.others if ref.startswith(_REMOTE)}.difference(_HOME_REMOTES)
        likeliest = [*on(_HOME_REMOTES), *(_LOCAL + name for name in self.usual), *tracked]
        return self._nearest(likeliest) or self._nearest(on(sorted(remotes)))

    def parent(self, default: Base | None) -> Base | None:
        """The first recorded one that still exists and hides no commit of the branch."""
        for name, is_declared in self._recorded():
            if not name or not (found := self._nearest(self._copies(name))):
                continue
            if default and found.start == default.start:
                return default
            hidden, shown = self._only_in(found, default), self._only_in(default, found) if default else set()
            if not hidden and self._log.commits.isdisjoint(shown) and not (is_declared and name in self.usual):
                continue  # it was merged, or the branch has moved on from it
            if self._is_safe(found, hidden, is_declared):
                return found
        return None

    def followed(self) -> Base | None:
        """The branch that it tracks, on less evidence than a parent needs."""
        found = None if self._is_pushed_copy(self._tracked) else self._nearest([self._tracked])
        if found and found.start != self._head and self._log.commits.isdisjoint(self._only_in(found, None)):
            return found
        return None

    def _recorded(self) -> Iterator[tuple[str, bool]]:
        """Each name, and whether the user declared it. The others may be the branch's own copy under another name."""
        if self._branch in ("HEAD", *self.mainlines):
            return
        for name in declared_parents(self._repo, self._branch, self._config, self._has_graphite_ref):
            yield name, True
        if self._branch in self.usual:
            return
        if self._tracked.startswith(_LOCAL):
            yield _short(self._tracked), True
        if self._log.is_whole:  # without it, nothing tells the branch's commits from its parent's
            yield self._tracked, False
            yield self._log.created_from, False
            # Last, because VS Code writes the default branch there when it finds no other.
            yield self._config.get(f"branch.{self._branch}.vscode-merge-base", ""), False

    def _copies(self, name: str) -> list[str]:
        """The named branch here and on the usual remotes, since any one of them may lag behind."""
        ref = next((ref for ref in (name, _LOCAL + name, _REMOTE + name) if ref in self.others), _LOCAL + name)
        ref = self.others.get(ref, ref)
        plain = _short(ref).partition("/")[2] if ref.startswith(_REMOTE) else _short(ref)
        refs = [ref, _LOCAL + plain, *(f"{_REMOTE}{remote}/{plain}" for remote in _HOME_REMOTES)]
        return [] if self._is_pushed_copy(ref) else [each for each in refs if not self._is_pushed_copy(each)]

    def _is_pushed_copy(self, ref: str) -> bool:
        names = [self._branch, *(name for name in self._log.names if name not in self.usual)]
        return ref.startswith(_REMOTE) and ref.endswith(tuple(f"/{name}" for name in names))

    def _is_safe(self, parent: Base, hidden: set[str], is_declared: bool) -> bool:
        if parent.start != self._head:
            return is_declared or self._log.commits.isdisjoint(hidden)
        # The parent holds every commit, which is right only for a branch that has none yet.
        is_new = self._log.is_whole and not self._log.commits
        return is_new and (is_declared or (_LOCAL + parent.name in self.others and self.has_uncommitted_work()))

    def _only_in(self, base: Base, other: Base | None) -> set[str]:
        return set(self._repo.line("rev-list", base.start, *([f"^{other.start}"] if other else []), "--").split())

    def _nearest(self, refs: Iterable[str]) -> Base | None:
        starts: dict[str, str] = {}
        for ref in (self.others[ref] for ref in refs if ref in self.others):
            starts.setdefault(self._merge_base("HEAD", ref), ref)
        starts.pop("", None)
        if not starts:
            return None
        nearest = next(iter(starts))
        if len(starts) > 1:
            nearest = self._merge_base("--independent", *sorted(starts)).split()[0]
        return Base(_short(starts[nearest]), nearest)


def _unknown_base(repo: Repo, branch: str, others: Iterable[str]) -> UsageError:
    if is_shallow(repo):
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


def is_shallow(repo: Repo) -> bool:
    return (repo.common_dir / "shallow").exists()
