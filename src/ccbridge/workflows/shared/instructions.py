"""The instructions that either CLI would load by itself for some paths. Whatever is not sent is named."""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ccbridge.agents import ADAPTERS
from ccbridge.agents.contract import InstructionFiles
from ccbridge.core.patterns import Patterns, literal
from ccbridge.core.text import some
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Instruction, Spec
from ccbridge.runs.store import SpecT
from ccbridge.system.platform import is_anybodys
from ccbridge.workflows.shared.instruction_sources import LeftOut, Sources

MOST_CHARACTERS = 120_000  # half of a review's request
MOST_LATER_CHARACTERS = 60_000


@dataclass(frozen=True)
class _Wanted:
    path: str
    cli: str
    folder: str = ""  # that it applies to
    globs: tuple[str, ...] = ()  # from that folder
    is_rule: bool = False  # its front matter may give the globs
    reach: tuple[str, ...] = ()  # patterns for what it may import from outside the project
    is_loaded: bool = False  # by that CLI, in a turn
    place: tuple[int, ...] = ()  # in the prompt: an import follows the file that names it
    importer: str = ""

    @property
    def scope(self) -> list[str]:
        if not self.folder:
            return list(self.globs)
        below = [("" if "/" in glob.rstrip("/") else "**/") + glob.lstrip("/") for glob in self.globs]
        return [f"{literal(self.folder)}/{glob}" for glob in below or [""]]


def with_instructions(
    repo: Repo,
    spec: SpecT,
    paths: Iterable[str],
    files: Collection[str],
    base: str | None = None,
    changed: Collection[str] = (),
) -> SpecT:
    """With those for `paths` and the current folder. `files` are the snapshot's.

    A change must not set the rules of its own review, so a review reads them from its `base`.
    """
    sources = Sources(repo, spec, base or spec.base.tree, files, changed)
    return _with_found(spec, _Search(sources, _with_current_folder(repo, paths)))


def with_all_instructions(
    repo: Repo, spec: SpecT, paths: Iterable[str], files: Collection[str]
) -> tuple[SpecT, list[str]]:
    """For work that may reach any file: the spec also keeps those for other paths. And the patterns that name them."""
    search = _Search(Sources(repo, spec, spec.base.tree, files, ()), _with_current_folder(repo, paths), everywhere=True)
    spec = _with_found(spec, search)
    # A README that the rules import is still the users' manual, which ordinary tasks must keep true.
    own = [path for path in sorted(search.used) if not posixpath.basename(path).upper().startswith("README")]
    inside = [literal(path) for path in own if not os.path.isabs(path)]
    return spec, [*(f"**{literal(name)}" for name in search.names), *inside]


def further_instructions(spec: Spec, paths: Collection[str]) -> list[Instruction]:
    """Those that were kept back at the start, and apply to these paths."""
    return _within(MOST_LATER_CHARACTERS, [each for each in spec.other_instructions if _applies(each.scope, paths)])


def _with_current_folder(repo: Repo, paths: Iterable[str]) -> list[str]:
    here = repo.relative(Path.cwd())
    return [*paths, *([f"{here}/"] if here and here != "." else [])]


def _applies(scope: Sequence[str], paths: Collection[str]) -> bool:
    return not scope or any(map(Patterns(scope).__contains__, paths))


def _within(room: int, instructions: Sequence[Instruction]) -> list[Instruction]:
    """An import may be a whole manual, so the files that are only rules get their room first."""
    fitting = set()
    for each in sorted(instructions, key=lambda each: bool(each.imported_by)):
        if len(each.text) <= room:
            fitting.add(each.path)
            room -= len(each.text)
    return [each for each in instructions if each.path in fitting]


def _with_found(spec: SpecT, search: "_Search") -> SpecT:
    quoted = {each.text.strip() for each in spec.references}
    found = [each for each in search.run() if each.text.strip() not in quoted]
    relevant = [each for each in found if _applies(each.scope, search.paths)]
    sent = _within(MOST_CHARACTERS, relevant)
    for each in relevant:
        if each not in sent:
            search.leave_out(each.path, f"instructions are limited to {MOST_CHARACTERS:,} characters in all")
    warnings = [f"Instructions not sent: {some(names, 10)} ({reason})." for reason, names in search.left_out.items()]
    return spec.changed(
        instructions=sent,
        other_instructions=[each for each in found if each not in sent] if search.everywhere else [],
        warnings=[*spec.warnings, *warnings],
    )


