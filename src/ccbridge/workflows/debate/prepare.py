"""Turn a topic into the frozen spec of a debate."""

from collections.abc import Sequence
from pathlib import Path

from ccbridge.config import AgentSettings, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.live.moderator import both_attached
from ccbridge.live.slots import DEFAULT_SLOT
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Spec
from ccbridge.workflows.shared.bundle import include_mentions
from ccbridge.workflows.shared.inputs import files_named, text_or_file
from ccbridge.workflows.shared.prompting import packaged_prompts
from ccbridge.workflows.shared.reading_spec import reading_spec

PROJECT_TEMPLATES = ".ccbridge/templates"


_PACKAGED_PREFIX = "template-"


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
