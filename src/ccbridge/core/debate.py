"""The rules of a debate. Two models agree too readily, so agreement is measured and not taken on their word."""

import re
from collections.abc import Sequence

from ccbridge.core.decide import Decision
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AGENTS
from ccbridge.core.replies import DebateTurn, InvalidReply


class Spoken(DebateTurn):
    round: int
    agent: str


def latest(turns: Sequence[Spoken]) -> dict[str, Spoken]:
    return {turn.agent: turn for turn in turns}


def require_reason_for_change(turn: DebateTurn, previous: DebateTurn | None) -> None:
    if previous and not _same(turn.position, previous.position) and _same(turn.reasoning, previous.reasoning):
        raise InvalidReply("your position changed, so `reasoning` must say what changed your mind")


def judge(turns: Sequence[Spoken], rounds: int) -> Decision:
    last = latest(turns)
    if stuck := [turn.agent for turn in last.values() if turn.debate_status == "blocked"]:
        return Decision(Outcome.BLOCKED, f"{' and '.join(stuck)} cannot go on without you.")
    if len(last) == len(AGENTS):
        first, second = last.values()
        # An opening is written blind, so it cannot be an agreement with anything.
        is_settled = all(t.debate_status == "converged" and not t.open_issues and t.round > 1 for t in last.values())
        if is_settled and _same(first.position, second.position):
            return Decision(Outcome.AGREED, first.position)
        if min(first.round, second.round) >= rounds:
            return Decision(Outcome.BLOCKED, f"They still disagree after round {rounds}.")
    return Decision(None, "")


def _same(one: str, another: str) -> bool:
    """Equal but for case, spacing, emphasis and a closing full stop."""
    return _plain(one) == _plain(another)


def _plain(text: str) -> str:
    return " ".join(re.sub(r"[*`\"“”]", "", text).casefold().split()).rstrip(".。")
