"""Turn what the user typed into a relay's frozen spec."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ccbridge.checks.commands import parse_command
from ccbridge.checks.proposals import NoChecks, propose
from ccbridge.checks.protection import PROTECTED, Protection
from ccbridge.checks.scripts import scripts_run_by
from ccbridge.config import load_settings, read_text
from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.core.patterns import literal
from ccbridge.core.records import AgentName, other
from ccbridge.core.task_text import read_task_text
from ccbridge.core.text import fence, some
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import take_snapshot
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.state import CODE_WORKFLOWS, Spec, State
from ccbridge.runs.store import DRAFT, find_run
from ccbridge.workflows.shared.denials import honour_denials
from ccbridge.workflows.shared.inputs import (
    Task,
    allowed_pattern,
    files_named,
    read_instructions,
    read_references,
    read_task,
    text_or_file,
)

CODIFY_ROUNDS = 2


def relay_spec(
    repo: Repo,
    task: str | None,
    *,
    plan: str | None = None,
    apply: bool = False,
    hint_settings: bool = False,
    checks: Sequence[str] = (),
    setup: Sequence[str] = (),
    no_checks: bool = False,
    references: Sequence[Path] = (),
    allow: Sequence[str] = (),
    writer: AgentName | None = None,
    rounds: int | None = None,
    context: str = "",
) -> Spec:
    if checks and no_checks:
        raise UsageError("--check and --no-checks contradict each other. Drop one.")
    if task is None and plan is None:
        raise UsageError("Give a task, a task file, or --plan RUN.")
    given = Task("") if task is None else read_task(repo, task)
    draft, settled, planned = _accepted_plan(repo, plan) if plan is not None else ("", [], None)
    given.text = "\n\n".join(filter(None, [given.text, draft]))
    settings = load_settings(repo.root).overridden(**given.settings)
    settings = settings.overridden(checks=list(checks) or None, setup=list(setup) or None, writer=writer, rounds=rounds)
    settings.allow = [*settings.allow, *(allowed_pattern(repo, path) for path in allow)]
    commands = [] if no_checks else [parse_command(check) for check in settings.checks]
    if not commands and not no_checks:
        raise NoChecks(propose(repo.root, settings), to_agent=hint_settings)
    steps = [parse_command(step) for step in ([settings.setup] if isinstance(settings.setup, str) else settings.setup)]
    credentials = settings.credentials()
    documents = read_references(repo, [*given.references, *references], credentials)
    documents += (
        [each for each in planned.references if each.path not in {d.path for d in documents}] if planned else []
    )
    contexts = [
        *([planned.context, *planned.notes] if planned else []),
        context and text_or_file(context, "context")[0],
    ]
    instructions = read_instructions(repo, credentials)
    named = [repo.root / document.path for document in [*documents, *instructions]]
    if given.file:
        named.append(given.file)
    inside = [name for path in named if path for form in (path, path.resolve()) if (name := repo.relative(form))]
    # A command runs where it was written: in the current folder if typed, at the root if a file holds it.
    here = repo.relative(Path.cwd()) or "."
    checks_in, setup_in = here if checks else ".", here if setup else "."
    scripts = [*_scripts(repo, commands, checks_in), *_scripts(repo, steps, setup_in)]
    stated = read_task_text(given.text)
    return Spec(
        workflow="relay",
        checkout=str(repo.root),
        settings=settings,
        base=take_snapshot(repo, credentials),
        task=given.text,
        author=settings.writer,
        reviewers=[other(settings.writer)],
        context="\n\n".join(filter(None, contexts)),
        read_from=files_named(task, context),
        criteria=stated.criteria,
        out_of_scope=stated.out_of_scope,
        dismissed=dismissed(repo),
        carried=settled,
        apply=apply,
        instructions=instructions,
        references=documents,
        checks=commands,
        setup=steps if commands or (settings.shell and settings.sandbox) else [],
        checks_in=checks_in,
        setup_in=setup_in,
        protected=[*PROTECTED, *map(literal, inside), *scripts, *settings.protect],
    )


def codify_spec(repo: Repo, task: str | None, **options: Any) -> Spec:
    """The relay in which Codex writes and Claude reviews, for two rounds at most."""
    options.update(writer=options.get("writer") or "codex", rounds=CODIFY_ROUNDS)
    spec = relay_spec(repo, task, **options)
    spec.workflow = "codify"
    return spec


def change_course(
    repo: Repo, spec: Spec, state: State, checks: Sequence[str], setup: Sequence[str], writer: AgentName | None
) -> None:
    """Replace what was given. Scripts that the earlier commands ran stay protected."""
    if (checks or setup or writer) and spec.workflow not in CODE_WORKFLOWS:
        raise UsageError(f"--check, --setup and --writer change a relay, and this is a {spec.workflow} run. Drop them.")
    here, known = repo.relative(Path.cwd()) or ".", len(spec.protected)
    if checks:
        spec.checks, spec.checks_in = [parse_command(check) for check in checks], here
        spec.protected += _scripts(repo, spec.checks, here)
    if setup:
        spec.setup, spec.setup_in = [parse_command(step) for step in setup], here
        spec.protected += _scripts(repo, spec.setup, here)
    scripts = Protection(spec.protected[known:], spec.settings.allow)
    if edited := [file.path for file in state.files if file.path in scripts]:
        raise UsageError(
            f"The new commands run {some(edited)}, which the writer has changed. Read `ccb diff {state.run}`, then "
            f"add --allow {edited[0]} if that is right, or name another command."
        )
    if writer:
        spec.author, spec.reviewers = writer, [other(writer)]
    honour_denials(repo, spec)


def _scripts(repo: Repo, commands: Sequence[Sequence[str]], folder: str) -> list[str]:
    return [pattern for argv in commands for pattern in scripts_run_by(argv, repo.root, folder)]


def _accepted_plan(repo: Repo, run: str) -> tuple[str, list[Entry], Spec]:
    folder = find_run(repo, run)
    state = folder.state()
    if (state.workflow, state.outcome) != ("plan", Outcome.ACCEPTED):
        raise UsageError(f"Run {folder.id} is not an accepted plan. Pick one from `ccb runs`, or resume it first.")
    # Round 0 says that they come from before this run.
    settled = [entry.model_copy(update={"round": 0}) for entry in state.findings if entry.status == "closed"]
    planned = folder.spec()
    topic = "" if planned.task == state.title else f"It answers this request:\n\n{fence(planned.task)}\n\n"
    return f"Implement this plan: {state.title}\n\n{topic}{read_text(folder.path / DRAFT)}", settled, planned
