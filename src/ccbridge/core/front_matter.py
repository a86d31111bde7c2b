"""Split off YAML or TOML front matter. Only its top-level keys are read, and nothing in it is an error."""

import re

_FRONT_MATTER = re.compile(
    r"(?:\s*+<!--(?>.*?-->))*+\s*+(?:---|\+\+\+)\n"
    r"((?:#[^\n]*+\n|\n)*+(?:[\w\"'-]+ *[:=]|\[).*?\n)(?:---|\+\+\+|\.\.\.)$",
    re.DOTALL | re.MULTILINE,
)
_KEY = re.compile(r"(\w[\w -]*+)[:=] *(?:[>|][+-]?$)?(.*)")
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*+)"|'((?:[^']|'')*+)'""")


def split_front_matter(text: str) -> tuple[dict[str, list[str]], str]:
    """The lines of each key's value, and the rest of the text."""
    if not (front := _FRONT_MATTER.match(text)):
        return {}, text
    fields: dict[str, list[str]] = {}
    value: list[str] = []
    for line in front[1].split("\n"):
        if line.startswith("["):
            break  # a TOML table's keys are not the document's
        if key := _KEY.fullmatch(line):
            value = fields[key[1].strip().lower()] = [key[2]]
        elif not line.lstrip().startswith("#"):
            value.append(line)
    return fields, text[front.end() :]


def scalar(lines: list[str]) -> str:
    value = " ".join(map(str.strip, lines)).strip()
    if quoted := _QUOTED.match(value):
        return re.sub(r'\\(["\\])', r"\1", quoted[1]) if quoted[1] else (quoted[2] or "").replace("''", "'")
    return value.partition(" #")[0]
