"""A three-way merge of two snapshots. A conflict is kept in the result, for a writer to resolve."""

import tempfile
from pathlib import Path

from ccbridge.repo.changes import list_changes, make_patch
from ccbridge.repo.git import Repo, Version
from ccbridge.repo.keeping import keep
from ccbridge.repo.merging import Edit, merge, read_patch

OURS, BASE, THEIRS = "ccb: other steps", "ccb: before both", "ccb: this step"
_CONFLICT_CODES = tuple(range(128))  # git exits with their number


def merge_trees(repo: Repo, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
    """The merged snapshot, and the paths in conflict."""
    work = read_patch(make_patch(repo, base, theirs))
    present = repo.versions(ours, {edit.path for edit in work})
    edits, conflicts = merge(repo, work, present)
    # A patch names no blob for a file whose mode alone has changed.
    chosen = {edit.path: edit.new for edit in edits if edit.new and edit.new.blob}
    chosen |= {
        edit.path: Version(edit.new.mode, present[edit.path].blob) for edit in edits if edit.new and not edit.new.blob
    }
    for edit in (each for each in work if each.path in conflicts):
        if version := _with_markers(repo, edit, present.get(edit.path)):
            chosen[edit.path] = version
    merged = repo.edit_tree(ours, chosen, [edit.path for edit in edits if edit.new is None], missing_ok=True)
    keep(repo, [merged])
    # A file that takes the place of the other side's folder, or the reverse, pushes that out.
    displaced = {change.path for change in list_changes(repo, ours, merged, renames=False)} - {
        each.path for each in work
    }
    return merged, sorted({*conflicts, *displaced})


def _with_markers(repo: Repo, edit: Edit, ours: Version | None) -> Version | None:
    """None leaves ours. What cannot hold markers is taken from whichever side still has it, theirs first."""
    theirs = edit.new if edit.new and edit.new.blob else None
    if not (ours and theirs and ours.is_file and theirs.is_file):
        return theirs
    blobs = [ours.blob, edit.old.blob if edit.old else "", theirs.blob]
    contents = repo.blobs(list(filter(None, blobs)))
    if any(b"\0" in content for content in contents.values()):
        return theirs
    with tempfile.TemporaryDirectory(dir=repo.store) as folder:
        files = [Path(folder, str(number)) for number in range(len(blobs))]
        for file, blob in zip(files, blobs, strict=True):
            file.write_bytes(contents.get(blob, b""))
        labels = ["-L", OURS, "-L", BASE, "-L", THEIRS]
        text = repo.git("merge-file", "-q", "--stdout", "--diff3", *labels, *map(str, files), ok=_CONFLICT_CODES)
    return Version(theirs.mode, repo.store_object(text))
