"""Turn what the user typed into the frozen spec of a review."""

import os
from collections.abc import Sequence
from pathlib import Path

from ccbridge.config import SETTINGS_FILE, Settings, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.outcomes import Outcome
from ccbridge.core.patterns import is_within
from ccbridge.core.records import other
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import CREDENTIAL, Skipped, Snapshot
from ccbridge.repo.targets import Target, commit_target, paths_inside, unlisted, working_target
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.state import Document, Spec, State
from ccbridge.runs.store import finished_runs
from ccbridge.workflows.bundle import include_mentions
from ccbridge.workflows.inputs import INSTRUCTION_FILES
from ccbridge.workflows.reading_spec import reading_spec


def review_spec(
    repo: Repo,
    *,
    base: str | None = None,
    commit: str | None = None,
    plan: Document | None = None,
    paths: Sequence[Path] = (),
    reviewer: str | None = None,
    focus: str = "",
    context: str = "",
    references: Sequence[Path] = (),
    verify: bool = False,
    fresh: bool = False,
) -> Spec:
    if sum(each is not None for each in (base, commit, plan)) > 1 or (plan and paths):
        raise UsageError("Give only one of --base, --commit and --plan, and no paths with --plan.")
    settings = load_settings(repo.root)
    if plan:
        spec = reading_spec(repo, settings, "review", f"the plan {plan.path}", reviewer, context, references)
        spec.plan, spec.target = plan, Target(old=spec.base.tree, description=spec.task, key=f"plan {plan.path}")
        include_mentions(repo, spec, plan.text, plan.path.rpartition("/")[0])
    else:
        spec = _change_spec(repo, settings, base, commit, paths, reviewer, context, references)
    assert spec.target
    chosen = {"--base": base, "--commit": commit, "--plan": plan and ("-" if plan.path.startswith("(") else plan.path)}
    spec.target.arguments = [word for flag, value in chosen.items() if value for word in (flag, value)]
    spec.target.arguments += map(str, paths)
    spec.focus, spec.dismissed = focus, dismissed(repo)
    spec.triager = other(spec.reviewers[-1]) if verify else None
    if not fresh:
        _carry_over(repo, spec)
    return spec


def _change_spec(
    repo: Repo,
    settings: Settings,
    base: str | None,
    commit: str | None,
    paths: Sequence[Path],
    reviewer: str | None,
    context: str,
    references: Sequence[Path],
) -> Spec:
    def collect() -> tuple[Target, Snapshot]:
        credentials = settings.credentials()
        return commit_target(repo, commit, credentials) if commit else working_target(repo, base, credentials)

    target, snapshot = collect()
    changed = {path for change in list_changes(repo, target.old, snapshot.tree) for path in change.paths}
    warnings = []
    # A change must not set the rules of its own review. An edit that the user has not committed is their own.
    if snapshot.head and _is_changed(repo, SETTINGS_FILE, changed):
        # Attributes can make git see an edit in a file that nobody has touched.
        is_edited = _text_in(repo, snapshot.head, SETTINGS_FILE) != _text_in(repo, snapshot.tree, SETTINGS_FILE)
        if not is_edited or any(path.endswith(".gitattributes") for path in changed):
            settings = load_settings(repo.root, _text_in(repo, target.old, SETTINGS_FILE) or "")
            target, snapshot = collect()
            warnings.append(f"The change edits {SETTINGS_FILE}, so the review used the base's settings.")
    credentials = settings.credentials()
    known = {each.path for each in snapshot.withheld}
    snapshot.withheld += [Skipped(path=p, reason=CREDENTIAL) for p in sorted(changed - known) if p in credentials]
    files = repo.files(snapshot.tree)
    if not commit:
        snapshot.left_out += unlisted(repo, [*files, *(each.path for each in snapshot.left_out)])
    if inside := paths_inside(repo, paths):
        known_paths = [*files, *changed, *(each.path for each in snapshot.left_out)]
        for path in inside:
            if not any(is_within(each, path) for each in known_paths):
                raise UsageError(f"{path} matches no file that git sees here. Check the path.")
        target.paths, target.key = inside, f"{target.key} {inside}"
        target.description += f", in {', '.join(inside)}"
    spec = reading_spec(repo, settings, "review", target.description, reviewer, context, references, snapshot)
    spec.target, spec.warnings = target, warnings
    if snapshot.head:
        edited = [name for name in INSTRUCTION_FILES if _is_changed(repo, name, changed)]
        spec.instructions = [each for each in spec.instructions if each.path not in edited] + [
            Document(path=name, text=text) for name in edited if (text := _text_in(repo, target.old, name))
        ]
    return spec


def _is_changed(repo: Repo, name: str, changed: set[str]) -> bool:
    """Also when the file, or its folder, is a link and the change edits what that leads to."""
    file = repo.root / name
    if name in changed or name.partition("/")[0] in changed:
        return True
    return Path(os.path.realpath(file)) != file and repo.relative(Path(os.path.realpath(file))) in changed


def _text_in(repo: Repo, tree: str, path: str) -> str | None:
    content = repo.read_all(tree, [path], follow_links=True).get(path)
    return None if content is None else content.decode("utf-8-sig", errors="replace")


def _carry_over(repo: Repo, spec: Spec) -> None:
    """Take up the ledger of the last review of the same thing and, if it saw all of that, its snapshot."""
    assert spec.target
    if spec.plan and spec.plan.path.startswith("("):
        return
    runs = finished_runs(repo, "review", [Outcome.ACCEPTED, Outcome.REVISE, Outcome.BLOCKED])
    folder, state = next(((f, s) for f, s in runs if s.key == spec.target.key), (None, None))
    if folder is None or state is None:
        return
    earlier = folder.spec()
    same_base = spec.plan is not None or (earlier.target is not None and earlier.target.old == spec.target.old)
    spec.carried = [e for e in state.findings if e.status == "open" or (same_base and e.status == "closed")]
    spec.earlier_runs = [*earlier.earlier_runs, folder.id]
    spec.last_finding = max([earlier.last_finding, *(int(entry.id[1:]) for entry in state.findings)])
    spec.round = state.rounds + 1 if same_base or spec.carried else 1
    if same_base and not spec.plan and _saw_everything(earlier, state, spec) and repo.resolve(f"{earlier.base.tree}:"):
        spec.reviewed_before = earlier.base.tree


def _saw_everything(earlier: Spec, state: State, spec: Spec) -> bool:
    return (
        state.outcome is not Outcome.BLOCKED
        and earlier.base.tree != spec.base.tree
        and set(spec.reviewers) <= set(earlier.reviewers)
        and spec.focus == earlier.focus
        and (spec.settings.withhold, spec.settings.share) == (earlier.settings.withhold, earlier.settings.share)
    )
