"""The tests that ccb has seen fail in this checkout. They outlast their runs, and hold whatever a review compares."""

from collections.abc import Iterable

from filelock import FileLock

from ccbridge.core.citations import cite
from ccbridge.core.ledger import Entry, Proof
from ccbridge.core.records import Record
from ccbridge.repo.git import Repo
from ccbridge.runs.state import FORMAT, Spec, State
from ccbridge.runs.store import load, to_json
from ccbridge.system.platform import write_durably

_FILE = "proofs.json"
_MOST_PASSED = 200  # that are remembered, in case their fault is put back


class KnownProof(Record):
    entry: Entry  # as it stood while its test failed
    commit: str = ""  # that has the fault, if one was reviewed
    failed_with: str  # the blob of the faulted file
    passed_with: list[str] = []

    def still_fails(self, repo: Repo, tree: str, blob: str, head: str | None) -> bool:
        """As far as is known without running it. `blob` is the faulted file in `tree`."""
        if blob in self.passed_with or not blob:
            return False
        if blob == self.failed_with or self.passed_with:
            return blob == self.failed_with
        if self.commit and head and repo.line("merge-base", self.commit, head, ok=(0, 1, 128)) == self.commit:
            return True
        return bool(cite(self.entry, lambda path: (repo.read(tree, path) or b"").decode(errors="replace")).verified)


class _KnownProofs(Record):
    format: int = FORMAT
    proofs: list[KnownProof] = []


def known_proofs(repo: Repo) -> list[KnownProof]:
    return load(repo.home / _FILE, _KnownProofs).proofs if (repo.home / _FILE).exists() else []


def failing_in(repo: Repo, tree: str, head: str | None, dismissed: Iterable[Entry]) -> list[Entry]:
    gone = {entry.origin for entry in dismissed}
    known = [each for each in known_proofs(repo) if each.entry.origin not in gone]
    blobs = _blobs(repo, tree, [each.entry for each in known])
    return [each.entry for each in known if each.still_fails(repo, tree, blobs.get(each.entry.file or "", ""), head)]


def remember_proofs(repo: Repo, spec: Spec, state: State) -> None:
    if not (proven := [entry for entry in state.findings if entry.test and entry.file and entry.origin]):
        return
    with FileLock(repo.home / f"{_FILE}.lock"):
        known = {each.entry.origin: each for each in known_proofs(repo)}
        for entry, test in ((each, each.test) for each in proven if each.test):
            own = known[entry.origin] = known.get(entry.origin) or _first_known(repo, spec, entry, test)
            if test.passed_on:
                blob = _blobs(repo, test.passed_on, [entry]).get(entry.file or "", "")
                own.passed_with = list(dict.fromkeys([*own.passed_with, blob]))
        forgotten = [each for each in known.values() if each.passed_with][:-_MOST_PASSED]
        write_durably(
            repo.home / _FILE, to_json(_KnownProofs(proofs=[e for e in known.values() if e not in forgotten]))
        )


def _first_known(repo: Repo, spec: Spec, entry: Entry, test: Proof) -> KnownProof:
    failing = test.model_copy(update={"passed_on": ""})
    is_commit = not spec.base.is_checkout and repo.resolve(f"{spec.base.head}^{{tree}}") == spec.base.tree
    return KnownProof(
        entry=entry.model_copy(update={"status": "open", "history": [], "proof": failing}),
        commit=(spec.base.head or "") if is_commit else "",
        failed_with=_blobs(repo, test.tree, [entry]).get(entry.file or "", ""),
    )


def _blobs(repo: Repo, tree: str, entries: list[Entry]) -> dict[str, str]:
    versions = repo.versions(tree, {entry.file or "" for entry in entries}) if entries else {}
    return {path: version.blob for path, version in versions.items()}