class _Search:
    def __init__(self, sources: Sources, paths: Sequence[str], *, everywhere: bool = False) -> None:
        self.sources, self.paths, self.everywhere = sources, paths, everywhere
        self.clis = {name: adapter.instruction_files(sources.settings) for name, adapter in ADAPTERS.items()}
        self.names = [name for cli in self.clis.values() for group in cli.in_each_folder for name in group]
        self.used: set[str] = set()  # each file, under every name that led to it
        self.left_out: dict[str, list[str]] = {}  # by reason
        self._excluded = {name: Patterns(f"/{g.lstrip('/')}" for g in cli.excluded) for name, cli in self.clis.items()}

    def run(self) -> list[Instruction]:
        """The general before the particular, and each text once."""
        starts = [*self._personal(), *self._above(), *self._in_project()]
        wanted = [replace(each, place=(number,)) for number, each in enumerate(starts)]
        read, seen = [], set()
        while wanted:  # a hop at a time, with one git call for each
            reals = [self.sources.real(each.path) for each in wanted]
            self.sources.fetch(reals)
            imported: list[_Wanted] = []
            for each, real in zip(wanted, reals, strict=True):
                key = real, each.folder, each.globs, each.is_loaded
                if key in seen or (text := self._read(each, real)) is None:
                    continue
                seen.add(key)
                scoped = replace(each, globs=tuple(self.clis[each.cli].paths(text))) if each.is_rule else each
                scoped = replace(scoped, path=real) if each.importer else scoped
                if text.strip() and (self.everywhere or _applies(scoped.scope, self.paths)):
                    read.append((scoped, text))
                    imported += self._imports(scoped, real, text)
            wanted = imported
        return _each_text_once(sorted(read, key=lambda pair: pair[0].place))

    def leave_out(self, name: str, reason: str) -> None:
        if name not in (names := self.left_out.setdefault(reason, [])):
            names.append(name)

    def _personal(self) -> Iterator[_Wanted]:
        for name, cli in self.clis.items():
            homes = [folder.resolve().as_posix() for folder in (Path.home(), ADAPTERS[name].home())]
            for place in map(Path.as_posix, cli.personal):
                is_folder = os.path.isdir(place)
                for path in self.sources.markdown_in(place) if is_folder else [place]:
                    # The user's own link may lead anywhere, as into a folder of dotfiles.
                    own = tuple(
                        literal(each.lstrip("/")) for each in [*homes, posixpath.dirname(self.sources.real(path))]
                    )
                    yield _Wanted(path, name, is_rule=is_folder, reach=own, is_loaded=cli.loads_personal)

    def _above(self) -> Iterator[_Wanted]:
        """Such a folder may be another repository, or anybody's, so its files reach only the Markdown in it."""
        repo = self.sources.repo
        for folder in reversed(repo.root.parents[:-1]):
            if folder != repo.main_checkout and not is_anybodys(folder):
                for each in self._in_folder(folder.as_posix()):
                    if self.clis[each.cli].looks_above:
                        yield replace(each, folder="", reach=(literal(folder.as_posix().lstrip("/")) + "/**/*.md",))

    def _in_project(self) -> Iterator[_Wanted]:
        folders = {""}
        for path in [*self.paths, *(self.sources.known if self.everywhere else ())]:
            folder = path
            while (folder := folder.rpartition("/")[0]) not in folders:
                folders.add(folder)
        for folder in sorted(folders):
            yield from self._in_folder(folder)

    def _in_folder(self, folder: str) -> Iterator[_Wanted]:
        sources = self.sources
        entries = sources.present(folder, {name.partition("/")[0] for name in self.names})
        for name, cli in self.clis.items():
            for group in cli.in_each_folder:
                for path in (posixpath.join(folder, each) for each in group if each.partition("/")[0] in entries):
                    if path.endswith("/"):
                        yield from (
                            _Wanted(rule, name, folder, is_rule=True) for rule in sources.markdown_in(path[:-1])
                        )
                    elif sources.is_file(sources.real(path)):
                        yield _Wanted(path, name, folder)
                        break

    def _read(self, wanted: _Wanted, real: str) -> str | None:
        sources, path = self.sources, wanted.path
        is_outward_folder = wanted.is_rule and os.path.isabs(real) and os.path.isdir(real)
        is_excluded = self._excluded[wanted.cli].names((sources.repo.root / path).as_posix().lstrip("/"))
        if is_excluded or not (is_outward_folder or sources.is_file(real)):
            return None  # `@name` is also how people are mentioned
        try:
            sources.require_sendable(path, real, wanted.reach, is_import=bool(wanted.importer))
            self.used |= {path, real}
            return sources.text(real)
        except LeftOut as reason:
            self.leave_out(f"{path}, which {wanted.importer} imports" if wanted.importer else path, str(reason))
            return None

    def _imports(self, wanted: _Wanted, real: str, text: str) -> Iterator[_Wanted]:
        """Whichever CLI found the file: Claude also loads an AGENTS.md, and then its imports."""
        reach = wanted.reach if os.path.isabs(real) else ()  # the project's file, however it was reached
        for name, cli in self.clis.items():
            for number, written in enumerate(_imports_of(cli, wanted, text)):
                path = Path(os.path.normpath(os.path.join(posixpath.dirname(real), written))).as_posix()
                place = (*wanted.place, number)
                yield _Wanted(path, name, wanted.folder, wanted.globs, reach=reach, place=place, importer=wanted.path)


def _imports_of(cli: InstructionFiles, wanted: _Wanted, text: str) -> list[str]:
    written = cli.imports(text) if len(wanted.place) <= cli.hops and not wanted.is_loaded else []
    return [os.path.expanduser(name) if name.startswith("~/") else name for name in written]


def _each_text_once(read: Iterable[tuple[_Wanted, str]]) -> list[Instruction]:
    found: dict[str, Instruction] = {}
    for wanted, text in read:
        first = Instruction(path=wanted.path, text=text, scope=wanted.scope, imported_by=wanted.importer)
        known = found.setdefault(text.strip(), first)
        known.scope = list(dict.fromkeys([*known.scope, *wanted.scope])) if known.scope and wanted.scope else []
        known.imported_by = wanted.importer and known.imported_by
        known.loaded_by = wanted.cli if wanted.is_loaded else known.loaded_by
    return list(found.values())
