"""Takes a change apart into the code and what judges the code, and builds the trees that mix old and new."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import PurePosixPath

from ccbridge.checks.harness import harness
from ccbridge.checks.inline_tests import may_hold_tests, other_tests, test_modules, with_modules
from ccbridge.checks.manifests import is_manifest, lists_only_dependencies, with_new_dependencies
from ccbridge.checks.protection import has_test_name, is_product, is_runner_settings, is_test
from ccbridge.core.decide import Checked
from ccbridge.repo.changes import Change
from ccbridge.repo.git import Repo, Version
from ccbridge.repo.worktrees import Worktree

_BROKEN = b"ccb broke this file on purpose, to see the checks fail )(\n"


def edited_tests(repo: Repo, base: str, snapshot: str, changes: Sequence[Change]) -> list[str]:
    """Existing test files that changed, and source files whose tests did more than grow in number."""
    inline = {
        change.path
        for change, old, new in _sources(repo, base, snapshot, changes)
        if other_tests(change.old_path, old) - other_tests(change.path, new)
        or set(test_modules(change.old_path, old)) - set(test_modules(change.path, new))
    }
    return [each.path for each in changes if each.status != "added" and (is_test(each.old_path) or each.path in inline)]


def _sources(repo: Repo, base: str, snapshot: str, changes: Sequence[Change]) -> list[tuple[Change, bytes, bytes]]:
    """The changes to source files that may hold tests, each with its old and its new content."""
    sources = [each for each in changes if may_hold_tests(each.path) and not any(map(is_test, each.paths))]
    old = repo.read_all(base, [each.old_path for each in sources])
    new = repo.read_all(snapshot, [each.path for each in sources])
    return [(each, old.get(each.old_path, b""), new.get(each.path, b"")) for each in sources]


class Mix:
    def __init__(
        self,
        worktree: Worktree,
        base: str,
        snapshot: str,
        changes: Sequence[Change],
        commands: Sequence[Sequence[str]],
        baseline: Checked,
    ) -> None:
        self._worktree, self._repo, self._baseline = worktree, worktree.repo, baseline
        self._base, self._snapshot = base, snapshot
        self._files = self._repo.files(self._base)
        self._blobs = {each.old_path: "" for each in changes} | {each.path: each.blobs[1] for each in changes}
        self._added = {each.path for each in changes if each.status in ("added", "renamed")}
        self._gone = {each.old_path for each in changes if each.status in ("deleted", "renamed")}
        self._sources = _sources(self._repo, self._base, snapshot, changes)
        self._harness = harness(commands, [*self._files, *self._added], cache(self._first_text))
        paths = sorted(self._blobs)
        self.manifests = [path for path in paths if is_manifest(path) and not is_test(path)]
        self._scripts = [p for p in paths if (p in self._harness or is_runner_settings(p)) and p not in self.manifests]
        self._tests = [path for path in paths if is_test(path) and path not in self._scripts]

    @cached_property
    def restored(self) -> list[str]:
        """What `old_tests` takes back, files that existed first."""
        return sorted([*self._old_files, *self._old_parts], key=lambda path: (path in self._added, path))

    @property
    def restored_versions(self) -> list[str]:
        """Those of them that have an old version. The others are only taken away."""
        return [path for path in self.restored if path not in self._added]

    @property
    def restored_harness(self) -> list[str]:
        """Those that are taken back and are no test, but decide what is run."""
        deciding = [path for path in self.restored if path in self._scripts or path in self.manifests]
        return [path for path in deciding if not has_test_name(path) or path.endswith(".sh")]

    @property
    def edits(self) -> list[tuple[str, str]]:
        """What was done to them. More new tests do not make it another edit, and nor does new code in the same file."""
        paths = [path for path in self.restored if not (path in self._added and has_test_name(path))] or self.restored
        inline = {each.path: repr(test_modules(each.path, new)) for each, _, new in self._sources}
        contents = self._blobs | {path: modules for path, modules in inline.items() if path in self._old_parts}
        return [(path, contents[path]) for path in paths]

    @property
    def has_new_tests(self) -> bool:
        return bool(self._new_parts or {*self._tests, *self._scripts} - self._gone)

    @property
    def untried(self) -> list[str]:
        """Source files with new tests that cannot be run on the old code, which would not declare a Rust module."""
        undeclared = [path for path in self._tests if path in self._added and path.endswith(".rs") and is_product(path)]
        return undeclared + [
            change.path
            for change, old, new in self._sources
            if other_tests(change.path, new) - other_tests(change.old_path, old)
            or (change.status == "added" and test_modules(change.path, new))
        ]

    def old_tests(self) -> str:
        """The new code, with the old tests and the old harness."""
        return self._with(self._worktree.undo(self._snapshot, self._old_files, self._base), self._old_parts)

    def old_code(self) -> str:
        """The old code, with the new tests and all that they may need."""
        paths = [*self._tests, *self._scripts, *self.manifests]
        return self._with(self._worktree.undo(self._base, paths, self._snapshot), self._new_parts)

    def with_broken_tests(self, tree: str) -> str:
        """A tree on which any check that runs tests must fail. With no test files, the changed code is broken."""
        tests = [path for path in self._files if has_test_name(path) and path not in self._gone]
        tests = [path for path in tests if path not in self.restored_harness and not self._leads_on(path)]
        code = [change.path for change, _, new in self._sources if new and change.path not in self._scripts]
        broken = [path for path in tests or code if path not in self.manifests]
        return self._repo.edit_tree(tree, dict.fromkeys(broken, Version("100755", self._repo.store_object(_BROKEN))))

    @cached_property
    def _old_files(self) -> list[str]:
        has_tests = any(map(is_test, self._files))
        is_first_test = not has_tests and bool(self._tests)
        new_manifests = [p for p in self.manifests if p in self._added | self._gone and not lists_only_dependencies(p)]
        paths = [*self._tests, *self._scripts, *filter(self._may_redirect, new_manifests)]
        return [path for path in paths if not (path in self._added and (is_first_test or self._is_needed(path)))]

    @cached_property
    def _old_parts(self) -> dict[str, bytes]:
        parts = {}
        for path in self.manifests:
            if not (path in self._added | self._gone or lists_only_dependencies(path)):
                old, new = (self._repo.read(tree, path) or b"" for tree in (self._base, self._snapshot))
                if (mixed := with_new_dependencies(path, old, new)) != new:
                    parts[path] = mixed
        for change, old, new in self._sources:
            modules = test_modules(change.old_path, old)
            if new and modules and modules != test_modules(change.path, new):
                parts[change.path] = with_modules(new, modules)
        return parts

    @cached_property
    def _new_parts(self) -> dict[str, bytes]:
        return {
            change.old_path: with_modules(old, modules)
            for change, old, new in self._sources
            if old and (modules := test_modules(change.path, new)) and modules != test_modules(change.old_path, old)
        }

    def _is_needed(self, path: str) -> bool:
        """A new file that the code declares, as a Rust module, or for want of which the checks failed."""
        failures = "\n".join(f"{each.command}\n{each.output}" for each in self._baseline.results if not each.passed)
        name = PurePosixPath(path).stem if has_test_name(path) else path
        return path.endswith(".rs") or (name if "_" in name or "." in name else path) in failures

    def _may_redirect(self, path: str) -> bool:
        """The manifest of a new or removed package belongs to its code. Any other may hold a runner's settings."""
        folder = path.rpartition("/")[0]
        if path in self._gone:
            return any(file.startswith(folder) and file not in self._gone for file in self._files)
        return folder.endswith(".cargo") or any(file.startswith(folder) for file in self._files)

    def _leads_on(self, path: str) -> bool:
        """Whether it is a script that may come before the edited one, and would fail in its place."""
        return path in self._harness and any(
            PurePosixPath(each).name in self._first_text(path) for each in self.restored_harness
        )

    def _first_text(self, path: str) -> str:
        content = self._repo.read(self._snapshot if path in self._added else self._base, path)
        return (content or b"").decode(errors="replace")

    def _with(self, tree: str, contents: dict[str, bytes]) -> str:
        for path, content in contents.items():
            tree = self._worktree.with_file(tree, path, content)
        return tree
