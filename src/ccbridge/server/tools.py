"""What a tool is: a function of a call, whose arguments' type gives the schema and validates them."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_type_hints

from ccbridge.config import SettingsTable
from ccbridge.core.records import other
from ccbridge.live.slots import NAMES, SEND_TOOLS

if TYPE_CHECKING:  # the tools are listed before the SDK has loaded
    from mcp.server.context import ServerRequestContext
    from mcp_types import CallToolRequestParams

    from ccbridge.server.side import Side

Json = dict[str, Any]

_UNSAID = ("title", "additionalProperties", "minimum", "maximum")  # bytes in each request; a wrong call is told


class Arguments(SettingsTable):
    """Strict, so that `confirm: "false"` is an error and not a yes."""

    for_dialog: ClassVar[tuple[str, ...]] = ()  # asked of the model, so that the user sees them; not enforced


@dataclass(frozen=True)
class Call:
    side: "Side"
    context: "ServerRequestContext[Any]"
    params: "CallToolRequestParams"

    @property
    def is_cancelled(self) -> bool:
        """By the host, as at Esc. A host that exits cancels nothing."""
        return self.context.request_id in self.side.inbox.wire.cancelled


@dataclass(frozen=True)
class Tool:
    """The model reads the docstring of its `shape` or, without one, of the function."""

    function: Callable[[Call, Any], Awaitable[Json]]
    # "reads" leaves the project alone, so even plan mode runs it unasked. Only "acts" needs the host's approval.
    effect: Literal["reads", "stores", "acts"] = "stores"
    shape: type[Arguments] | None = None

    @cached_property
    def arguments(self) -> type[Arguments]:
        return self.shape or get_type_hints(self.function)["arguments"]

    def describe(self, name: str, side: str, *, is_loaded: bool) -> Json:
        """Unless it `is_loaded`, Claude's requests hold only its name until the model looks it up."""
        schema = self.arguments.model_json_schema()
        for node in (schema, *schema["properties"].values()):
            if not node.get("default"):  # null is taken for "left out", so the schema need not spell it
                node.pop("default", None)
                if len(choices := [each for each in node.get("anyOf", []) if each != {"type": "null"}]) == 1:
                    del node["anyOf"]
                    node.update(choices[0])
                elif choices:
                    del node["anyOf"]
                    node["enum"] = [value for each in choices for value in each.get("enum") or [each["const"]]]
            for key in _UNSAID:
                node.pop(key, None)
        schema.pop("description", None)
        if self.arguments.for_dialog:
            schema["required"] = [*schema.get("required", []), *self.arguments.for_dialog]
        acts = self.effect == "acts"
        described = {
            "name": name,
            "description": " ".join(((self.shape or self.function).__doc__ or "").split()),
            "inputSchema": schema,
            "annotations": {"readOnlyHint": self.effect == "reads", "destructiveHint": acts, "openWorldHint": acts},
            "_meta": {"anthropic/alwaysLoad": is_loaded},
        }
        text = json.dumps(described).replace("{other}", NAMES[other(side)]).replace("{send}", SEND_TOOLS[side])
        return dict(json.loads(text))
