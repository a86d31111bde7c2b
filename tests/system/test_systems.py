"""What differs between Linux, macOS and Windows, asked of all three on whichever runs the tests."""

import io
import json
import os
import shlex
import sys
from pathlib import Path, PurePosixPath, PureWindowsPath
from unittest import mock

import pytest

from ccbridge.agents.claude.settings import moved_rule
from ccbridge.agents.codex.sandbox import trial_profile
from ccbridge.checks.environment import install_record
from ccbridge.core.errors import Cancelled, CcbError
from ccbridge.runs.state import State
from ccbridge.runs.store import load
from ccbridge.system import platform, process, programs, spelling

every_system = pytest.mark.parametrize("system", ["linux", "darwin", "win32"])
APP = PureWindowsPath(r"C:\Users\Zoë\app")
NPM_SHIM = r"""@ECHO off
IF EXIST "%dp0%\node.exe" (
  SET "_prog=%dp0%\node.exe"
) ELSE (
  SET "_prog=node"
)

endLocal & goto #_undefined_# 2>NUL || title %COMSPEC% & "%_prog%"  "%dp0%\node_modules\codex\cli.js" %*
"""
PNPM_SHIM = r"""@IF EXIST "%~dp0\node.exe" (
  "%~dp0\node.exe" --no-warnings "%~dp0\node_modules\codex\cli.js" %*
) ELSE (
  node --no-warnings "%~dp0\node_modules\codex\cli.js" %*
)
"""
NATIVE_SHIM = '@ECHO off\nCALL :find_dp0\n"%dp0%\\node_modules\\codex\\cli.exe"   %*\n'


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (r"C:\Users\Zoë\app\src", True),
        ("--rootdir=C:/Users/Zoë/app", True),
        ("file:///c:/users/ZOË/APP", True),
        (json.dumps(str(APP), ensure_ascii=False), True),
        ("/c/Users/Zoë/app/tests", True),
        (r"C:\Users\Zoë\app2", False),
        (r"D:\Users\Zoë\app", False),
    ],
)
def test_the_checkout_is_recognised_in_each_windows_spelling(text, named):
    assert spelling.names_folder(APP, text, "win32") == named


@pytest.mark.parametrize("path", [r"C:\Users\Zoë\app\src\a.py", "c:/users/zoë/app/src/a.py", r"src\a.py"])
def test_a_path_that_an_agent_names_on_windows_becomes_gits(path):
    assert spelling.git_name(APP, path, "win32") == "src/a.py"
    assert spelling.without_folder(APP, f"pytest {path}", "win32").replace("\\", "/") == "pytest src/a.py"


@pytest.mark.parametrize("text", ["/users/zoë/App", "/Users/Zoe\u0308/app"])
def test_case_and_accents_make_another_name_only_on_linux(text):
    folder = PurePosixPath("/Users/Zoë/app")
    assert [spelling.names_folder(folder, text, system) for system in ("linux", "darwin")] == [False, True]


@pytest.mark.parametrize(
    ("system", "python", "packages"),
    [
        ("win32", "Python311/python.exe", "Python311/Lib/site-packages"),
        ("win32", "Python311/python.exe", "Roaming/Python/Python311/site-packages"),
        ("win32", "Windows/py.exe", "Local/Programs/Python/Python312/Lib/site-packages"),
        (
            "win32",
            "Local/Microsoft/WindowsApps/python.exe",
            "Local/Packages/PythonSoftwareFoundation.Python.3/LocalCache/local-packages/Python312/site-packages",
        ),
        ("win32", "pyenv/shims/python.bat", "pyenv/versions/3.12/Lib/site-packages"),
        ("darwin", "usr/bin/python3", "Library/Python/3.12/lib/python/site-packages"),
        ("linux", "usr/bin/python3", ".local/lib/python3.12/site-packages"),
    ],
)
def test_an_editable_install_is_found_outside_a_venv(system, python, packages):
    home = Path.home()
    record = put(home / packages / "app.pth", str(home / "app"))
    env = {"APPDATA": str(home / "Roaming"), "LOCALAPPDATA": str(home / "Local")}
    assert install_record(home / "app", programs.python_prefixes(home / python, env, system)) == record


@pytest.mark.parametrize(
    "path",
    [
        "//c/Users/Zoë/app/keys/**",
        "//C/users/zoë/APP/keys/**",
        "//c/**/app/keys/**",
        "//**/app/keys/**",
        "//C:/Users/Zoë/app/keys/**",
        r"C:\Users\Zoë\app\keys\**",
        "/app/keys/**",
    ],
)
def test_a_windows_deny_rule_reaches_the_copy(path):
    original, *in_copy = moved_rule(f"Read({path})", APP.parent, APP, "win32")
    assert original.startswith("Read(//") and not set(":\\") & set(original)
    assert "Read(/keys/**)" in in_copy


def test_a_denied_path_outside_the_checkout_is_a_pattern_with_slashes():
    assert [spelling.native_form(path, "win32") for path in (r"C:\a/b/*", "/c/a/b/*")] == ["C:/a/b/*"] * 2


def test_a_deny_rule_for_another_drive_does_not():
    assert list(moved_rule("Read(//d/Users/Zoë/app/a)", APP, APP, "win32")) == ["Read(//d/Users/Zoë/app/a)"]


