"""The tools that act at once: looking at runs, applying one, dismissing a finding, ending the plan reviews."""

import asyncio
from datetime import datetime

from ccbridge.config import SETTINGS_FILE, load_settings
from ccbridge.control.delivery import apply_run
from ccbridge.control.dismissing import dismiss_finding, raiser_of
from ccbridge.control.launch import refuse_nesting
from ccbridge.core.errors import CcbError, UsageError
from ccbridge.core.ledger import Ledger
from ccbridge.live.mailbox import RESULT_BYTES, encoded_size
from ccbridge.plan_gate.arming import disarm
from ccbridge.repo.git import Repo
from ccbridge.report.result import row_of, shown_text
from ccbridge.runs.store import PATCH, find_run, list_runs
from ccbridge.server.following import followed_runs
from ccbridge.server.results import standing
from ccbridge.server.run_arguments import ApplyArguments, DismissArguments, ShowArguments
from ccbridge.server.tools import Arguments, Call, Json
from ccbridge.transcripts.finding import find_transcript
from ccbridge.workflows.registry import find_code_run, shape_of
from ccbridge.workflows.relay.delivery import patch_of
from ccbridge.workflows.relay.messages import caveat

_RUNS_LISTED = 20
_PATHS_LISTED = 100
_OF_A_ROW = ("run", "workflow", "outcome", "title", "applied", "branch", "parent")


async def show(call: Call, given: ShowArguments) -> Json:
    box, repo = call.side.box, Repo(call.side.box.root)
    if given.part == "status":
        return standing(box, find_run(repo, given.run or next((each.id for each in followed_runs(repo)), None)))
    if given.part == "list":
        runs = list_runs(repo)
        return {"runs": [_brief(row_of(folder)) for folder in runs[:_RUNS_LISTED]], "total": len(runs)}
    patch_of(folder := find_code_run(repo, given.run or _own_code_run(repo)))
    if encoded_size(diff := shown_text(folder, PATCH)) > RESULT_BYTES:
        return {"run": folder.id, "next": f"It is long. Call read_attachment(path={box.attach(diff)!r})."}
    return {"run": folder.id, "diff": diff}


def _own_code_run(repo: Repo) -> str | None:
    """Another window's may be later."""
    return next((each.id for each in followed_runs(repo) if shape_of(each.state()).writes_code), None)


def _brief(row: Json) -> Json:
    created = f"{datetime.fromtimestamp(row['created']):%Y-%m-%d %H:%M}"
    return {key: row[key] for key in _OF_A_ROW if row[key]} | {"created": created}


async def apply(call: Call, given: ApplyArguments) -> Json:
    refuse_nesting()
    repo = Repo(call.side.box.root)
    if not (run := given.run or _own_code_run(repo)):
        raise UsageError("This conversation has no run that writes code. Pass `run`, an id from `ccb runs`.")
    before = (folder := find_run(repo, run)).state()
    _require_title(given.title, before.title, f"Run {folder.id}")
    state = await asyncio.to_thread(apply_run, repo, folder, **given.model_dump(include={"force", "commit", "branch"}))
    result = {
        "run": state.run,
        "applied": state.applied,
        "branch": given.branch,
        "commit": given.commit and state.committed and state.committed.commit,
        "files": [each.path for each in state.files[:_PATHS_LISTED]],
        "total_files": len(state.files),
        "warnings": list(filter(None, [caveat(state), *state.warnings[len(before.warnings) :]])),
    }
    where = "The checkout is as it was." if given.branch else "Read a file again before you edit it."
    return {key: value for key, value in result.items() if value} | {"next": f"Tell the user. {where}"}


async def dismiss(call: Call, given: DismissArguments) -> Json:
    refuse_nesting()
    repo = Repo(call.side.box.root)
    folder = raiser_of(repo, given.run, given.finding)
    if entry := Ledger(folder.state().findings).find(given.finding):
        _require_title(given.name, entry.title, entry.id)
    entry = dismiss_finding(repo, folder, given.finding, given.reason)
    still_open = [f"{each.id}: {each.title}" for each in folder.state().findings if each.blocks]
    return {"dismissed": entry.id, "title": entry.title, "run": folder.id, "serious_and_open": still_open}


def _require_title(shown: str | None, title: str, name: str) -> None:
    """The user approved what their dialog said."""
    if shown is not None and shown.split() != title.split():
        raise UsageError(f"Nothing was done: the user was shown another title. {name} is {title!r}.")


async def stop_plan_reviews(call: Call, given: Arguments) -> Json:
    root = call.side.box.root
    if load_settings(root).review_plans == "always":
        raise UsageError(f"Plans are always reviewed here. The user can change `review_plans` in {SETTINGS_FILE}.")
    # A transcript is named after its session. The server's own session id is out of date after /clear.
    transcript = find_transcript("claude", root, dict(call.context.meta or {}))
    if transcript is None:
        raise CcbError("This conversation's transcript was not found, so plans are still reviewed. /clear ends that.")
    disarm(transcript.stem)
    return {"plans_are_reviewed": False}
