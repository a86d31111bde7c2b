"""What a command would run, through package scripts, make targets and script files. Nothing is executed."""

import fnmatch
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ccbridge.checks.proposals.candidates import Command
from ccbridge.checks.proposals.files import SCRIPT_RUNNERS, package_scripts, quoted_strings, text_of
from ccbridge.checks.proposals.node import members
from ccbridge.checks.proposals.recipes import RUNNERS, recipes

_REACHES_MEMBERS = re.compile(r"-r|-F|-ws?|--recursive|--filter.*|(?:--)?workspaces?(?:=.*)?|turbo|lerna|nx")
_INTERPRETER = re.compile(r"|run|source|\.|(?:ba|z)?sh|python[\d.]*|node|tsx|bun")
_RUNS_NOTHING = re.compile(r"(?:echo|printf|info|warning|which|command|rm|mkdir)\b|.*(?:\binstall\b|--version)")
_MOST_SCRIPTS = 500


@dataclass
class Unfolded:
    lines: list[str] = field(default_factory=list)  # each is one simple command, as bare words
    called: set[tuple[Path, str, str]] = field(default_factory=set)  # folder, "npm", "make", "just" or "file", name


def unfold(command: Command) -> Unfolded:
    unfolded, waiting = Unfolded(), [(command.folder, " ".join(command.argv))]
    while waiting and len(unfolded.called) < _MOST_SCRIPTS:
        folder, script = waiting.pop()
        for words in _simple_commands(script):
            if words[0] == "cd":
                folder = _entered(folder, words[-1])
            line = " ".join(re.sub(r".*bin/", "", word) for word in words)
            if _RUNS_NOTHING.match(line) and "sudo" not in words:
                continue
            unfolded.lines.append(line)
            for place, runner, name, body in _calls(folder, words):
                if (place, runner, name) not in unfolded.called:
                    unfolded.called.add((place, runner, name))
                    waiting.append((place, body))
    return unfolded


def _simple_commands(script: str) -> Iterator[list[str]]:
    bare = re.sub(r"""(?:^|\s)#.*|\$\{\w+\}|["']""", "", script.replace("\\\n", " "))
    return filter(None, (part.strip().lstrip("@-").split() for part in re.split(r"[\n;&|()`]", bare)))


def _entered(folder: Path, name: str) -> Path:
    return (folder / name).resolve() if os.path.isdir(folder / name) else folder


def _calls(folder: Path, words: list[str]) -> Iterator[tuple[Path, str, str, str]]:
    for previous, word in zip(["", *words], words, strict=False):
        if previous in ("-C", "--prefix", "--dir", "--cwd", "--directory"):
            folder = _entered(folder, word)
        elif (_INTERPRETER.fullmatch(previous) or "=" in previous) and os.path.isfile(folder / word):
            yield folder, "file", word, _as_shell(folder / word)
    for runner in RUNNERS.keys() & words:
        defined = recipes(folder, runner)
        named = [word for word in words[words.index(runner) + 1 :] if re.fullmatch(r"[\w.][^=]*", word)]
        for name in (named or list(defined)[:1]) & defined.keys():
            yield folder, runner, name, defined[name]
    if SCRIPT_RUNNERS.intersection(words) and words[:2] != ["bun", "test"]:
        for place in members(folder) if any(map(_REACHES_MEMBERS.fullmatch, words)) else [folder]:
            for name, body in package_scripts(place).items():
                if any(_names(word, name) for word in words[1:]):
                    yield place, "npm", name, body


def _names(word: str, script: str) -> bool:
    """Also by a pattern: npm-run-all takes `lint:*`, and pnpm `/^lint:.*/`."""
    pattern = word.strip("/^$").replace(".*", "*") + "*" if word.startswith("/^") else word
    return pattern != "*" and any(fnmatch.fnmatchcase(script, stage + pattern) for stage in ("pre", "", "post"))


def _as_shell(path: Path) -> str:
    """In another language than the shell's, commands are in the strings. `--watch` there is an option that it takes."""
    text = text_of(path)
    if path.suffix in ("", ".sh", ".bash"):
        return text
    lines = re.sub(r",\s*\n\s*(?=[\"'])", ", ", text).replace("--watch", "").splitlines()
    return "\n".join(" ".join(quoted_strings(line)) for line in lines)
