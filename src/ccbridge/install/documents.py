"""Someone else's file, edited in memory and saved with its link, mode, BOM and line ends."""

import json
import os
import stat
import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from ccbridge.core.errors import CcbError, UsageError
from ccbridge.install import json_text
from ccbridge.install.json_text import Keys
from ccbridge.system.platform import write_durably

_BOM = "\ufeff"


class TextDocument:
    """A text file, whose one value is its text. Subclasses have values under keys. None means absent."""

    blank = ""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stored = self._read()
        try:
            text = (self._stored or b"").decode()
            self._bom = _BOM if text.startswith(_BOM) else ""
            self._newline = "\r\n" if text.count("\r\n") == text.count("\n") > 0 else "\n"
            text = text.removeprefix(_BOM).replace(self._newline, "\n")
            self.text = self._loaded = text if text.strip() else self.blank or text
            self.parse(self.text)
        except ValueError as error:
            raise UsageError(f"{path} does not parse ({error}). Nothing was changed. Correct that file.") from error

    def parse(self, text: str) -> Any:
        return text or None

    def get(self, keys: Keys) -> Any:
        value = self.parse(self.text)
        for key in keys:
            if not isinstance(value, dict | None):
                raise self.misshapen(keys)
            value = (value or {}).get(key)
        return value

    def put(self, keys: Keys, value: Any) -> None:
        self.text = value

    def remove(self, keys: Keys) -> None:
        self.text = ""

    def members(self, keys: Keys) -> list[Any]:
        return self.text.splitlines()

    def add_member(self, keys: Keys, value: Any) -> None:
        self.text += f"{value}\n" if self.text.endswith("\n") or not self.text else f"\n{value}"

    def remove_member(self, keys: Keys, value: Any) -> None:
        lines = self.text.split("\n")
        self.text = "\n".join(line for line in lines if line.removesuffix("\r") != value)

    def misshapen(self, keys: Keys) -> UsageError:
        where = ".".join(map(str, keys))
        return UsageError(f"{self.path} has the wrong kind of value at {where}. Nothing was changed. Correct it.")

    @property
    def is_changed(self) -> bool:
        return self.text != self._loaded

    @property
    def is_blank(self) -> bool:
        return self.text.strip() == self.blank.strip()

    def save(self) -> None:
        if self._read() != self._stored:
            raise CcbError(f"Another program has just changed {self.path}. Run this command again.")
        target = self.path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        mode = 0o600 if self._stored is None else stat.S_IMODE(target.stat().st_mode)
        write_durably(target, (self._bom + self.text.replace("\n", self._newline)).encode(), mode)

    def _read(self) -> bytes | None:
        if not self.path.exists():
            return None
        if not self.path.is_file():
            raise UsageError(f"{self.path} is not a regular file. Nothing was changed. Move it away.")
        return self.path.read_bytes()


class JsonDocument(TextDocument):
    blank = "{}\n"

    def parse(self, text: str) -> Any:
        if not isinstance(table := json.loads(text), dict):
            raise ValueError("it is not a JSON object")
        return table

    def put(self, keys: Keys, value: Any) -> None:
        if self.get(keys[:-1]) is None:
            self.put(keys[:-1], {})
        self.text = json_text.with_value(self.text, keys, value)

    def remove(self, keys: Keys) -> None:
        self.text = json_text.without_value(self.text, keys)

    def members(self, keys: Keys) -> list[Any]:
        if not isinstance(members := self.get(keys), list | None):
            raise self.misshapen(keys)
        return members or []

    def add_member(self, keys: Keys, value: Any) -> None:
        if self.get(keys) is None:
            self.put(keys, [])
        self.put([*keys, len(self.members(keys))], value)

    def remove_member(self, keys: Keys, value: Any) -> None:
        self.remove([*keys, self.members(keys).index(value)])


class TomlDocument(TextDocument):
    def parse(self, text: str) -> Any:
        return tomllib.loads(text)

    def put(self, keys: Keys, value: Any) -> None:
        nested = value
        for key in reversed(keys):
            nested = {key: nested}
        appended = self.text + ("\n" if self.text else "") + tomlkit.dumps(nested)
        if len(keys) == 1 and self.get(keys) is None:  # at the end, it would belong to the last table
            appended = tomlkit.dumps(nested) + self.text
        try:
            self.parse(appended)
            self.text = appended
        except tomllib.TOMLDecodeError:  # the table exists, or its parent is an inline table
            document, parent = self._parent(keys)
            parent[keys[-1]] = value
            self.text = document.as_string()

    def remove(self, keys: Keys) -> None:
        document, parent = self._parent(keys)
        # tomlkit counts the comments above the next table as part of this one.
        lines = parent[keys[-1]].as_string().splitlines(keepends=True)
        comments = [line for line in lines if line.lstrip().startswith("#")]
        del parent[keys[-1]]
        rest = document.as_string()
        gap = rest.rfind("\n", 0, len(os.path.commonprefix([self.text, rest]))) + 1  # noqa: RUF071 - of texts
        self.text = rest[:gap] + "".join(comments) + rest[gap:]

    def _parent(self, keys: Keys) -> tuple[tomlkit.TOMLDocument, Any]:
        document = tomlkit.parse(self.text)
        parent: Any = document
        for key in keys[:-1]:
            parent = parent[key]
        return document, parent


def open_document(path: Path) -> TextDocument:
    return {".json": JsonDocument, ".toml": TomlDocument}.get(path.suffix, TextDocument)(path)
