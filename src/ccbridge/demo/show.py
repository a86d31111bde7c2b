"""Set the stage for `ccb demo`: the sample project, a throw-away home, and the scripted models."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from ccbridge.config import SETTINGS_FILE
from ccbridge.demo import sample
from ccbridge.demo.stage import Stage
from ccbridge.demo.tour import CHECK, commit
from ccbridge.repo.git import Repo
from ccbridge.system import process

_KEPT_FOR_DISPLAY = ("TERM", "COLORTERM", "NO_COLOR", "COLUMNS")


@contextmanager
def staged() -> Iterator[tuple[Repo, Stage]]:
    """While it lasts, this process has the stage's environment in place of the user's."""
    own = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="ccb-demo-") as folder, Stage(Path(folder)) as stage:
        os.environ.clear()
        os.environ.update(stage.env | {name: own[name] for name in _KEPT_FOR_DISPLAY if name in own})
        try:
            (project := stage.folder / "sample").mkdir()
            with chdir(project):
                yield _with_sample(project), stage
        finally:
            os.environ.clear()
            os.environ.update(own)


def _with_sample(project: Path) -> Repo:
    process.capture(["git", "init", "-qb", "main"], cwd=project)
    repo = Repo(project)
    _write(project, sample.FILES | {SETTINGS_FILE: f"setup = []\nchecks = [{json.dumps(CHECK)}]\n"})
    commit(repo, "List the projects")
    _write(project, sample.UNCOMMITTED)
    return repo


def _write(project: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (project / name).write_bytes(text.encode())
