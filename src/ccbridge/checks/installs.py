"""Whether a Python environment has the user's checkout installed, and would import it instead of a copy."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote


def install_record(checkout: Path, prefixes: Iterable[Path]) -> Path | None:
    for prefix in prefixes:
        for packages in [*prefix.glob("lib/python*/*-packages"), prefix / "Lib" / "site-packages"]:
            for pattern in ("*.pth", "*.egg-link", "*.dist-info/direct_url.json"):
                for record in packages.glob(pattern):
                    if names_folder(checkout, unquote(record.read_text(encoding="utf-8", errors="replace"))):
                        return record
    return None


def names_folder(checkout: Path, text: str) -> bool:
    return re.search(rf"{re.escape(str(checkout))}(?![\w.-])", text) is not None
