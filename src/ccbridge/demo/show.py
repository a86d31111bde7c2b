"""Set the stage for `ccb demo`: the sample project, a throw-away home, and the scripted models."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ccbridge.control.launch import prepare
from ccbridge.demo import sample
from ccbridge.demo.stage import Stage
from ccbridge.repo.git import Repo
from ccbridge.runs.state import Spec
from ccbridge.system import process
from ccbridge.system.spelling import join_command
from ccbridge.workflows.relay.records import RelayRequest

_KEPT_FOR_DISPLAY = ("TERM", "COLORTERM", "NO_COLOR", "COLUMNS")


@contextmanager
def staged(pace: float) -> Iterator[tuple[Repo, Spec]]:
    """While it lasts, this process has the stage's environment in place of the user's."""
    own = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="ccb-demo-") as folder, Stage(Path(folder)) as stage:
        os.environ.clear()
        os.environ.update(stage.env | {name: own[name] for name in _KEPT_FOR_DISPLAY if name in own})
        try:
            sample.write_script(stage, pace)
            yield _prepare(stage.folder / "sample")
        finally:
            os.environ.clear()
            os.environ.update(own)


def _prepare(project: Path) -> tuple[Repo, Spec]:
    project.mkdir()
    for name, text in sample.FILES.items():
        (project / name).write_bytes(text.encode())
    process.capture(["git", "init", "-q"], cwd=project)
    repo = Repo(project)
    check = join_command([Path(sys.executable).name, "-m", "unittest"])
    return repo, prepare(repo, RelayRequest(task=sample.TASK, checks=[check]))
