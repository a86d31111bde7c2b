"""Turn a topic into the frozen spec of a plan or a debate."""

from collections.abc import Sequence
from pathlib import Path

from ccbridge.config import AgentSettings, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.records import other
from ccbridge.live.moderator import both_attached
from ccbridge.live.slots import DEFAULT_SLOT
from ccbridge.repo.git import Repo
from ccbridge.runs.dismissals import dismissed
from ccbridge.runs.state import Spec
from ccbridge.workflows.bundle import include_mentions
from ccbridge.workflows.inputs import files_named, text_or_file
from ccbridge.workflows.prompting import packaged_prompts
from ccbridge.workflows.reading_spec import read_plan, reading_spec

PROJECT_TEMPLATES = ".ccbridge/templates"
_PACKAGED_PREFIX = "template-"


def plan_spec(
    repo: Repo,
    topic: str | None,
    *,
    source: Path | None = None,
    writer: str | None = None,
    rounds: int | None = None,
    context: str = "",
    references: Sequence[Path] = (),
) -> Spec:
    if topic is None and source is None:
        raise UsageError("Give a topic, or --from FILE to harden a plan that you have.")
    settings = load_settings(repo.root).overridden(plan_rounds=rounds)
    plan = read_plan(repo, source) if source else None
    task = text_or_file(topic, "topic")[0] if topic is not None else f"Harden the plan in {plan and plan.path}"
    author = writer or settings.writer
    spec = reading_spec(repo, settings, "plan", task, other(author), context, references)
    spec.author, spec.plan, spec.dismissed = author, plan, dismissed(repo)
    spec.read_from += files_named(topic)
    include_mentions(repo, spec, f"{task}\n{plan.text if plan else ''}")
    return spec


def debate_spec(
    repo: Repo,
    topic: str,
    *,
    rounds: int | None = None,
    template: str | None = None,
    slot: str | None = None,
    headless: bool = False,
    context: str = "",
    references: Sequence[Path] = (),
) -> Spec:
    settings = load_settings(repo.root).overridden(debate_rounds=rounds)
    spec = reading_spec(repo, settings, "debate", text_or_file(topic, "topic")[0], "both", context, references)
    spec.read_from += files_named(topic)
    spec.focus = _template(repo, template) if template else ""
    if not headless and both_attached(repo.root, slot or DEFAULT_SLOT):
        spec.slot = slot or DEFAULT_SLOT
        # An open conversation takes no schema, and has the project's instructions already.
        settings.claude, settings.codex = AgentSettings(native_schema=False), AgentSettings(native_schema=False)
        spec.instructions = []
    elif slot and not headless:
        raise UsageError(f"The slot `{slot}` does not have both sides open. Run `ccb start`, or drop --slot.")
    include_mentions(repo, spec, spec.task)
    return spec


def _template(repo: Repo, name: str) -> str:
    own = {path.stem: path for path in (repo.root / PROJECT_TEMPLATES).glob("*.md") if not path.is_symlink()}
    if name.endswith(".md") or name in own:
        return text_or_file(str(own.get(name, name)), "template")[0]
    packaged = {
        file.removeprefix(_PACKAGED_PREFIX).removesuffix(".md"): text
        for file, text in packaged_prompts().items()
        if file.startswith(_PACKAGED_PREFIX)
    }
    if name not in packaged:
        raise UsageError(
            f"There is no template `{name}`. Choose from {', '.join(sorted({*packaged, *own}))}, "
            f"or write {PROJECT_TEMPLATES}/{name}.md."
        )
    return packaged[name]
