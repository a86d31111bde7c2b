"""Prompts are Markdown templates. A process reads them once, so an upgrade cannot change one while it runs."""

import hashlib
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ccbridge.core.records import CALLER
from ccbridge.core.text import escape_markdown, fence
from ccbridge.runs.run import Run
from ccbridge.runs.state import Spec

if TYPE_CHECKING:
    from jinja2 import Environment

_PACKAGED = tuple(sorted(Path(__file__).parents[1].glob("*/prompts")))


@cache
def packaged_prompts() -> dict[str, str]:
    return {path.name: path.read_text(encoding="utf-8") for folder in _PACKAGED for path in sorted(folder.glob("*.md"))}


@cache
def prompt_hashes() -> dict[str, str]:
    return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in packaged_prompts().items()}


@dataclass(frozen=True)
class Prompts:
    spec: Spec

    @classmethod
    def of(cls, run: Run, *, is_for_turn: bool = True) -> Self:
        if is_for_turn:
            run.take_notes()
        if run.spec.prompts != prompt_hashes():
            # A template reads Python names, so another version's cannot be filled in. Its copy stays as evidence.
            run.warn("This run began under another version of ccb, and goes on with this version's prompts.")
        return cls(run.spec)

    def render(self, name: str, seat: str | None = None, **values: Any) -> str:
        """`seat` is who will read it. The caller has the conversation and the project's instructions already."""
        template = _environment().get_template(f"{name}.md")
        return template.render(spec=self.spec, to_caller=seat == CALLER, **values)


@cache
def _environment() -> "Environment":
    from jinja2 import DictLoader, Environment, FileSystemBytecodeCache, StrictUndefined, __version__

    class Kept(FileSystemBytecodeCache):
        """Compiling them is a tenth of a small review. Like Python's bytecode, they are kept where that is possible."""

        def load_bytecode(self, bucket: Any) -> None:
            with suppress(OSError):
                super().load_bytecode(bucket)

        def dump_bytecode(self, bucket: Any) -> None:
            with suppress(OSError):
                super().dump_bytecode(bucket)

    kept = Kept(os.path.dirname(cache_from_source(__file__)), f"%s.jinja-{__version__}.pyc")
    environment = Environment(
        loader=DictLoader(packaged_prompts()),
        bytecode_cache=None if sys.dont_write_bytecode else kept,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(fence=fence, escape_markdown=escape_markdown)
    return environment
