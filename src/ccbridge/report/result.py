"""A run's result as Markdown and JSON, and saving it."""

from typing import Any

from ccbridge.core.ledger import worst_first
from ccbridge.core.text import escape_markdown, fence, printable
from ccbridge.report.blocks import describe
from ccbridge.report.next_commands import next_commands
from ccbridge.runs.state import State
from ccbridge.runs.store import DRAFT, PATCH, RunFolder
from ccbridge.system.platform import write_durably


def as_json(state: State, folder: RunFolder, status: str | None = None) -> dict[str, Any]:
    return state.model_dump(exclude={"pid", "steps", "starts", "seen"}) | {
        "outcome": status or state.outcome,
        "dir": str(folder.path),
        "findings": [entry.model_dump() for entry in worst_first(state.findings)],
        "patch": str(folder.path / PATCH) if state.files else None,
        "draft": str(folder.path / DRAFT) if (folder.path / DRAFT).exists() else None,
        "next": next_commands(state, status),
    }


def as_markdown(state: State, folder: RunFolder, status: str | None = None) -> str:
    parts = []
    for block in describe(state, folder, status):
        if block.kind == "code":
            parts.append("\n".join(f"  {line}" for line in fence(printable(block.text)).split("\n")))
        else:
            lead = {"title": "# ", "heading": "## ", "item": "- ", "detail": "  "}.get(block.kind, "")
            paragraphs = filter(None, map(escape_markdown, block.text.split("\n")))
            parts.append(lead + ("\n\n" if block.kind == "text" else " ").join(paragraphs))
    return "\n\n".join(parts) + "\n"


def save_result(state: State, folder: RunFolder) -> None:
    write_durably(folder.path / "report.md", as_markdown(state, folder))
    folder.save(state)  # last, so that a run with an outcome always has its report
