"""The GitHub Action's own step, with a stand-in for ccb that prints its arguments."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml
from project import Project

from ccbridge.system.platform import WINDOWS

STEP = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_bytes())["runs"]["steps"][-1]


@pytest.mark.skipif(WINDOWS, reason="the action uses a POSIX virtual environment")
def test_only_the_pull_requests_own_commits_are_reviewed(tmp_path):
    def base(**given):
        env = os.environ | dict.fromkeys(STEP["env"], "") | {"RUNNER_TEMP": str(tmp_path)} | event | given
        return subprocess.check_output(["bash", "-ec", STEP["run"]], cwd=app.root, env=env, text=True).split()[1]

    Project(tmp_path).write({"ccb/bin/ccb": '#!/bin/sh\necho "$@"\n'})
    (tmp_path / "ccb/bin/ccb").chmod(0o755)
    app = Project(tmp_path / "app").with_sample()
    event = {"PULL_BASE": app.git("rev-parse", "HEAD")}
    app.git("switch", "-c", "pull")
    event["PULL_HEAD"] = app.commit({"mine": ""}).git("rev-parse", "HEAD")
    assert base() == f"--base={event['PULL_BASE']}"
    app.git("switch", "main")
    others = app.commit({"others": ""}).git("rev-parse", "HEAD")
    app.git("merge", "--no-edit", "pull")
    assert base() == f"--base={others}"
    assert base(BASE="v1") == "--base=v1"
