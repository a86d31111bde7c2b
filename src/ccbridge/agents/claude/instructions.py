"""Which instruction files Claude Code loads, and how one names its imports and its paths."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from ccbridge.agents.claude.settings import LOCAL_SETTINGS, claude_home
from ccbridge.agents.contract import InstructionFiles
from ccbridge.config import read_text
from ccbridge.core.errors import UsageError

_HOPS = 4
_MOST_GLOBS = 1_000
_FENCE = re.compile(r"[ \t>]*(`{3,}(?!.*`)|~{3,})(.*)")
_LIST_ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)])\s")
_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|(?<!`)(`++)(?:(?!\n\n).)+?(?<!`)\1(?!`)", re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)[*_]{0,3}@((?:\\ |[^\s\\#*])+)")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---", re.DOTALL)
_PATHS = re.compile(r"^paths[ \t]*:(.*\n(?:(?:[-\s#\]].*)?\n)*)", re.MULTILINE)
_GLOB = re.compile(r"""#.*|"([^"\n]*)"|'([^'\n]*)'|((?:\{[^{}\n]*\}|[^\s,"'])+)""")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def instruction_files(read: Callable[[str], str]) -> InstructionFiles:
    home, settings = claude_home(), [read(".claude/settings.json"), read(LOCAL_SETTINGS)]
    with suppress(UsageError):
        settings.append(read_text(home / "settings.json"))
    return InstructionFiles(
        in_each_folder=[["CLAUDE.md"], [".claude/CLAUDE.md"], [".claude/rules/"], ["CLAUDE.local.md"]],
        personal=[home / "CLAUDE.md", home / "rules"],
        looks_above=True,
        excluded=[glob for text in settings for glob in _excluded(text)],
        imports=imports,
        hops=_HOPS,
        paths=paths,
    )


def imports(text: str) -> list[str]:
    """Each `@path` outside code and comments."""
    if "@" not in text:
        return []
    prose, opened, in_list, before = [], "", False, ""
    for line in text.split("\n"):
        mark, is_indented = _FENCE.fullmatch(line), line.startswith(("    ", "\t"))
        if opened:
            opened = "" if mark and mark[1].startswith(opened) and not mark[2].strip() else opened
            continue
        opened = mark[1] if mark else ""
        before = "" if mark or (is_indented and not in_list and not before.strip()) else line
        if before.strip() and not line[0].isspace():
            in_list = bool(_LIST_ITEM.match(line))
        prose.append(before)
    names = _IMPORT.findall(_NOT_PROSE.sub(" ", "\n".join(prose)))
    return list(dict.fromkeys(name.replace("\\ ", " ").rstrip(".,;:!?)") for name in names))


def paths(text: str) -> list[str]:
    """The globs under `paths` in a rule's front matter. None means every file."""
    front = _FRONT_MATTER.match(text)
    if not (front and (value := _PATHS.search(front[1]))):
        return []
    listed = re.sub(r"(?s)\A\s*\[(.*)\]", r"\1", value[1])
    words = ["".join(groups) for groups in _GLOB.findall(listed)]
    globs = [glob.strip() for word in words for each in _expanded(word) for glob in each.split(",")]
    return list(dict.fromkeys(glob.removeprefix("./") for glob in globs if glob not in ("", "-")))


def _excluded(settings: str) -> list[str]:
    """A broken settings file is reported when Claude is connected."""
    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        listed = json.loads(settings).get("claudeMdExcludes")
        return [glob for each in listed for glob in _expanded(each)] if isinstance(listed, list) else []
    return []


def _expanded(glob: str) -> list[str]:
    done, waiting = list[str](), [glob]
    while waiting and len(done) < _MOST_GLOBS:
        if found := _BRACES.search(each := waiting.pop()):
            waiting += [each[: found.start()] + part + each[found.end() :] for part in reversed(found[1].split(","))]
        else:
            done.append(each)
    return done
