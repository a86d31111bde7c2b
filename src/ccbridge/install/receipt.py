"""What ccb has put in other programs' files for one project, and what was there before."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ccbridge.core.errors import CcbError
from ccbridge.core.records import Record
from ccbridge.install.documents import TextDocument
from ccbridge.places import after_moves, make_project_home, project_home
from ccbridge.runs.store import load, to_json
from ccbridge.system.platform import write_durably

_NAME = "receipt.json"

SLOT_OWNER = "slot:"


class SetupItem(Record):
    """A value under `keys` in a JSON or TOML file or, without keys, a whole text file.

    A `member` is one entry of the JSON list under `keys`, or one line of a text file.
    """

    what: str
    file: str
    keys: list[str] = []
    value: Any
    member: bool = False

    @property
    def place(self) -> object:
        return self.file, self.keys, self.value if self.member else None

    def is_in(self, document: TextDocument) -> bool:
        if self.member:
            return self.value in document.members(self.keys)
        return _covers(document.get(self.keys), self.value)


def _covers(found: Any, wanted: Any) -> bool:
    """Keys that the user has added to one of ccb's tables do no harm."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return all(_covers(found.get(key), value) for key, value in wanted.items())
    return bool(found == wanted)


class ReceiptEntry(Record):
    item: SetupItem
    owners: list[str]  # the item goes when its last owner does
    displaced: Any = None
    undo: tuple[str, str] | None = None  # the lines that ccb wrote, and those that they replaced


class Receipt(Record):
    format: int = 1
    entries: list[ReceiptEntry] = []
    made_paths: list[str] = []
    made_tables: list[tuple[str, list[str]]] = []


def load_receipt(root: Path) -> Receipt:
    receipt = _load((home := project_home(root)) / _NAME)
    for entry in receipt.entries:
        entry.item.file = after_moves(home, entry.item.file)
    receipt.made_paths = [after_moves(home, path) for path in receipt.made_paths]
    receipt.made_tables = [(after_moves(home, file), keys) for file, keys in receipt.made_tables]
    return receipt


def places_of_others(root: Path) -> list[object]:
    """Linked worktrees share Claude's entry and git's exclude file with the checkout that they came from."""
    places = []
    for path in project_home(root).parent.glob(f"*/{_NAME}"):
        with suppress(CcbError):
            places += [entry.item.place for entry in _load(path).entries if path.parent != project_home(root)]
    return places


def _load(path: Path) -> Receipt:
    return load(path, Receipt, "delete it and run `ccb init` again") if path.exists() else Receipt()


def save_receipt(root: Path, receipt: Receipt) -> None:
    path = make_project_home(root) / _NAME
    if receipt == Receipt():
        path.unlink(missing_ok=True)
    else:
        write_durably(path, to_json(receipt))


def registered_slots(root: Path) -> list[str]:
    return sorted(owner.removeprefix(SLOT_OWNER) for owner in owners_in(root) if owner.startswith(SLOT_OWNER))


def owners_in(root: Path) -> list[str]:
    return list(dict.fromkeys(owner for entry in load_receipt(root).entries for owner in entry.owners))
