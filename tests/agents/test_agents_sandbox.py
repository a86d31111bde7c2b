"""What a check may do inside Codex's sandbox."""

# ruff: noqa: F811

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from test_agents import desk, put  # noqa: F401

from ccbridge.agents.codex.sandbox import filesystem_profile, launcher
from ccbridge.checks.confinement import scratch_folders
from ccbridge.repo.git import Repo

pytestmark = pytest.mark.needs_sandbox


def check(desk, *argv, **variables):
    temp = desk.folder / "temp"
    temp.mkdir(exist_ok=True)
    env = os.environ | {"TMPDIR": str(temp)} | variables
    writable = [desk.worktree, temp, *scratch_folders(Repo(desk.checkout))]
    argv = [*launcher(filesystem_profile(writable, [], []), env), *map(str, argv)]
    return subprocess.run(argv, cwd=desk.worktree, env=env, capture_output=True, text=True, timeout=60)


def test_a_check_writes_only_where_it_should_whatever_codex_is_told(desk, stage):
    wide = f'[permissions.check.filesystem]\n":root" = "read"\n"{desk.checkout}" = "write"'
    stage.configure_codex(top='default_permissions = "check"', tables=wide)
    put(desk.worktree / ".codex/config.toml", wide)
    (stage.home / ".cache/pip").mkdir(parents=True)
    allowed = [desk.worktree, desk.folder / "temp", stage.home / ".cache/pip", Path("/tmp")]
    refused = [desk.checkout, desk.folder, desk.worktree / ".git", stage.home]
    script = 'for folder; do file=$(mktemp "$folder/XXXXXX") && rm "$file" && echo "$folder"; done'

    done = check(desk, "sh", "-c", script, "sh", *allowed, *refused)

    assert done.stdout.splitlines() == list(map(str, allowed))


def test_a_check_puts_no_placeholders_in_a_folder_that_others_share(desk, stage):
    (stage.home / ".cache/pip").mkdir(parents=True)
    done = check(desk, "ls", "-A", stage.home / ".cache/pip")
    assert (done.returncode, done.stdout) == (0, "")


def test_a_check_keeps_its_arguments_environment_exit_code_and_network(desk, stage):
    stage.configure_codex(tables='[shell_environment_policy]\ninherit = "none"\nset = {MY_TOKEN = "other"}')
    variables = {"MY_TOKEN": "a 'b' $c", "PATH": "/usr/bin:/bin", "CODEX_HOME": "/no where"}
    script = (
        "import json, os, socket, sys;"
        f"socket.create_connection(('127.0.0.1', {stage.url.rpartition(':')[2]}));"
        "print(json.dumps([sys.argv[1:], dict(os.environ)])); sys.exit(7)"
    )

    done = check(desk, sys.executable, "-c", script, "$HOME *", "", **variables)

    arguments, env = json.loads(done.stdout)
    assert (done.returncode, done.stderr, arguments) == (7, "", ["$HOME *", ""])
    assert variables.items() <= env.items()


def test_a_folder_that_holds_the_checkout_or_the_records_is_not_scratch(desk, monkeypatch):
    temp = Path("/tmp").resolve()
    assert temp in scratch_folders(Repo(desk.checkout))
    with tempfile.TemporaryDirectory(dir=temp) as project:
        assert temp not in scratch_folders(Repo(Path(project)))
    monkeypatch.setenv("CCBRIDGE_HOME", "/tmp/records")
    assert temp not in scratch_folders(Repo(desk.checkout))
