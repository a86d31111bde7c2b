"""Turn a topic into the frozen spec of a debate."""

from ccbridge.config import AgentSettings, load_settings
from ccbridge.core.errors import UsageError
from ccbridge.core.records import AGENTS
from ccbridge.live.moderator import both_attached
from ccbridge.live.slots import DEFAULT_SLOT
from ccbridge.repo.git import Repo
from ccbridge.workflows.debate.records import DebateRequest, DebateSpec
from ccbridge.workflows.shared.inputs import text_or_file
from ccbridge.workflows.shared.preparing import common_fields, with_mentions
from ccbridge.workflows.shared.prompting import packaged_prompts

PROJECT_TEMPLATES = ".ccbridge/templates"


_PACKAGED_PREFIX = "template-"


def prepare(repo: Repo, request: DebateRequest) -> DebateSpec:
    settings = load_settings(repo.root).overridden(debate_rounds=request.rounds)
    task, slot = text_or_file(request.topic, "topic")[0], request.slot or DEFAULT_SLOT
    fields = common_fields(repo, settings, request, task, request.topic)
    spec = DebateSpec(
        **fields, reviewers=list(AGENTS), focus=_template(repo, request.template) if request.template else ""
    )
    if not request.headless and both_attached(repo.root, slot):
        # An open conversation takes no schema, and has the project's instructions already.
        plain = AgentSettings(native_schema=False)
        spec = spec.changed(slot=slot, instructions=[], settings=settings.overridden(claude=plain, codex=plain))
    elif request.slot and not request.headless:
        raise UsageError(f"The slot `{slot}` does not have both sides open. Run `ccb start`, or drop --slot.")
    return with_mentions(repo, spec, task)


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
