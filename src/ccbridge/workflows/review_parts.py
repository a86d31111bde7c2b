"""Divide a change into requests. Every changed path is in one of them, or is skipped with a reason."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Ledger
from ccbridge.core.mentions import SOURCE_SUFFIXES
from ccbridge.core.patterns import Patterns
from ccbridge.core.secrets import mask
from ccbridge.repo.changes import FileDiff, blob_sizes, file_diffs, list_changes
from ccbridge.repo.git import GITLINK, Repo
from ccbridge.repo.snapshots import DENIED, Skipped, largest_folder
from ccbridge.runs.state import Spec
from ccbridge.workflows.bundle import Bundle, Request
from ccbridge.workflows.prompting import Prompts

PART_CHARACTERS = 300_000
MAX_DIFF_CHARACTERS = 10_000_000
MAX_CHANGED_BYTES = 200_000_000
_LOCK_FILE = re.compile(r"(?:^|/)(?:[^/]*\.lock|package-lock\.json|pnpm-lock\.yaml|go\.sum)$")
_LOCK_FILE_CHARACTERS = 20_000
_HUNK = re.compile(r"^@@ -\S+ \+(\d+)", re.MULTILINE)


@dataclass
class Part:
    diffs: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    size: int = 0


def change_bundle(repo: Repo, spec: Spec, prompts: Prompts) -> Bundle:
    assert spec.target
    bundle = Bundle(skipped=[each for each in spec.base.left_out if spec.target.covers(each.path)])
    diffs = _reviewable(repo, spec, spec.target.old, bundle.skipped)
    if not diffs:
        return bundle
    changed = [diff.change.path for diff in diffs]
    bundle.masked = [diff.change.path for diff in diffs if mask(diff.text) != diff.text]
    if spec.reviewed_before:
        diffs = _reviewable(repo, spec, spec.reviewed_before, [])
    parts = _split(diffs) or [Part()]
    homes = {path: part for part in reversed(parts) for path in part.paths}
    for number, part in enumerate(parts, 1):
        own = [e for e in spec.carried if e.status != "open" or homes.get(e.file or "", parts[0]) is part]
        ledger = Ledger(own, spec.dismissed)
        prompt = prompts.render(
            "review-change",
            diff="".join(part.diffs),
            part=number,
            parts=len(parts),
            changed=changed,
            skipped=bundle.skipped,
            findings=ledger,
        )
        name = f"part-{number}" if len(parts) > 1 else ""
        bundle.requests.append(Request(name, prompt, list(dict.fromkeys(part.paths)), [e.id for e in ledger.open]))
    return bundle


def _reviewable(repo: Repo, spec: Spec, old: str, skipped: list[Skipped]) -> list[FileDiff]:
    assert spec.target
    changes = list_changes(repo, old, spec.base.tree)
    covered = [change for change in changes if any(map(spec.target.covers, change.paths))]
    _refuse_past(MAX_CHANGED_BYTES, blob_sizes(repo, covered))
    withheld = {each.path: each.reason for each in spec.base.withheld}
    diffs, denied = [], Patterns(spec.denied)
    for diff in file_diffs(repo, old, spec.base.tree, changes):
        path = diff.change.path
        if not any(map(spec.target.covers, diff.change.paths)):
            continue
        if reason := withheld.get(path) or withheld.get(diff.change.old_path):
            is_source = path not in withheld and diff.change.blobs[0] != diff.change.blobs[1]
            skipped.append(Skipped(path=path, reason=reason, source=is_source))
        elif any(each in denied for each in diff.change.paths):
            skipped.append(Skipped(path=path, reason=DENIED, source=_is_source(path)))
        elif diff.is_binary or diff.is_lfs_pointer:
            is_source = _is_source(path) and diff.change.status != "deleted"
            reason = "holds NUL bytes, as UTF-16 does; save it as UTF-8" if is_source else "binary"
            reason = reason if diff.is_binary else "stored in Git LFS"
            skipped.append(Skipped(path=path, reason=reason, source=is_source))
        elif len(diff.text) > _LOCK_FILE_CHARACTERS and _LOCK_FILE.search(path):
            skipped.append(Skipped(path=path, reason="a long change to a generated lock file"))
        else:
            diffs.append(diff)
            if diff.change.mode == GITLINK and diff.change.status != "deleted":
                skipped.append(Skipped(path=path, reason="a submodule: only its commit id was compared"))
    _refuse_past(MAX_DIFF_CHARACTERS, [(diff.change.path, len(diff.text)) for diff in diffs])
    return diffs


def _is_source(path: str) -> bool:
    return path.rpartition(".")[2].lower() in SOURCE_SUFFIXES


def _refuse_past(limit: int, sizes: Sequence[tuple[str, int]]) -> None:
    if (total := sum(size for _, size in sizes)) > limit:
        raise UsageError(
            f"The change is {total / 1e6:.0f} MB, over the limit of {limit // 10**6} MB, mostly in "
            f"{largest_folder(sizes)}. Add that to .gitignore, or name the paths to review."
        )


def _split(diffs: Sequence[FileDiff]) -> list[Part]:
    parts: list[Part] = []
    for diff in diffs:
        for piece in _pieces(mask(diff.text)):
            if not parts or parts[-1].size + len(piece) > PART_CHARACTERS:
                parts.append(Part())
            parts[-1].diffs.append(piece)
            parts[-1].paths.append(diff.change.path)
            parts[-1].size += len(piece)
    return parts


def _pieces(text: str) -> Iterator[str]:
    """One file's diff, cut at line ends only if it is too long for a request of its own."""
    start, header = 0, ""
    while len(text) - start > PART_CHARACTERS:
        end = text.rfind("\n", start + PART_CHARACTERS // 2, start + PART_CHARACTERS) + 1 or start + PART_CHARACTERS
        yield header + text[start:end]
        *_, hunk = _HUNK.finditer(text, 0, end)
        line = int(hunk[1]) + text.count("\n", hunk.end(), end) - text.count("\n-", hunk.end(), end) - 1
        start, header = end, f"{text[: text.index('@@ -')]}@@ continued at line {line} @@\n"
    yield header + text[start:]
