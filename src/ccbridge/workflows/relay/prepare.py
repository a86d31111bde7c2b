"""Turn what the user typed into a relay's frozen spec."""

from collections.abc import Sequence
from dataclasses import replace

from ccbridge.checks.proposals import NoChecks, propose
from ccbridge.checks.protection import PROTECTED
from ccbridge.checks.scripts import scripts_run_by
from ccbridge.checks.shell import parse_command
from ccbridge.config import Settings, load_settings, read_text
from ccbridge.core.errors import UsageError
from ccbridge.core.ledger import Entry
from ccbridge.core.mentions import find_mentions
from ccbridge.core.outcomes import Outcome
from ccbridge.core.patterns import literal
from ccbridge.core.plan_tasks import has_many_steps
from ccbridge.core.records import other
from ccbridge.core.task_text import read_task_text
from ccbridge.core.text import fence
from ccbridge.repo.bases import current_branch
from ccbridge.repo.branching import require_free, require_identity
from ccbridge.repo.git import Repo
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.state import Spec
from ccbridge.runs.store import DRAFT, find_run
from ccbridge.workflows.relay.records import RelayRequest, RelaySpec
from ccbridge.workflows.shared.inputs import Task, allowed_pattern, read_task
from ccbridge.workflows.shared.instructions import with_all_instructions
from ccbridge.workflows.shared.preparing import common_fields, typed_in

CODIFY_ROUNDS = 2
_MANY_STEPS = "This plan has many steps. With `ccb relay --steps`, each gets its own rounds, checks, review and commit."


def prepare(repo: Repo, request: RelayRequest) -> RelaySpec:
    if request.checks and request.no_checks:
        raise UsageError("--check and --no-checks contradict each other. Drop one.")
    if request.branch is not None:
        if request.apply:
            raise UsageError("--apply and --branch are two ways to deliver the work. Drop one.")
        require_free(repo, request.branch)
        require_identity(repo)
    if request.task is None and request.plan is None:
        raise UsageError("Give a task, a task file, or --plan RUN.")
    given = Task("") if request.task is None else read_task(repo, request.task)
    draft, settled, planned = _accepted_plan(repo, request.plan) if request.plan is not None else ("", [], None)
    settings = _settings(repo, request, given)
    checks = [] if request.no_checks else [parse_command(check) for check in settings.checks]
    if not checks and not request.no_checks:
        raise NoChecks(propose(repo.root, settings), to_agent=request.is_from_agent)
    setup = list(map(parse_command, settings.setup_steps))
    task = "\n\n".join(filter(None, [given.text, draft]))
    request = replace(request, references=[*given.references, *request.references])
    fields = common_fields(repo, settings, request, task, request.task)
    if planned:
        own = {each.path for each in fields["references"]}
        fields["references"] += [each for each in planned.references if each.path not in own]
        fields["context"] = "\n\n".join(filter(None, [planned.context, *planned.notes, fields["context"]]))
    named = [given.file, *(repo.root / each.path for each in fields["references"])]
    inside = [name for path in named if path for form in (path, path.resolve()) if (name := repo.relative(form))]
    # A command runs where it was written: in the current folder if typed, at the root if a file holds it.
    checks_in, setup_in = (typed_in(repo) if typed else "." for typed in (request.checks, request.setup))
    scripts = [*scripts_of(repo, checks, checks_in), *scripts_of(repo, setup, setup_in)]
    stated = read_task_text(task)
    spec = RelaySpec(
        **fields,
        author=settings.writer,
        reviewers=[request.reviewer or other(settings.writer)],
        criteria=list(dict.fromkeys([*stated.criteria, *request.criteria])),
        out_of_scope=stated.out_of_scope,
        dismissed=dismissed(repo),
        carried=settled,
        apply=request.apply,
        warnings=[_MANY_STEPS] if request.workflow != "steps" and has_many_steps(task) else [],
        branch=request.branch,
        began_on=current_branch(repo) if repo.has_git else None,
        checks=checks,
        setup=setup if checks or (settings.shell and settings.sandbox) else [],
        checks_in=checks_in,
        setup_in=setup_in,
        protected=[*PROTECTED, *map(literal, inside), *scripts, *settings.protect],
    )
    files = repo.files(spec.base.tree)
    found, missing = find_mentions(task, files)
    spec, instructing = with_all_instructions(repo, spec, [*found, *missing, *inside], files)
    return spec.changed(protected=[*instructing, *spec.protected])


def scripts_of(repo: Repo, commands: Sequence[Sequence[str]], folder: str) -> list[str]:
    return [pattern for argv in commands for pattern in scripts_run_by(argv, repo.root, folder)]


def _settings(repo: Repo, request: RelayRequest, given: Task) -> Settings:
    settings = load_settings(repo.root).overridden(**given.settings)
    if request.workflow == "codify":
        settings = settings.overridden(writer="codex", rounds=CODIFY_ROUNDS)
    return settings.overridden(
        checks=list(request.checks) or None,
        setup=list(request.setup) or None,
        writer=request.writer,
        rounds=request.rounds,
        allow=[*settings.allow, *(allowed_pattern(repo, path) for path in request.allow)],
    )


def _accepted_plan(repo: Repo, run: str) -> tuple[str, list[Entry], Spec]:
    folder = find_run(repo, run)
    state = folder.state()
    if (state.workflow, state.outcome) != ("plan", Outcome.ACCEPTED):
        raise UsageError(f"Run {folder.id} is not an accepted plan. Pick one from `ccb runs`, or resume it first.")
    # Round 0 says that they come from before this run.
    settled = [entry.as_of(0) for entry in state.findings if entry.status == "closed"]
    planned = folder.spec()
    topic = "" if planned.task == state.title else f" It answers this request:\n\n{fence(planned.task)}"
    return f"{state.title}\n\nImplement the plan below.{topic}\n\n{read_text(folder.path / DRAFT)}", settled, planned
