"""Cancel a run, whether or not a worker has it."""

from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.report.result import save_result
from ccbridge.runs.store import RunFolder
from ccbridge.system import process

_PATIENCE_SECONDS = 60


def cancel_run(folder: RunFolder) -> None:
    while folder.is_starting():  # its worker has no pid to signal yet
        process.pause(0.01)
    state, status = folder.look()
    if state.outcome not in (None, Outcome.PAUSED):
        raise UsageError(f"Run {folder.id} has ended already: {status}. See `ccb runs`.")
    # The pid is trusted only while the lock is held: after that it may be another process's.
    if status == "running" and state.pid:
        process.terminate(state.pid)
    with folder.locked(_PATIENCE_SECONDS):
        state = folder.state()
        if state.outcome in (None, Outcome.PAUSED):
            state.outcome, state.reason, state.pending = Outcome.CANCELLED, "Stopped by the user.", None
            save_result(state, folder)
