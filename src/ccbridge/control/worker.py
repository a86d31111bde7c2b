"""Carry a workflow to an outcome. However it ends, the state, the report and the user's `notify` say so."""

import json
import os
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

from ccbridge.agents import ADAPTERS, sandbox
from ccbridge.agents.contract import Agent, Connection
from ccbridge.agents.policy import require_allowed
from ccbridge.checks.shell import parse_command
from ccbridge.core.decide import Decision
from ccbridge.core.errors import Cancelled, CcbError, TurnFailure, UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.repo.keeping import keep
from ccbridge.report.result import as_json, drop_shown, keep_shown, save_result
from ccbridge.runs import lifecycle
from ccbridge.runs.events import Watcher
from ccbridge.runs.known_proofs import remember_proofs
from ccbridge.runs.run import Connected, Run, Stop, Surroundings
from ccbridge.runs.state import Spec
from ccbridge.runs.store import RunFolder, trees_of
from ccbridge.system import process
from ccbridge.workflows.registry import spec_of, state_of, workflow_named

_NOTIFY_SECONDS = 30


def preflight(repo: Repo, spec: Spec, *, check_sandbox: bool = True) -> dict[str, Agent]:
    """Connect to the run's agents. Whatever is wrong is a UsageError, before anything is spent."""
    if spec.writes_checkout and not os.access(repo.root, os.W_OK):
        raise UsageError(f"--apply cannot write to {repo.root}. Make it writable, or start a run without --apply.")
    names = spec.headless_agents
    for name in names:
        require_allowed(name, ADAPTERS[name].obstacles(), "answer", *spec.writing(name))
    with ThreadPoolExecutor() as pool:
        trial = pool.submit(sandbox.require_sandbox) if spec.runs_commands and spec.settings.sandbox else None
        agents = pool.map(
            lambda name: ADAPTERS[name].connect(
                Connection(spec.settings.agent(name), repo.root, repo.is_untracked, check_sandbox)
            ),
            names,
        )
        try:
            if trial:
                trial.result()
        except sandbox.SandboxUnavailable as error:
            raise UsageError(f"{error} {sandbox.WITHOUT_SANDBOX if spec.author else 'Or drop --prove.'}") from error
        try:
            return dict(zip(names, agents, strict=True))
        except sandbox.SandboxUnavailable as error:
            raise UsageError(f"{error} {sandbox.WITHOUT_CODEX}") from error


def work(
    folder: RunFolder,
    repo: Repo,
    connected: Connected,
    watcher: Watcher,
    on_ended: Callable[[], None] | None = None,
) -> None:
    """Input that proves wrong before any model is called raises UsageError and leaves no run.

    A detached worker has nobody to raise it to. It passes `on_ended`, and its run ends as `failed`.
    """

    def remove() -> None:
        with suppress(OSError):  # the error that is on its way says more
            folder.remove()

    with (
        ExitStack() as once_unlocked,
        folder.locked(),
        process.cancel_on_signals(folder.stop_request(os.getpid())),
        process.guardian_ready(),
        folder.marked_active(watcher) as noting,
    ):
        run = _run_in(folder, repo, Surroundings(connected, noting, partial(_work_on_child, repo)))
        decision = _decide(run, None if on_ended else partial(once_unlocked.callback, remove))
        try:
            _end(run, decision)
        finally:
            _notify(run)
            if on_ended:
                on_ended()


def _work_on_child(repo: Repo, folder: RunFolder, surroundings: Surroundings) -> None:
    with folder.locked():
        run = _run_in(folder, repo, surroundings)
        _end(run, _decide(run, None))


def _run_in(folder: RunFolder, repo: Repo, surroundings: Surroundings) -> Run:
    return Run(folder, repo, spec_of(folder), state_of(folder), surroundings)


def _decide(run: Run, vanish: Callable[[], object] | None) -> Decision:
    _begin(run)
    try:
        trees = trees_of(run.spec, run.state, run.journal.results.values())
        with run.aside(lambda group: _keep(run, trees)):
            if run.spec.author or run.spec.runs_commands:  # setup and checks run long before the first turn
                run.agents()
            return workflow_named(run.spec.workflow).run(run)
    except Exception as error:
        if isinstance(error, UsageError) and not run.state.usage and run.state.starts == 1 and vanish:
            vanish()
            raise
        return _ending(run, error)


def _end(run: Run, decision: Decision) -> None:
    def save() -> None:
        save_result(run.shown_state(), run.folder)

    if not run.parent and run.untaken_notes():
        run.warn("No turn came after your last note, so nobody has read it. A resume takes it.")
    # The outcome is stored only after delivery: a run that is killed before that can still be resumed.
    run.save()
    lifecycle.end(run.state, decision.outcome, decision.reason)
    try:
        remember_proofs(run.repo, run.spec, run.shown_state())
    except (CcbError, OSError) as error:
        run.warn(f"ccb could not record this run's proofs for other reviews ({error}).")
    try:
        workflow_named(run.spec.workflow).deliver(run.repo, run.folder, run.spec, run.state, save)
    except (CcbError, OSError) as error:
        run.state.undelivered = str(error)
    finally:
        keep_shown(run.folder, run.mask)
        save()


def _begin(run: Run) -> None:
    state = run.state
    lifecycle.begin(state, os.getpid())
    state.missing = run.spec.missing
    drop_shown(run.folder)
    run.save()
    run.emit("began", f"{state.workflow} {state.run}: {state.title}")
    for warning in run.spec.warnings:
        run.warn(warning)
    for document in run.spec.documents:
        if run.for_agent(document.text) != document.text:
            run.note_masked(document.path)


def _keep(run: Run, trees: list[str]) -> None:
    try:
        keep(run.repo, trees)
    except (CcbError, OSError) as error:
        run.warn(f"ccb could not keep the files that this run starts from, so `git gc` may take them ({error}).")


def _ending(run: Run, error: Exception) -> Decision:
    if isinstance(error, Stop):
        return Decision(error.outcome, str(error))
    if isinstance(error, Cancelled):
        return Decision(Outcome.CANCELLED, str(error))
    if isinstance(error, TurnFailure) and error.kind == "quota":
        run.state.resets_at = error.resets_at
        return Decision(Outcome.PAUSED, str(error))
    if isinstance(error, CcbError | OSError):
        return Decision(Outcome.FAILED, str(error))
    crash = run.folder.path / "crash.log"
    crash.write_text("".join(traceback.format_exception(error)), encoding="utf-8", errors="replace")
    return Decision(Outcome.FAILED, f"ccb itself failed ({error!r}). Please report it, with {crash}.")


def _notify(run: Run) -> None:
    """The result goes on stdin and in variables, never into the command line. A failure is only a warning."""
    state, command = run.shown_state(), run.settings.notify
    if not command or state.pending:
        return
    told = {"CCBRIDGE_RUN": state.run, "CCBRIDGE_OUTCOME": str(state.outcome), "CCBRIDGE_TITLE": state.title}
    try:
        result = json.dumps(as_json(state, run.folder)).encode()
        done = process.capture(
            parse_command(command), cwd=run.folder.path, env=os.environ | told, stdin=result, seconds=_NOTIFY_SECONDS
        )
        if done.returncode:
            run.warn(f"The `notify` command failed with exit code {done.returncode}.")
    except CcbError as error:
        run.warn(f"The `notify` command failed: {error}")
    save_result(run.shown_state(), run.folder)
