"""A program, so that it can be stopped. It reads a pattern and paths as JSON, and prints the lines that match."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

_LINE_CHARACTERS = 300


def _matches(pattern: str, names: list[str]) -> Iterator[tuple[str, int, str]]:
    find = re.compile(pattern).search
    for name in names:
        file = Path(name)
        if file.is_file() and not file.is_symlink() and b"\0" not in (content := file.read_bytes()):
            for number, line in enumerate(content.decode(errors="replace").replace("\r\n", "\n").split("\n"), 1):
                if find(line):
                    yield name, number, line.strip()[:_LINE_CHARACTERS]


if __name__ == "__main__":
    print(json.dumps(list(_matches(*json.load(sys.stdin)))))
