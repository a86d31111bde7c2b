"""A three-way merge of a run's patch with the checkout, file by file.

The patch names each file's content before and after by its blob id. Those ids, and never the patch's context lines,
say what the work started from, so an edit cannot land in a place that only looks the same.
"""

import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ccbridge.repo.git import GITLINK, GitError, Repo, Version


class Edit(NamedTuple):
    path: str
    old: Version | None
    new: Version | None
    text: bytes = b""  # its part of the patch


def read_patch(patch: bytes) -> list[Edit]:
    edits: dict[str, Edit] = {}
    for text in re.split(rb"^(?=diff --git )", patch, flags=re.MULTILINE)[1:]:
        edit = _read_part(text)
        # A file that became a link, or the reverse, is a removal and then an addition.
        removal = edits.get(edit.path)
        edits[edit.path] = edit._replace(old=removal.old, text=removal.text + text) if removal else edit
    return list(edits.values())


def merge(repo: Repo, work: list[Edit], ours: Mapping[str, Version]) -> tuple[list[Edit], dict[str, str]]:
    """The edits that take the checkout to the merged result, and why each remaining file cannot be merged."""
    edits, conflicts = [], {}
    present = repo.present(blob for edit in work for blob in _blobs(edit))
    for edit in work:
        mine = ours.get(edit.path)
        if mine == edit.new:
            continue
        if not present.issuperset(_blobs(edit)) and not _restore(repo, edit, present):
            conflicts[edit.path] = "has changed, and git has pruned the version that the run started from"
        elif mine == edit.old:
            edits.append(edit)
        elif merged := _merge_file(repo, edit, mine):
            edits += [Edit(edit.path, mine, merged)] if merged != mine else []
        else:
            conflicts[edit.path] = "has changes of yours that conflict with the run's"
    return edits, conflicts


def _read_part(text: bytes) -> Edit:
    first, *lines = text.split(b"\n", 4)[:4]
    names = first.removeprefix(b"diff --git ")
    name = names[: len(names) // 2]  # without renames, both halves are the same
    if name.startswith(b'"'):
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    header = b"\n".join(lines).decode("latin-1")
    modes = dict(re.findall(r"^(old|new|deleted)(?: file)? mode (\d+)$", header, re.MULTILINE))
    ids = re.search(r"^index (\w+)\.\.(\w+) ?(\d*)$", header, re.MULTILINE)
    before, after, mode = ids.groups() if ids else ("", "", "")
    old_mode, new_mode = modes.get("old") or modes.get("deleted") or mode, modes.get("new") or mode
    old, new = Version(old_mode, before) if old_mode else None, Version(new_mode, after) if new_mode else None
    return Edit(os.fsdecode(name[2:]), old, new, text)


def _blobs(edit: Edit) -> list[str]:
    return [each.blob for each in (edit.old, edit.new) if each and each.blob and each.mode != GITLINK]


def _restore(repo: Repo, edit: Edit, present: set[str]) -> bool:
    """Release 0.1 only borrowed its objects. The patch makes either side from the other, and the id proves it."""
    is_forward = edit.old is None or edit.old.blob in present
    known = edit.old if is_forward else edit.new
    with suppress(GitError), repo.scratch_index() as index:
        repo.set_versions(index, {edit.path: known} if known else {})
        direction = [] if is_forward else ["--reverse"]
        repo.git("apply", "--cached", "--whitespace=nowarn", *direction, index=index, stdin=edit.text)
    return repo.present(_blobs(edit)).issuperset(_blobs(edit))


def _merge_file(repo: Repo, edit: Edit, mine: Version | None) -> Version | None:
    old, new = edit.old, edit.new
    if not (mine and old and new and mine.is_file and old.is_file and new.is_file):
        return None
    mode = mine.mode if new.mode == old.mode else new.mode
    if new.blob in (old.blob, mine.blob):
        return Version(mode, mine.blob)
    if mine.blob == old.blob:
        return Version(mode, new.blob)
    if repo.attribute("merge", [edit.path]).get(edit.path) in ("unset", "binary"):
        return None
    sides = [mine.blob, old.blob, new.blob]
    with tempfile.TemporaryDirectory(dir=repo.store) as folder:
        for blob, content in repo.blobs(sides).items():
            Path(folder, blob).write_bytes(content)
        with suppress(GitError):  # a conflict, or a binary file
            merged = repo.git("merge-file", "-q", "--stdout", *(str(Path(folder, blob)) for blob in sides))
            return Version(mode, repo.store_object(merged))
    return None
