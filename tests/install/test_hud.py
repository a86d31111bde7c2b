"""The status line, and installing it beside the user's own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from portable import require_sh
from project import Project

from ccbridge.install.status_line import install_hud
from ccbridge.live.mailbox import Mailbox
from ccbridge.live.slots import SLOT_VARIABLE
from ccbridge.places import make_project_home
from ccbridge.statusline import figures
from ccbridge.system.programs import exit_command

LOCAL = ".claude/settings.local.json"
SESSION = {
    "model": {"display_name": "Opus"},
    "rate_limits": {"five_hour": {"used_percentage": 23.5}, "seven_day": {"used_percentage": 41}},
    "context_window": {
        "context_window_size": 1_000_000,
        "used_percentage": 45,
        "current_usage": {"input_tokens": 50_000, "cache_read_input_tokens": 400_000},
    },
}
LINE = "Opus | 5h: 23% | 7d: 41% | Ctx: 45% 450k/1000k"


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "it's an app").with_sample()


@pytest.mark.parametrize(
    ("used", "shown"),
    [
        (59.9, "59%"),
        (60, "\x1b[33m60%\x1b[0m"),
        (80, "\x1b[33m80%\x1b[0m (resets in 1h05m)"),
        (85, "\x1b[31m85%\x1b[0m (resets in 1h05m)"),
    ],
)
def test_colours_and_the_reset(used, shown):
    session = {"rate_limits": {"five_hour": {"used_percentage": used, "resets_at": 4900}}}
    assert figures(session, now=1000)[1] == f"5h: {shown}"


@pytest.mark.parametrize("sent", ["", "[]", '{"model": 1, "context_window": {"used_percentage": null}}'])
def test_missing_figures(app, sent):
    assert app.ccb("hud", stdin=sent).out == "Claude | Ctx: --\n"


def test_unread_messages_and_only_living_runs(app):
    assert app.ccb("send", "--to", "claude", "Hello").code == 0
    with subprocess.Popen(exit_command(0)) as ended:
        pass
    markers = {"aaa": f"{os.getpid()} relay\nclaude writing\ncodex reviewing\n", "bbb": f"{ended.pid} plan"}
    Project(make_project_home(app.root) / "active").write(markers)
    with Mailbox(app.root, "review") as box:
        box.send("codex", "claude", "One")
        box.send("codex", "claude", "Two")
    run = "relay aaa: codex reviewing\n"
    assert app.ccb("hud", stdin=json.dumps(SESSION)).out == f"{LINE} | 1 unread | 2 unread in review\n{run}"
    os.environ[SLOT_VARIABLE] = "review"
    assert app.ccb("hud", stdin=json.dumps(SESSION)).out == f"{LINE} | 2 unread\n{run}"


def test_no_heavy_library_loads(app):
    argv = [sys.executable, "-X", "importtime", "-m", "ccbridge", "hud", "--state", app.root]
    imports = subprocess.run(argv, input="{}", capture_output=True, text=True, check=True).stderr.split()
    assert "ccbridge.statusline" in imports
    assert not {"click", "pydantic", "rich", "platformdirs", "sqlite3", "psutil"} & set(imports)


@pytest.mark.parametrize(("is_local", "removal"), [(True, ["statusline", "--remove"]), (False, ["uninstall"])])
def test_the_users_own_line_still_shows_and_comes_back(app, is_local, removal):
    own = json.dumps({"statusLine": {"type": "command", "command": "grep -o 'Op[a-z]*'", "padding": 2}})
    app.write({LOCAL if is_local else Path.home() / ".claude/settings.json": own})
    before = app.fingerprint()
    assert app.ccb("statusline").code == 0
    assert install_hud(app.root) == []
    setting = json.loads(app.read(LOCAL))["statusLine"]
    shown = subprocess.run(
        [require_sh(), "-c", setting["command"]], input=json.dumps(SESSION), capture_output=True, text=True
    )
    assert (shown.stdout, setting["padding"]) == (f"Opus\n{LINE}\n", 2)
    assert app.ccb(*removal).code == 0
    assert app.fingerprint() == before
