"""Putting items in and taking them out again. Nothing is written until every edit has worked in memory."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from ccbridge.core.errors import UsageError
from ccbridge.install.documents import TextDocument, open_document
from ccbridge.install.receipt import Receipt, ReceiptEntry, SetupItem, load_receipt, places_of_others, save_receipt
from ccbridge.places import make_project_home, state_home
from ccbridge.repo.git import Repo


def install(root: Path, wanted: Mapping[str, Sequence[SetupItem]], force: bool = False) -> list[str]:
    """Makes each owner's items exactly these, so an empty list uninstalls. Returns what changed."""
    make_project_home(root)
    with FileLock(state_home() / "setup.lock"):  # every project shares Claude's own file
        edits = _Edits(root, force)
        for owner, items in wanted.items():
            edits.settle(owner, [*items, *edits.exclusions(items)])
        edits.save()
    return list(dict.fromkeys(edits.changes))


def is_ours(value: Any) -> bool:
    """Also after the user has adjusted it, or the receipt is lost."""
    return bool(re.search(r"-m\W+ccbridge\b", str(value)))


class _Edits:
    def __init__(self, root: Path, force: bool) -> None:
        self.changes: list[str] = []
        self._root, self._force = root, force
        receipt = load_receipt(root)
        self._entries, self._paths, self._tables = receipt.entries, receipt.made_paths, receipt.made_tables
        self._shared = places_of_others(root)
        self._removed: list[ReceiptEntry] = []
        self._documents: dict[Path, TextDocument] = {}

    def exclusions(self, items: Sequence[SetupItem]) -> list[SetupItem]:
        """The lines that keep the files that ccb creates out of `git status`."""
        if not (repo := Repo(self._root)).has_git:
            return []
        made = [Path(item.file) for item in items if item.file in self._paths or not os.path.lexists(item.file)]
        names = {path.relative_to(self._root).as_posix() for path in made if path.is_relative_to(self._root)}
        exclude = str(repo.common_dir / "info/exclude")
        return [SetupItem(what=f"/{name}", file=exclude, value=f"/{name}", member=True) for name in sorted(names)]

    def settle(self, owner: str, items: Sequence[SetupItem]) -> None:
        places = [item.place for item in items]
        for entry in reversed(self._entries.copy()):
            if owner in entry.owners and entry.item.place not in places:
                if entry.owners == [owner]:
                    self._take_out(entry)
                else:
                    entry.owners.remove(owner)
        for item in items:
            self._put_in(owner, item)

    def save(self) -> None:
        changed = [document for document in self._documents.values() if document.is_changed]
        for path in (path for document in changed for path in (document.path, *document.path.parents)):
            if not os.path.lexists(path) and str(path) not in self._paths:
                self._paths.append(str(path))
        # Until every file is saved, the receipt covers the old items and the new, so a crash can be repeated.
        self._record(self._removed + self._entries)
        for document in changed:
            if document.is_blank and str(document.path) in self._paths:
                document.path.unlink(missing_ok=True)
            else:
                document.save()
        for name in sorted(self._paths, reverse=True):
            if not any(Path(entry.item.file).is_relative_to(name) for entry in self._entries):
                self._paths.remove(name)
                with suppress(OSError):  # a file, or a folder that the user has since put something in
                    os.rmdir(name)
        self._record(self._entries)

    def _record(self, entries: list[ReceiptEntry]) -> None:
        tables = [table for table in self._tables if any(entry.item.file == table[0] for entry in entries)]
        save_receipt(self._root, Receipt(entries=entries, made_paths=self._paths, made_tables=tables))

    def _open(self, item: SetupItem) -> TextDocument:
        real = Path(item.file).resolve()
        if real not in self._documents:
            self._documents[real] = open_document(Path(item.file))
        return self._documents[real]

    def _put_in(self, owner: str, item: SetupItem) -> None:
        document = self._open(item)
        known = next((entry for entry in self._entries if entry.item.place == item.place), None)
        owners = sorted({owner, *(known.owners if known else ())})
        found = item.value if item.is_in(document) else None if item.member else document.get(item.keys)
        if known and found == item.value == known.item.value:
            known.owners[:] = owners
            return
        if found == item.value and not is_ours(found) and item.place not in self._shared:
            return  # the user's own, which must outlive ccb
        is_foreign = (
            found not in (None, item.value) and not is_ours(found) and not (known and found == known.item.value)
        )
        if is_foreign and not self._force:
            raise UsageError(
                f"{item.file} already has {item.what}, and it is not ccb's. Nothing was changed. "
                "Add --force to replace it until `ccb uninstall`."
            )
        displaced, undo = (found, None) if is_foreign else (known.displaced, known.undo) if known else (None, None)
        if found != item.value:
            undo = self._write(document, item, undo)
            self.changes.append(f"{'Added' if found is None else 'Replaced'} {item.what} in {item.file}")
        if known:
            self._entries.remove(known)
        self._entries.append(ReceiptEntry(item=item, owners=owners, displaced=displaced, undo=undo))

    def _write(self, document: TextDocument, item: SetupItem, earlier: tuple[str, str] | None) -> tuple[str, str]:
        before = _undone(document.text, earlier)  # an upgrade replaces ccb's lines, but the user's must come back
        for depth in range(1, len(item.keys) + item.member):
            if document.get(item.keys[:depth]) is None:
                self._tables.append((item.file, item.keys[:depth]))
        (document.add_member if item.member else document.put)(item.keys, item.value)
        return _differing(document.text, before)

    def _take_out(self, entry: ReceiptEntry) -> None:
        item, document = entry.item, self._open(entry.item)
        self._entries.remove(entry)
        if item.place in self._shared:
            return
        self._removed.append(entry)
        before = document.text
        if item.member:
            if not item.is_in(document):
                return
            document.remove_member(item.keys, item.value)
        elif (found := document.get(item.keys)) != item.value and not (item.keys and is_ours(found)):
            if found is not None:
                self.changes.append(f"Kept {item.what} in {item.file}, because you have changed it")
            return
        elif entry.displaced is None:
            document.remove(item.keys)
        else:
            document.put(item.keys, entry.displaced)
        for depth in range(len(item.keys), 0, -1):
            if (item.file, item.keys[:depth]) in self._tables and document.get(item.keys[:depth]) in ({}, []):
                document.remove(item.keys[:depth])
        if entry.undo and entry.undo[0]:
            # Where it means the same, the earlier text is better: it has the earlier comments and layout.
            verbatim = _undone(before, entry.undo)
            with suppress(ValueError):
                if document.parse(verbatim) == document.parse(document.text):
                    document.text = verbatim
        restored = "" if entry.displaced is None else ", and put back what it had replaced"
        self.changes.append(f"Removed {item.what} from {item.file}{restored}")


def _undone(text: str, undo: tuple[str, str] | None) -> str:
    return undo[1].join(text.rsplit(undo[0], 1)) if undo and undo[0] else text


def _differing(one: str, other: str) -> tuple[str, str]:
    """Both texts without the lines that they both start and end with."""
    ones, others = one.splitlines(keepends=True), other.splitlines(keepends=True)
    for end in (0, -1):
        while ones and others and ones[end] == others[end]:
            del ones[end], others[end]
    return "".join(ones), "".join(others)
