"""Whether work could be applied, known before more is spent on it."""

from collections.abc import Sequence

from ccbridge.core.text import some
from ccbridge.repo.git import Repo
from ccbridge.repo.obstacles import explain, foresee
from ccbridge.repo.snapshots import MAX_NEW_FILES, MAX_TURN_BYTES
from ccbridge.workflows.relay.records import RelaySpec


def reasons_not_to_go_on(repo: Repo, spec: RelaySpec, snapshot: str, oversized: Sequence[str]) -> str | None:
    """Work that cannot be delivered stops the run before it is checked and reviewed."""
    if oversized:
        return (
            f"The writer left more than {MAX_TURN_BYTES // 10**6} MB or {MAX_NEW_FILES:,} files in one turn, so ccb "
            f"took {some(list(oversized))} out of the work and kept the rest. Say whether the task can do without."
        )
    problems = foresee(repo, spec.base.tree, snapshot, spec.settings.credentials(), must_write=spec.apply)
    if not problems:
        return None
    return f"This work could not be applied. {explain(problems)} Then resume, or tell the writer what to do instead."
