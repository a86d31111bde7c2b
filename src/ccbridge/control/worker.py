"""Carry a workflow to an outcome. However it ends, the state, the report and the user's `notify` say so."""

import json
import os
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ccbridge.agents import ADAPTERS, sandbox
from ccbridge.agents.contract import Agent, Connection
from ccbridge.checks.shell import parse_command
from ccbridge.core.decide import Decision
from ccbridge.core.errors import Cancelled, CcbError, TurnFailure, UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.repo.git import Repo
from ccbridge.repo.keeping import keep
from ccbridge.report.result import as_json, drop_shown, keep_shown, save_result
from ccbridge.runs import lifecycle
from ccbridge.runs.events import Watcher
from ccbridge.runs.run import Connected, Run, Stop
from ccbridge.runs.state import Spec
from ccbridge.runs.store import RunFolder, trees_of
from ccbridge.system import process
from ccbridge.workflows.registry import workflow_named

_NOTIFY_SECONDS = 30


def preflight(repo: Repo, spec: Spec, *, check_sandbox: bool = True) -> dict[str, Agent]:
    """Connect to the run's agents. Whatever is wrong is a UsageError, before anything is spent."""
    if spec.writes_checkout and not os.access(repo.root, os.W_OK):
        raise UsageError(f"--apply cannot write to {repo.root}. Make it writable, or start a run without --apply.")
    names = spec.headless_agents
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
            raise UsageError(f"{error} To run checks without it, set `sandbox = false` in ccb.toml.") from error
        return dict(zip(names, agents, strict=True))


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
    with folder.locked(), process.cancel_on_signals(), process.guardian_ready(), folder.marked_active():
        workflow = workflow_named(folder.state().workflow)
        run: Run = Run(folder, repo, folder.spec_as(workflow.spec), folder.state_as(workflow.state), connected, watcher)
        state = run.state
        _begin(run)
        try:
            trees = trees_of(run.spec, state, run.journal.results.values())
            with run.aside(lambda group: _keep(run, trees)):
                if run.spec.author:  # setup and checks run long before the first turn
                    run.agents()
                decision = workflow.run(run)
        except Exception as error:
            if isinstance(error, UsageError) and not state.usage and state.starts == 1 and not on_ended:
                folder.remove()
                raise
            decision = _ending(run, error)
        # The outcome is stored only after delivery: a run that is killed before that can still be resumed.
        run.save()
        lifecycle.end(state, decision.outcome, decision.reason)
        try:
            workflow.deliver(repo, folder, run.spec, state, lambda: save_result(run.shown_state(), folder))
        except (CcbError, OSError) as error:
            state.undelivered = str(error)
        finally:
            keep_shown(folder, run.mask)
            save_result(run.shown_state(), folder)
            _notify(run)
            if on_ended:
                on_ended()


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
