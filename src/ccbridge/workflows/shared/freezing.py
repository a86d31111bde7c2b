"""From a spec to a run's folder."""

from ccbridge.core.secrets import mask
from ccbridge.core.task_text import read_task_text
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Spec
from ccbridge.runs.store import RunFolder, create_run
from ccbridge.workflows.shared.prompting import packaged_prompts, prompt_hashes


def freeze(repo: Repo, spec: Spec, stamp: str | None = None) -> RunFolder:
    files = {"task.md": spec.task + "\n"} | {f"prompts/{name}": text for name, text in packaged_prompts().items()}
    if spec.conversation:
        files["conversation.md"] = spec.conversation
    for document in spec.documents:
        files[f"references/{document.stored_name}"] = document.text
    return create_run(repo, spec.changed(prompts=prompt_hashes()), read_task_text(mask(spec.task)).title, files, stamp)
