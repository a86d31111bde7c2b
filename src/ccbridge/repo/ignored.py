"""Untracked files that a change hides from git, by its own edit of a .gitignore."""

from collections.abc import Collection

from ccbridge.repo.git import Repo, join_paths, split_paths
from ccbridge.repo.snapshots import Skipped, ignored_paths


def newly_ignored(repo: Repo, old: str, changed: Collection[str]) -> list[Skipped]:
    """They would not be committed, so they are listed and block nothing."""
    names = [path for path in changed if path.rpartition("/")[2] == ".gitignore"]
    if not names:
        return []
    before = repo.read_all(old, names)
    rules = {name: before.get(name, b"").decode(errors="replace").splitlines() for name in names}
    asked = join_paths(ignored_paths(repo))
    fields = split_paths(repo.git("check-ignore", "-zv", "--stdin", stdin=asked, ok=(0, 1)))
    return [
        Skipped(path=path, reason=f"ignored by a rule that this change adds to {source}")
        for source, rule, path in zip(fields[::4], fields[2::4], fields[3::4], strict=True)
        if source in rules and rule not in map(str.rstrip, rules[source])
    ]
