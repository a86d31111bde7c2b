"""Which of Claude's attempts to read were refused."""

from ccbridge.agents.contract import Turn
from ccbridge.agents.sight import Attempts, is_offered
from ccbridge.agents.stream import Event

_READING_TOOLS = ("Read", "Glob", "Grep")
_REMEDY = "Narrow the `deny` rules for Read, Glob and Grep in Claude Code's settings, or in your administrator's."
# A search passes over denied files in silence, so finding nothing does not show that it was allowed.
_NOTHING_FOUND = ("No files found", "No matches found")


class Reads:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._paths: dict[str, str] = {}  # by the call's id
        self._results: dict[str, str] = {}

    def add(self, block: Event) -> None:
        match block:
            case {"type": "tool_use", "id": str(call), "name": name, "input": dict(given)} if name in _READING_TOOLS:
                self._paths[call] = str(given.get("file_path") or given.get("path") or ".")
            case {"type": "tool_result", "tool_use_id": str(call)} if call in self._paths:
                self._results[call] = str(block.get("content"))[:1000]

    def attempts(self, denials: list[Event]) -> Attempts:
        denied, attempts = {each.get("tool_use_id") for each in denials}, Attempts()
        for call, result in self._results.items():
            said = result.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
            # A rule against a whole tool removes it, and calling it is then no denial.
            if call in denied or said.startswith("Error: No such tool available"):
                if is_offered(self._turn, self._paths[call]):
                    attempts.refusals.append((f"{self._paths[call]}: {said}", _REMEDY))
            elif not said.startswith(_NOTHING_FOUND):
                attempts.allowed += 1
        return attempts
