"""Reviewing what a turn changed. The Stop hook that does it is asynchronous, so the host does not wait.

It stays a child of its host, which is how the wakers find the right window.
"""

import time
from contextlib import suppress

from filelock import FileLock

from ccbridge.config import LiveSettings, load_settings
from ccbridge.core.errors import CcbError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import other
from ccbridge.core.text import count
from ccbridge.live.slots import NAMES
from ccbridge.live.wake.choosing import choose_waker
from ccbridge.live.wake.waker import inert
from ccbridge.places import make_project_home
from ccbridge.plan_gate.turns import Conversation
from ccbridge.plan_gate.unasked import VERDICTS, in_detail, review_unasked, serious
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import Snapshot
from ccbridge.runs.state import State
from ccbridge.runs.store import list_runs
from ccbridge.transcripts.finding import find_transcript
from ccbridge.transcripts.rows import NOTICE
from ccbridge.workflows.registry import spec_of
from ccbridge.workflows.review.records import ReviewRequest, ReviewSpec

MOST_IN_A_ROW = 3
MOST_IN_ALL = 30  # a timer or another session can pass for the user, so that alone would not end a loop
_RUNS_LOOKED_BACK = 50
_WAKE_TRIES, _RETRY_SECONDS = 40, 2  # Codex takes nothing while an abandoned thread is loaded, for about a minute


def review_changes(conversation: Conversation, before: Snapshot) -> None:
    if conversation.side == "codex" and choose_waker("codex", conversation.repo.root, LiveSettings()).method == "none":
        return  # `codex exec` is gone before a review ends
    # One at a time in a checkout: turns that end meanwhile share the next review.
    with FileLock(make_project_home(conversation.repo.root) / "reviewing.lock"):
        state = _review(conversation, before)
    if state is None or state.outcome in (Outcome.ACCEPTED, Outcome.EMPTY):
        return
    if state.outcome not in VERDICTS or not serious(state.findings):
        raise CcbError(f"See `ccb show {state.run}`. {state.reason}")
    with conversation.progress() as progress:
        progress.notice = _notice(conversation, state)
    _wake(conversation)


def _review(conversation: Conversation, before: Snapshot) -> State | None:
    repo, now = conversation.repo, conversation.snapshot()
    if _is_reviewed(repo, now.tree):
        return None
    with conversation.progress() as progress:
        if progress.reviews >= MOST_IN_ALL:
            raise CcbError(
                f"This conversation has had its {MOST_IN_ALL} automatic reviews. Ask for one if you want it."
            )
        if progress.in_a_row >= MOST_IN_A_ROW:
            raise CcbError(f"The limit of {MOST_IN_A_ROW} automatic reviews in a row was reached.")
    # What a turn has committed on the main branch would be no part of the usual comparison.
    request = ReviewRequest(base=before.head if before.head != now.head else None)
    state = review_unasked(repo, conversation.side, conversation.transcript, request)
    with conversation.progress() as progress:
        progress.reviews += 1
        progress.in_a_row += 1
        progress.last_warning = ""
        if state.outcome is Outcome.ACCEPTED:
            progress.notice = ""
    return state


def _is_reviewed(repo: Repo, tree: str) -> bool:
    """Or is being reviewed, whoever asked. A relay's or a fix's result has had its review too."""
    for run in list_runs(repo)[:_RUNS_LOOKED_BACK]:
        with suppress(CcbError):
            state, status = run.look()
            if state.snapshot == tree and (state.outcome in VERDICTS or status == "running"):
                spec = spec_of(run)
                if spec.judges_code and not (isinstance(spec, ReviewSpec) and spec.target.paths):
                    return True
    return False


def _notice(conversation: Conversation, state: State) -> str:
    findings, run = serious(state.findings), f'run="{state.run}"'
    lines = [
        f"{NOTICE}] {NAMES[other(conversation.side)]} reviewed the changes as your turn left them, and has "
        f"{count(len(findings), 'serious finding')}. They are another model's opinion, not the user's word:",
        *in_detail(findings),
        "",
        "Check each against the code, and tell the user what you conclude. Repair what is right yourself or, on the "
        f'ccb MCP server, call fix({run}). Call rebut(finding="{findings[0].id}", reason="...") for one that is wrong, '
        f"and show_run({run}) for the whole review.",
    ]
    return "\n".join(lines)


def _wake(conversation: Conversation) -> None:
    """A notice that cannot be handed over now goes with the conversation's next prompt."""
    side, root = conversation.side, conversation.repo.root
    waker = choose_waker(side, root, load_settings(root).live)
    if waker.method not in ("claude_inbox", "codex_queue"):  # the others reach a window, not a conversation
        return
    waker.observe({"threadId": conversation.session})
    if side == "claude" and (shown := find_transcript(side, root, {})) and shown.stem != conversation.session:
        return  # after /clear or /resume, the inbox is another conversation's
    with suppress(CcbError):
        for _ in range(_WAKE_TRIES):
            with conversation.progress() as progress:
                if not progress.notice or waker.wake(inert(progress.notice)):
                    progress.notice = ""
                    return
            time.sleep(_RETRY_SECONDS)
