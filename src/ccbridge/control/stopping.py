"""Cancel a run, whether or not a worker has it."""

from ccbridge.core.errors import UsageError
from ccbridge.report.result import save_result
from ccbridge.runs import lifecycle
from ccbridge.runs.store import RunFolder
from ccbridge.system import process
from ccbridge.workflows.registry import state_of

_PATIENCE_SECONDS = 60


def cancel_run(folder: RunFolder) -> None:
    while folder.is_starting():  # its worker has no pid to signal yet
        process.pause(0.01)
    state, status = folder.look()
    if not lifecycle.is_under_way(state):
        raise UsageError(f"Run {folder.id} has ended already: {status}. See `ccb runs`.")
    # The pid is trusted only while the lock is held: after that it may be another process's.
    if status == lifecycle.RUNNING and state.pid:
        process.terminate(state.pid)
    with folder.locked(_PATIENCE_SECONDS):
        if lifecycle.is_under_way(state := state_of(folder)):
            lifecycle.cancel(state)
            save_result(state, folder)
