"""Tell the user's own command that a run has ended."""

import json
import os

from ccbridge.checks.commands import parse_command
from ccbridge.core.errors import CcbError
from ccbridge.report.result import as_json, save_result
from ccbridge.runs.run import Run
from ccbridge.system import process

_SECONDS = 30


def notify(run: Run) -> None:
    """The result goes on stdin and in variables, never into the command line. A failure is only a warning."""
    state, command = run.shown_state(), run.settings.notify
    if not command or state.pending:
        return
    told = {"CCBRIDGE_RUN": state.run, "CCBRIDGE_OUTCOME": str(state.outcome), "CCBRIDGE_TITLE": state.title}
    try:
        result = json.dumps(as_json(state, run.folder)).encode()
        done = process.capture(
            parse_command(command), cwd=run.folder.path, env=os.environ | told, stdin=result, seconds=_SECONDS
        )
        if done.returncode:
            run.warn(f"The `notify` command failed with exit code {done.returncode}.")
    except CcbError as error:
        run.warn(f"The `notify` command failed: {error}")
    save_result(run.shown_state(), run.folder)
