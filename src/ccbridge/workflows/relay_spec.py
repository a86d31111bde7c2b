"""Turn what the user typed into a relay's frozen spec."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ccbridge.checks.commands import parse_command
from ccbridge.checks.proposals import NoChecks, propose
from ccbridge.checks.protection import PROTECTED
from ccbridge.checks.scripts import scripts_run_by
from ccbridge.config import load_settings, read_text
from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.core.patterns import literal
from ccbridge.core.records import AgentName, other
from ccbridge.core.sections import CRITERIA, OUT_OF_SCOPE, listed_under
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import take_snapshot
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.state import Spec
from ccbridge.runs.store import DRAFT, find_run
from ccbridge.workflows.inputs import Task, allowed_pattern, read_instructions, read_references, read_task, text_or_file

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
    draft, settled = _accepted_plan(repo, plan) if plan is not None else ("", [])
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
    instructions = read_instructions(repo, credentials)
    named = [repo.root / document.path for document in [*documents, *instructions]]
    if given.file:
        named.append(given.file)
    inside = [name for path in named if path for form in (path, path.resolve()) if (name := repo.relative(form))]
    # A command runs where it was written: in the current folder if typed, at the root if a file holds it.
    here = repo.relative(Path.cwd()) or "."
    checks_in, setup_in = here if checks else ".", here if setup else "."
    scripts = [
        pattern
        for folder, group in ((checks_in, commands), (setup_in, steps))
        for argv in group
        for pattern in scripts_run_by(argv, repo.root, folder)
    ]
    return Spec(
        workflow="relay",
        checkout=str(repo.root),
        settings=settings,
        base=take_snapshot(repo, credentials),
        task=given.text,
        author=settings.writer,
        reviewers=[other(settings.writer)],
        criteria=listed_under(CRITERIA, given.text),
        out_of_scope=listed_under(OUT_OF_SCOPE, given.text),
        context=context and text_or_file(context, "context")[0],
        dismissed=dismissed(repo),
        carried=settled,
        apply=apply,
        instructions=instructions,
        references=documents,
        checks=commands,
        setup=steps if commands else [],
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


def _accepted_plan(repo: Repo, run: str) -> tuple[str, list[Entry]]:
    folder = find_run(repo, run)
    state = folder.state()
    if (state.workflow, state.outcome) != ("plan", Outcome.ACCEPTED):
        raise UsageError(f"Run {folder.id} is not an accepted plan. Pick one from `ccb runs`, or resume it first.")
    # Round 0 says that they come from before this run.
    settled = [entry.model_copy(update={"round": 0}) for entry in state.findings if entry.status == "closed"]
    return f"Implement this plan: {state.title}\n\n{read_text(folder.path / DRAFT)}", settled
