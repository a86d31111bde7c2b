"""What a tool is: a function of a call, whose arguments' type gives the schema and validates them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_type_hints

import mcp_types
from mcp.server.context import ServerRequestContext

from ccbridge.config import SettingsTable
from ccbridge.server.side import Side

Json = dict[str, Any]


class Arguments(SettingsTable):
    """Strict, so that `confirm: "false"` is an error and not a yes."""


@dataclass(frozen=True)
class Call:
    side: Side
    context: ServerRequestContext[Any]


@dataclass(frozen=True)
class Tool:
    """The model reads the function's docstring or, where several tools share a function, that of its `shape`."""

    function: Callable[[Call, Any], Awaitable[Json]]
    # Codex runs a tool without asking when its hints say that it is harmless.
    effect: Literal["reads", "stores", "acts"] = "stores"
    shape: type[Arguments] | None = None

    @cached_property
    def arguments(self) -> type[Arguments]:
        return self.shape or get_type_hints(self.function)["arguments"]

    def describe(self, name: str) -> mcp_types.Tool:
        schema = self.arguments.model_json_schema()
        for node in (schema, *schema["properties"].values()):
            node.pop("title", None)
            if node.get("default") is None:  # null is taken for "left out", so the schema need not spell it
                node.pop("default", None)
                if len(choices := [each for each in node.get("anyOf", []) if each != {"type": "null"}]) == 1:
                    del node["anyOf"]
                    node.update(choices[0])
        schema.pop("description", None)
        acts = self.effect == "acts"
        return mcp_types.Tool.model_validate(
            {
                "name": name,
                "description": " ".join(((self.shape or self.function).__doc__ or "").split()),
                "inputSchema": schema,
                "annotations": {"readOnlyHint": self.effect == "reads", "destructiveHint": acts, "openWorldHint": acts},
                "_meta": {"anthropic/alwaysLoad": True},
            }
        )
