"""Any reply as Markdown, for a person who opens a turn's folder."""

from typing import Any

from ccbridge.core.text import escape_markdown


def reply_as_markdown(reply: dict[str, Any]) -> str:
    return "\n".join(
        f"## {name.replace('_', ' ').capitalize()}\n\n{_value(value)}\n" for name, value in reply.items() if value
    )


def _value(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(f"- {_value(item)}" for item in value)
    if isinstance(value, dict):
        return "  \n  ".join(f"**{name}**: {_value(item)}" for name, item in value.items() if item not in (None, ""))
    return escape_markdown(str(value))
