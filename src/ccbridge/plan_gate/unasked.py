"""A review that nobody asked for. Whatever a project's settings say, it is short, runs no command and spares quota."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ccbridge.config import load_settings
from ccbridge.control.launch import Origin, launch, prepare
from ccbridge.core.errors import CcbError
from ccbridge.core.ledger import Entry, worst_first
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import AgentName, Record, other
from ccbridge.core.text import cut, one_line
from ccbridge.plan_gate.arming import gates_folder
from ccbridge.repo.git import Repo
from ccbridge.runs.state import State
from ccbridge.runs.store import load, to_json
from ccbridge.system.platform import write_durably
from ccbridge.transcripts.conversation import bring_along
from ccbridge.workflows.review.records import ReviewRequest

VERDICTS = [Outcome.ACCEPTED, Outcome.REVISE, Outcome.BLOCKED]
_REVIEW_MINUTES = 15  # well inside the hook's timeout, after which the host would go on without a word
_UNKNOWN_RESET_SECONDS = 3600
_DETAIL_CHARACTERS = 6000
_LEAST_DETAIL = 200


class Quota(Record):
    resets_at: float
    reason: str


class OutOfQuota(CcbError):
    def __init__(self, quota: Quota) -> None:
        until = time.strftime("%a %H:%M", time.localtime(quota.resets_at))
        super().__init__(f"Automatic reviews are off until {until}. {quota.reason}")
        self.resets_at = quota.resets_at


def review_unasked(repo: Repo, host: AgentName, transcript: Path, request: ReviewRequest) -> State:
    """By the other agent. Once that is out of quota, it is not called again until its limit resets."""
    quota_path = gates_folder() / f"{other(host)}-quota.json"
    if quota_path.exists() and (quota := load(quota_path, Quota)).resets_at > time.time():
        raise OutOfQuota(quota)
    settings = load_settings(repo.root)
    limits = {name: min(getattr(settings, name), _REVIEW_MINUTES) for name in ("turn_minutes", "total_minutes")}
    origin = Origin({**limits, "wait_for_quota": False}, bring_along=partial(bring_along, host, transcript))
    spec = prepare(repo, replace(request, reviewer=other(host)), origin)
    state = launch(repo, spec, lambda *_: None).state()
    if state.outcome is Outcome.PAUSED:
        quota = Quota(resets_at=state.resets_at or time.time() + _UNKNOWN_RESET_SECONDS, reason=state.reason)
        quota_path.parent.mkdir(exist_ok=True)
        write_durably(quota_path, to_json(quota))
        raise OutOfQuota(quota)
    return state


def serious(findings: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in worst_first(list(findings)) if entry.blocks]


def headline(entry: Entry) -> str:
    return one_line(f"{entry.id} ({entry.severity}) {entry.title}{entry.place and f' [{entry.place}]'}", 300)


def in_detail(findings: list[Entry]) -> list[str]:
    """A line each, so that no finding can pass its words off as ccb's."""
    room = max(_DETAIL_CHARACTERS // len(findings), _LEAST_DETAIL)
    return [f"- {headline(entry)}: {one_line(cut(entry.explanation, room), 2 * room)}" for entry in findings]
