"""A run's result as Markdown and JSON, and saving it. The patch and the plan are masked only where shown."""

from collections.abc import Iterable
from typing import Any

from ccbridge.core.blocks import Block
from ccbridge.core.errors import CcbError
from ccbridge.core.ledger import Entry, worst_first
from ccbridge.core.secret_values import Mask
from ccbridge.core.secrets import mask
from ccbridge.core.text import escape_markdown, fence, printable
from ccbridge.report.describing import describe, next_commands
from ccbridge.runs.state import State
from ccbridge.runs.store import DRAFT, PATCH, RunFolder
from ccbridge.system.platform import write_durably

# Scripts read these, so the list is documented and does not follow what ccb happens to store.
_PUBLIC = """
    run workflow title created reason seconds rounds accounts usage answers skipped masked missing warnings resets_at
    undelivered parent models
""".split()  # noqa: SIM905
_PRIVATE_TO_FINDING = {"origin", "file_digest", "same_as", "proof"}
_PUBLIC_OF_PROOF = {"status", "command", "output", "reason", "files"}


def as_json(state: State, folder: RunFolder, status: str | None = None) -> dict[str, Any]:
    return (
        state.model_dump(include=set(_PUBLIC))
        | state.own_json()
        | {
            "outcome": status or state.outcome,
            "dir": str(folder.path),
            "findings": list(map(finding_as_json, worst_first(state.findings))),
            "patch": str(folder.path / PATCH) if state.has_patch else None,
            "draft": str(folder.path / DRAFT) if (folder.path / DRAFT).exists() else None,
            "next": next_commands(state, status),
        }
    )


def row_of(folder: RunFolder) -> dict[str, Any]:
    row = {"run": folder.id, "dir": str(folder.path), "branch": None, "parent": None, "tokens": 0, "cost_usd": None}
    try:
        state, status = folder.look()
    except CcbError as error:  # one damaged run must not hide the others
        unknown = {"created": folder.path.stat().st_mtime, "workflow": "", "rounds": 0, "applied": False}
        return {**row, **unknown, "outcome": "unreadable", "title": str(error)}
    stored = state.model_dump(include={"created", "workflow", "rounds", "title", "applied", "branch", "parent"})
    return (
        row | stored | {"outcome": status, "tokens": state.total_usage.tokens, "cost_usd": state.total_usage.cost_usd}
    )


def finding_as_json(entry: Entry) -> dict[str, Any]:
    proof = entry.proof and entry.proof.model_dump(include=_PUBLIC_OF_PROOF) | {"passes": entry.proof.passes}
    return entry.model_dump(exclude=_PRIVATE_TO_FINDING) | {"proof": proof}


def as_markdown(state: State, folder: RunFolder, status: str | None = None, *, whole: bool = False) -> str:
    return markdown_of(describe(state, folder, status, whole=whole))


def markdown_of(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        if block.kind == "code":
            parts.append("\n".join(f"  {line}" for line in fence(printable(block.text)).split("\n")))
        else:
            lead = {"title": "# ", "heading": "## ", "item": "- ", "detail": "  "}.get(block.kind, "")
            paragraphs = filter(None, map(escape_markdown, block.text.split("\n")))
            parts.append(lead + ("\n\n" if block.kind == "text" else " ").join(paragraphs))
    return "\n\n".join(parts) + "\n"


def save_result(state: State, folder: RunFolder) -> None:
    write_durably(folder.path / "report.md", as_markdown(state, folder, whole=True))
    folder.save(state)  # last, so that a run with an outcome always has its report


def keep_shown(folder: RunFolder, hide: Mask) -> None:
    """Only a run in progress knows the secret values, so it leaves masked copies for whoever shows it later."""
    for name in (PATCH, DRAFT):
        if (shown := hide(text := _text(folder, name))) != text:
            write_durably(folder.path / f"{name}.masked", shown)


def drop_shown(folder: RunFolder) -> None:
    for name in (PATCH, DRAFT):
        (folder.path / f"{name}.masked").unlink(missing_ok=True)


def shown_text(folder: RunFolder, name: str) -> str:
    return _text(folder, f"{name}.masked") or mask(_text(folder, name))


def _text(folder: RunFolder, name: str) -> str:
    file = folder.path / name
    return file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
