"""Line ends that git would change although nobody has.

Once a file that was committed with CRLF has the `text` attribute, git calls it modified for ever, and rewrites every
line when it is staged. ccb takes such a file byte for byte, as git itself does under `text=auto`.
"""

from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from ccbridge.repo.git import Repo, Version, split_paths

CRLF = b"\r\n"
MAX_TEXT_BYTES = 50_000_000
_FEW_FILES = 20


def as_lf(content: bytes) -> bytes:
    return content.replace(CRLF, b"\n")


def with_ends_of(model: bytes, content: bytes) -> bytes:
    """Lines that the model has too end as they do there, and the others as most of its lines do."""
    crlf, lines = model.count(CRLF), model.count(b"\n")
    usual = as_lf(content).replace(b"\n", CRLF) if crlf * 2 > lines else as_lf(content)
    if crlf in (0, lines):
        return usual
    old, new = model.splitlines(keepends=True), usual.splitlines(keepends=True)
    matcher = SequenceMatcher(None, list(map(as_lf, old)), list(map(as_lf, new)))
    for start, to, size in matcher.get_matching_blocks():
        new[to : to + size] = old[start : start + size]
    return b"".join(new)


def committed_with_crlf(repo: Repo, folder: Path, index: Path, paths: Sequence[str]) -> dict[str, bytes]:
    """Those files that have CRLF in the folder and in the index and that git would convert, with the index's bytes."""

    def converted(paths: Collection[str]) -> list[str]:
        text, eol = (repo.attribute(name, paths, folder, index) for name in ("text", "eol"))
        return [path for path in paths if text.get(path, "set" if path in eol else "") == "set"]

    if len(paths) > _FEW_FILES:  # asking git is then quicker than reading, and an untracked folder may be of any size
        paths = converted(sorted(set(paths).intersection(split_paths(repo.git("ls-files", "-z", index=index)))))
    suspects = [path for path in paths if "\n" not in path and _has_crlf(folder / path)]
    staged = repo.blobs([f":0:{path}" for path in suspects], index=index)
    found = {name[3:]: content for name, content in staged.items() if CRLF in content}
    return {path: found[path] for path in converted(found)}


def without_phantoms(repo: Repo, folder: Path, index: Path, paths: list[str]) -> list[str]:
    """The paths that git calls modified, less those that differ only by its own conversion."""
    staged = committed_with_crlf(repo, folder, index, paths)
    same = {path for path, content in staged.items() if as_lf((folder / path).read_bytes()) == as_lf(content)}
    if same:
        fields = split_paths(repo.git("diff-files", "-z", "--raw", work_tree=folder, index=index))
        same -= {path for row, path in zip(fields[::2], fields[1::2], strict=True) if row[1:7] != row[8:14]}  # modes
    return [path for path in paths if path not in same]


def stage_unconverted(repo: Repo, folder: Path, index: Path, paths: Sequence[str]) -> None:
    """For files that have just been staged, which gave them their modes."""
    if not (wanted := set(paths)):
        return
    entries = (row.partition("\t") for row in split_paths(repo.git("ls-files", "-z", "--stage", index=index)))
    modes = {path: header[:6] for header, _, path in entries if path in wanted}
    blobs = {path: repo.store_object((folder / path).read_bytes()) for path in modes}
    repo.set_versions(index, {path: Version(modes[path], blob) for path, blob in blobs.items()})


def _has_crlf(file: Path) -> bool:
    try:
        if file.is_symlink() or not file.is_file() or file.stat().st_size > MAX_TEXT_BYTES:
            return False
        with file.open("rb") as opened:
            start = opened.read(8000)
            return b"\0" not in start and CRLF in start + opened.read()
    except OSError:
        return False