def test_windows_finds_a_program_by_its_extension_and_only_on_path(tmp_path, monkeypatch):
    for name in ("bin/codex", "bin/codex.cmd", "bin/python3.11.exe", "codex.exe"):
        put(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    for asked, found in ("codex", "codex.cmd"), ("codex.cmd", "codex.cmd"), ("python3.11", "python3.11.exe"):
        assert programs.find_program(asked, None, {"PATH": "bin"}, "win32") == str(tmp_path / "bin" / found)


@pytest.mark.parametrize("argument", ['{"a": 1}', "x" * 9000], ids=["syntax", "long"])
@pytest.mark.parametrize(("text", "flags"), [(NPM_SHIM, []), (PNPM_SHIM, ["--no-warnings"]), (NATIVE_SHIM, None)])
def test_what_a_shim_starts_is_started_instead(tmp_path, text, flags, argument):
    shim, node = put(tmp_path / "codex.cmd", text), put(tmp_path / "nodejs/node.exe")
    target = str(tmp_path / "node_modules/codex/cli")
    started = [f"{target}.exe"] if flags is None else [str(node), *flags, f"{target}.js"]
    assert programs.past_shim([str(shim), argument], {"PATH": str(node.parent)}, "win32") == [*started, argument]


@every_system
def test_another_batch_file_is_never_given_an_argument_that_it_would_run(tmp_path, system):
    argv = programs.past_shim([str(put(tmp_path / "own.CMD", "tool %*")), "plain words", "a & calc"], {}, system)
    assert programs.argument_read_as_code(argv, system) == ("a & calc" if system == "win32" else None)


def test_ccbs_own_env_sets_variables_and_the_folder_and_passes_on_the_exit_code(tmp_path):
    code = "import os, sys; print(os.environ['A'], 'B' in os.environ, os.listdir(), sys.argv[1:]); sys.exit(7)"
    words = ["-C", put(tmp_path / "here").parent, "-u", "B", "A=x=y", sys.executable, "-Sc", code, "C=d"]
    done = process.capture([*process.env_command("win32"), *words], env=os.environ | {"B": "b"})
    assert (done.returncode, done.stdout.strip()) == (7, b"x=y False ['here'] ['C=d']")
    assert process.capture([*process.env_command("win32"), "A=b", "no-such-program"]).returncode == 127


@every_system
def test_commands_survive_joining_and_splitting(system):
    argv = [r"C:\my tools\pytest", "-k", "a and b", "#1", "", 'print("a")', "it's", "a;b", "$x", "'\"", "a b\\"]
    assert spelling.split_command(spelling.join_command(argv, system), system) == argv


def test_a_hooks_command_survives_git_bash_and_starts_without_a_quote():
    command = spelling.host_command([PureWindowsPath(r"C:\Program Files\py$\python.exe"), r"echo a\b"], "win32")
    assert command.startswith("C:/") and shlex.split(command) == ["C:/Program Files/py$/python.exe", r"echo a\b"]


@every_system
def test_only_windows_waits_for_a_file_that_is_in_use(system):
    action = mock.Mock(side_effect=[PermissionError, PermissionError, "done"])
    if system == "win32":
        assert platform.patiently(action, system) == "done"
    else:
        with pytest.raises(PermissionError):
            platform.patiently(action, system)


def test_windows_may_replace_a_read_only_file_and_a_failure_leaves_it_read_only(tmp_path):
    (file := put(tmp_path / "frozen")).chmod(0o444)

    def fail():
        raise OSError(f"writable: {bool(file.stat().st_mode & 0o200)}")

    with pytest.raises(OSError, match="writable: True"):
        platform.despite_read_only(file, fail, "win32")
    assert not file.stat().st_mode & 0o200


def test_a_file_that_cannot_be_read_is_not_called_damaged():
    busy = mock.Mock(parents=[], **{"read_bytes.side_effect": OSError(16, "in use")})
    with pytest.raises(CcbError, match=r"cannot be read \(in use\)"):
        load(busy, State)


@every_system
def test_any_character_can_be_printed_to_a_pipe(system):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    with mock.patch.multiple(sys, stdout=pipe, stderr=None):
        platform.print_any_text(system)
    pipe.write("✓")
    assert pipe.buffer.getvalue() == ("✓".encode() if system == "win32" else b"?")


def test_windows_asks_a_worker_to_stop_and_does_not_kill_it(tmp_path):
    request = put(tmp_path / "stop")
    with process.cancel_on_signals(request, "win32"):
        process.pause(0.1)  # a request from before it started means nothing
        process.terminate(os.getpid(), request, "win32")
        with pytest.raises(Cancelled):
            process.pause(30)
    assert not request.exists()


def test_windows_tries_the_sandbox_with_a_denied_path():
    assert "deny" in " ".join(trial_profile("win32"))


def test_a_sealed_home_on_windows_holds_every_folder_of_the_users(tmp_path):
    variables = platform.home_variables(tmp_path, "win32")
    for name in ("USERPROFILE", "APPDATA", "LOCALAPPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA", "CODEX_HOME"):
        assert Path(variables[name]).is_relative_to(tmp_path)
