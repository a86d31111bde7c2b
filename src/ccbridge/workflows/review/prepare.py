"""Turn what the user typed into the frozen spec of a review."""

import os
from collections.abc import Sequence
from pathlib import Path

from ccbridge.checks.shell import parse_command
from ccbridge.config import SETTINGS_FILE, Settings, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import is_within
from ccbridge.core.records import other
from ccbridge.core.secrets import Credentials
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import Repo
from ccbridge.repo.pulls import PullRequest, fetch_pull_request
from ccbridge.repo.settings_files import is_personal
from ccbridge.repo.snapshots import CREDENTIAL, ENCRYPTED, Skipped, Snapshot
from ccbridge.repo.targets import (
    Target,
    commit_subjects,
    commit_target,
    newly_ignored,
    paths_inside,
    pull_target,
    staged_target,
    unlisted,
    working_target,
)
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.state import Document
from ccbridge.workflows.review.carrying import carry_over, with_failing_proofs
from ccbridge.workflows.review.rebutting import prepare_rebuttal
from ccbridge.workflows.review.records import RebutRequest, ReviewRequest, ReviewSpec
from ccbridge.workflows.shared.instructions import with_instructions
from ccbridge.workflows.shared.preparing import chosen_reviewers, common_fields, typed_in, with_mentions


def prepare(repo: Repo, request: ReviewRequest | RebutRequest) -> ReviewSpec:
    if isinstance(request, RebutRequest):
        return prepare_rebuttal(repo, request)
    base, commit, plan = request.base, request.commit, request.plan
    _refuse_contradictions(request)
    settings = load_settings(repo.root)
    spec = _plan_spec(repo, settings, request, plan) if plan else _change_spec(repo, settings, request)
    plan_argument = plan and ("-" if plan.path.startswith("(") else plan.path)
    chosen = {"--base": base, "--commit": commit, "--plan": plan_argument, "--reviewer": request.reviewer}
    flags = [word for flag, value in chosen.items() if value for word in (flag, value)]
    flags += ["--staged"] if request.staged else ["--pr", str(request.pr)] if request.pr else []
    spec = spec.changed(
        target=spec.target.model_copy(update={"arguments": [*flags, *map(str, request.paths)], "base": base}),
        focus=request.focus,
        dismissed=dismissed(repo),
        triager=(request.triager or other(spec.reviewers[-1])) if request.verify else None,
    )
    spec = _proving(repo, spec, request)
    return with_failing_proofs(repo, spec if request.fresh else carry_over(repo, spec))


def _proving(repo: Repo, spec: ReviewSpec, request: ReviewRequest) -> ReviewSpec:
    if not request.prove:
        if request.setup:
            raise UsageError(
                "Without --prove, a review runs nothing, so --setup would do nothing. Drop it, or add that."
            )
        return spec
    if spec.plan:
        raise UsageError("--prove needs code to test, and this reviews a plan. Drop one.")
    if not spec.settings.sandbox:
        raise UsageError(f"--prove runs commands that a model wrote, so it needs `sandbox = true` in {SETTINGS_FILE}.")
    settings = spec.settings.overridden(setup=list(request.setup) or None)
    if spec.is_strangers:
        settings = settings.overridden(copied=[], pass_env=[], writable=[], share=[])
    setup = list(map(parse_command, settings.setup_steps))
    return spec.changed(proves=True, settings=settings, setup=setup, setup_in=typed_in(repo) if request.setup else ".")


def _refuse_contradictions(request: ReviewRequest) -> None:
    choices = {"--commit": request.commit, "--pr": request.pr, "--plan": request.plan}
    given = [flag for flag, value in choices.items() if value is not None]
    given += ["--staged"] if request.staged else ["--base"] if request.base is not None else []
    if len(given) > 1:
        raise UsageError(f"Give only one of {', '.join(given[:-1])} and {given[-1]}: each says what to compare.")
    if request.plan and request.paths:
        raise UsageError("Give no paths with --plan: a plan is reviewed whole.")


def _plan_spec(repo: Repo, settings: Settings, request: ReviewRequest, plan: Document) -> ReviewSpec:
    fields = common_fields(repo, settings, request, f"the plan {plan.path}")
    target = Target(old=fields["base"].tree, description=fields["task"], key=f"plan {plan.path}")
    spec = ReviewSpec(**fields, reviewers=chosen_reviewers(request.reviewer, settings), target=target, plan=plan)
    return with_mentions(repo, spec, plan.text, plan.path.rpartition("/")[0])


