"""The scripts that stand between a check's command and its tests, at any depth. Nothing is executed.

Every file that a script names is looked at, so that a variable or a `cd` hides none. The program under test is named
there too, and is told apart by what it does and how it is called.
"""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ccbridge.checks.proposals.files import SCRIPT_RUNNERS, parse_package_scripts, quoted_strings, without_comments
from ccbridge.checks.proposals.recipes import parse_recipes
from ccbridge.checks.protection import is_product, is_test
from ccbridge.checks.scripts import LEADS_TO_PROGRAM, NOT_A_PROGRAM, RECIPES
from ccbridge.core.patterns import Patterns

_SUFFIXES = ("", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", "/__main__.py", "/index.js")
_SHELL = re.compile(r"#!.*\b(?:ba|z|da|k)?sh\b")
_TOOLING = re.compile(
    r"(?:^|/)\.?(?:scripts?|tools?|tooling|devtools|ci|checks|hack|github)/"
    r"|(?<![a-z])(?:(?:run)?tests?|checks?|lint|verify|ci)(?![a-z])[^/]*$"
)
_RUNNER = re.compile(r"(?<![\w/.-])(?:pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|bats|ctest)\b")
_TEST_COMMAND = re.compile(r"\b(?:go|cargo|npm|pnpm|yarn|bun|deno|node|make|just|mvn|gradlew?|dotnet)\b.*[ -]test\b")
# What is compared or kept is the output of a program under test. A helper's is only shown.
_OUTPUT_IS_USED = re.compile(r"\$\(|`|\|(?! *tee\b)|(?<![\d&])> *(?!/dev/|&|>|\S*log\b)")
_OWN_FOLDER = re.compile(r"\$\((?:[^()]|\([^()]*\))*\)(?=[\"']?/)|`[^`]*`(?=[\"']?/)|\$\{[^}]*\}|\$\w+")
_STARTS_COMMAND = ("(", "`", ".", "-m", "if", "then", "else", "do", "!")
_NAMES_SETTINGS = ("-c", "--config", "--rcfile", "--require", "--import", "--setup")


class _Use(NamedTuple):
    word: str
    is_run: bool
    is_examined: bool
    is_settings: bool


def harness(commands: Sequence[Sequence[str]], files: Sequence[str], read: Callable[[str], str]) -> set[str]:
    return _Walk(files, read).from_commands(commands)


class _Walk:
    def __init__(self, files: Sequence[str], read: Callable[[str], str]) -> None:
        self._read = read
        self._named: dict[str, list[str]] = defaultdict(list)
        for path in files:
            self._named[path.rpartition("/")[2]].append(path)
        self._found: set[str] = set()
        self._seen: set[str] = set()
        self._waiting: list[tuple[str, str]] = []  # a simple command, and the file that holds it

    def from_commands(self, commands: Sequence[Sequence[str]]) -> set[str]:
        for argv in commands:
            self._add(" ".join(argv), "")
        while self._waiting:
            line, caller = self._waiting.pop()
            uses = list(_uses(line))
            self._follow_recipes([use.word for use in uses])
            for use in uses:
                for path in self._resolve(use.word):
                    if path not in self._found and self._is_harness(path, use, caller):
                        self._found.add(path)
                        self._add(self._commands_in(path), path)
        return self._found

    def _add(self, script: str, caller: str) -> None:
        if script not in self._seen:
            self._seen.add(script)
            self._waiting += [(line, caller) for line in re.split(r"\n|;|&&|\|\|", without_comments(script))]

    def _is_harness(self, path: str, use: _Use, caller: str) -> bool:
        if is_test(path):
            return use.is_run or self._is_shell(path)
        if use.is_settings and _is_settings(path):
            return True
        is_tooling = bool(_TOOLING.search(path)) and not is_product(path)
        is_shell = self._is_shell(path)
        if not (is_shell or (use.is_run and (is_tooling or not is_product(path)))):
            return False
        if self._runs_tests(path):
            return True
        if use.is_examined or is_test(caller):
            return is_tooling and is_shell and not use.is_examined
        return is_tooling or (is_shell and use.is_run and not (is_product(path) or path.startswith("bin/")))

    def _runs_tests(self, path: str, through: frozenset[str] = frozenset()) -> bool:
        script = re.sub(r"(?:^|\s)#.*", "", self._commands_in(path))
        if _TEST_COMMAND.search(script) or _RUNNER.search(script):
            return True
        named = {each for line in script.split("\n") for use in _uses(line) for each in self._resolve(use.word)}
        scripts = [each for each in named - through - {path} if self._is_shell(each)]
        return any(map(is_test, named)) or any(self._runs_tests(each, through | named | {path}) for each in scripts)

    def _follow_recipes(self, words: list[str]) -> None:
        names = [PurePosixPath(word).name for word in words]
        for runner in RECIPES.keys() & names:
            patterns = Patterns([*RECIPES[runner], "*.just"] if runner == "just" else RECIPES[runner])
            paths = [path for name, paths in self._named.items() if name in patterns for path in paths]
            self._found.update(paths)
            # Together, since one may include another. A target that is not found may be made by any rule.
            text = "\n".join(map(self._read, paths))
            defined = parse_recipes(text, runner)
            for script in [defined[word] for word in words if word in defined] or [text, *defined.values()]:
                self._add(script, "")
        if SCRIPT_RUNNERS.intersection(names):
            called = [stage + word for word in words if word != "*" for stage in ("pre", "", "post")]
            for path in self._named.get("package.json", []):
                for name, line in parse_package_scripts(self._read(path)).items():
                    if any(fnmatch.fnmatchcase(name, word) for word in called):
                        self._add(line, "")

    def _resolve(self, word: str) -> list[str]:
        """By its end, since the folder that a command runs in is not known."""
        tail = re.sub(r"^(?:\.{0,2}/)+", "", word)
        if "*" in tail:
            if "/" not in tail:
                return []
            names = fnmatch.filter(self._named, tail.rpartition("/")[2])
            return [path for name in names for path in self._named[name] if fnmatch.fnmatch(f"/{path}", f"*/{tail}")]
        for form in (stem + suffix for stem in (tail, tail.replace(".", "/")) for suffix in _SUFFIXES):
            paths = self._named.get(form.rpartition("/")[2], [])
            if found := [path for path in paths if f"/{path}".endswith(f"/{form}")]:
                return found
        return []

    def _is_shell(self, path: str) -> bool:
        suffix = PurePosixPath(path).suffix
        return suffix in (".sh", ".bash", ".zsh", ".ps1") or (not suffix and bool(_SHELL.match(self._read(path))))

    def _commands_in(self, path: str) -> str:
        """In another language than the shell's, they are in the strings and the imports."""
        text = self._read(path)
        if self._is_shell(path):
            return text
        lines = []
        for line in re.sub(r'(?s)""".*?"""', "", text).split("\n"):
            strings = quoted_strings(line)
            lines += [" ".join(strings), *(each for each in strings if "." in each)]
            if imported := re.match(r"\s*(?:from ([\w.]+) )?import ([\w.]+)", line):
                lines += [(imported[1] or "").lstrip("."), ".".join(filter(None, imported.groups())).lstrip(".")]
        return "\n".join(filter(None, lines))


def _uses(line: str) -> Iterator[_Use]:
    bare = _OWN_FOLDER.sub("", line)
    is_examined, is_run, previous = bool(_OUTPUT_IS_USED.search(bare)), True, ""
    for word in re.findall(r"[|(`]|[^\s|()`<>,]+", re.sub("[\"']", "", bare).strip().lstrip("@+-")):
        option, _, value = word.rpartition("=")
        yield _Use(value, is_run, is_examined, (option or previous) in _NAMES_SETTINGS)
        if word in _STARTS_COMMAND or LEADS_TO_PROGRAM.fullmatch(word.rpartition("/")[2]):
            is_run = True
        elif word == "--check" or not NOT_A_PROGRAM.fullmatch(word):
            is_run = False
        previous = word


def _is_settings(path: str) -> bool:
    """`-c` also names what a compiler compiles."""
    return not is_product(path) and PurePosixPath(path).suffix not in (".c", ".cc", ".cpp", ".py", ".rb")