def _change_spec(repo: Repo, settings: Settings, request: ReviewRequest) -> ReviewSpec:
    base, commit = request.base, request.commit
    pull = None if request.pr is None else fetch_pull_request(repo, request.pr)

    def collect() -> tuple[Target, Snapshot]:
        credentials = settings.credentials()
        if pull:
            return pull_target(repo, pull, credentials)
        if request.staged:
            return staged_target(repo, base, credentials)
        return commit_target(repo, commit, credentials) if commit else working_target(repo, base, credentials)

    target, snapshot = collect()
    changed = {path for change in list_changes(repo, target.old, snapshot.tree) for path in change.paths}
    warnings = list(pull.warnings) if pull else []
    trusted = settings
    # A change must not set the rules of its own review.
    if pull:
        if (text := _settings_for(repo, pull, changed)) is not None:
            settings = trusted = load_settings(repo.root, text)
            target, snapshot = collect()
            warnings.append(f"The review used the {SETTINGS_FILE} of the pull request's base.")
    elif snapshot.head and _is_changed(repo, SETTINGS_FILE, changed):
        trusted = load_settings(repo.root, _text_in(repo, target.old, SETTINGS_FILE) or "")
        # Attributes can make git see an edit in a file that nobody has touched.
        is_edited = _text_in(repo, snapshot.head, SETTINGS_FILE) != _text_in(repo, snapshot.tree, SETTINGS_FILE)
        if not is_edited or any(path.endswith(".gitattributes") for path in changed):
            settings = trusted
            target, snapshot = collect()
            warnings.append(f"The change edits {SETTINGS_FILE}, so the review used the base's settings.")
    credentials = settings.credentials()
    known = {each.path for each in snapshot.withheld}
    snapshot.withheld += [Skipped(path=p, reason=CREDENTIAL) for p in sorted(changed - known) if p in credentials]
    _mark_hidden_by_change(snapshot, changed, credentials, trusted.credentials())
    files = repo.files(snapshot.tree)
    if snapshot.is_checkout:
        snapshot.left_out += newly_ignored(repo, target.old, changed)
        snapshot.left_out += unlisted(repo, [*files, *(each.path for each in snapshot.left_out)])
    if inside := paths_inside(repo, request.paths):
        _narrow(target, inside, [*files, *changed, *(each.path for each in snapshot.left_out)])
    target.subjects = commit_subjects(repo, target)
    fields = common_fields(repo, settings, request, target.description, snapshot=snapshot)
    spec = ReviewSpec(
        **fields, reviewers=chosen_reviewers(request.reviewer, settings), target=target, warnings=warnings
    )
    if not snapshot.head:  # with no commit, there are no earlier rules to hold the files to
        return with_instructions(repo, spec, filter(target.covers, changed), files)
    return with_instructions(
        repo, spec, filter(target.covers, changed), files, pull.base if pull else target.old, changed
    )


def _settings_for(repo: Repo, pull: PullRequest, changed: set[str]) -> str | None:
    """The base's settings, unless the checkout's will do. The checkout may hold this push, or an earlier one."""
    if repo.exists(SETTINGS_FILE) and repo.is_untracked(SETTINGS_FILE):
        return None
    # The base as it is now: the author chooses where a pull request starts, which could be before a rule was made.
    text = _text_in(repo, pull.base, SETTINGS_FILE)
    is_settled = text == _text_in(repo, "HEAD", SETTINGS_FILE) and not _is_changed(repo, SETTINGS_FILE, changed)
    return None if is_settled else text or ""


def _narrow(target: Target, paths: list[str], known: Sequence[str]) -> None:
    for path in paths:
        if not any(is_within(each, path) for each in known):
            raise UsageError(f"{path} matches no file that git sees here. Check the path.")
    target.paths, target.key = paths, f"{target.key} {paths}"
    target.description += f", in {', '.join(paths)}"


def _mark_hidden_by_change(snapshot: Snapshot, changed: set[str], present: Credentials, trusted: Credentials) -> None:
    """What only the change's own rules keep back is not sent, since it may be secret, and is not passed either."""
    has_new_attributes = any(path.endswith(".gitattributes") for path in changed)
    for each in [*snapshot.withheld, *snapshot.left_out]:
        if each.path in present and each.path not in trusted:
            each.source = True
            each.reason = f"withheld by this change's own {SETTINGS_FILE}; put that rule in your personal one"
        elif each.reason == CREDENTIAL and each.path not in present and not is_personal(each.path):
            each.source, each.reason = True, "withheld: it spells out a secret; take that out, or have git ignore it"
        elif each.reason == ENCRYPTED and has_new_attributes:
            each.source = True


def _is_changed(repo: Repo, name: str, changed: set[str]) -> bool:
    """Also when the file, or its folder, is a link and the change edits what that leads to."""
    file = repo.root / name
    if name in changed or name.partition("/")[0] in changed:
        return True
    return Path(os.path.realpath(file)) != file and repo.relative(Path(os.path.realpath(file))) in changed


def _text_in(repo: Repo, tree: str, path: str) -> str | None:
    content = repo.read_all(tree, [path], follow_links=True).get(path)
    return None if content is None else content.decode("utf-8-sig", errors="replace")
