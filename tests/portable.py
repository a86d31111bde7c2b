"""What tests need in order to run on every system, and marks for what a system lacks."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

WINDOWS = sys.platform == "win32"
KILLED = 1 if WINDOWS else -9  # the exit code after Popen.kill
IS_ROOT = not WINDOWS and os.geteuid() == 0


def _can_link():
    with tempfile.TemporaryDirectory() as folder:
        try:
            os.symlink("target", link := Path(folder, "link"))
        except OSError:
            return False
        return link.is_symlink()


needs_posix = pytest.mark.skipif(WINDOWS, reason="Windows has no such signals, terminals, modes or file names")
needs_sh = pytest.mark.skipif(not shutil.which("sh"), reason="sh is not installed")
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
_CAN_LINK = _can_link()
needs_links = pytest.mark.skipif(not _CAN_LINK, reason="this user may not make symbolic links")


def put_program(path, code):
    """A program in Python. On Windows it is `path` with .exe, since that starts no scripts."""
    if not WINDOWS:
        path.write_text(f"#!{sys.executable} -S\n{code}\n", encoding="utf-8")
        path.chmod(0o755)
        return
    from distlib.scripts import ScriptMaker

    with tempfile.TemporaryDirectory() as source:
        Path(source, f"{path.name}.py").write_text(f"#!python -S\n{code}\n", encoding="utf-8")
        maker = ScriptMaker(source, str(path.parent))
        maker.force = maker.clobber = True
        maker.make(f"{path.name}.py")


def require_sh():
    return shutil.which("sh") or pytest.skip("sh is not installed")


def require_links():
    if not _CAN_LINK:
        pytest.skip("this user may not make symbolic links")


def require_tmux():
    if WINDOWS:
        pytest.skip("Windows has no tmux")


def put_script(path, script):
    """A program in sh, which on Windows comes with Git."""
    sh = require_sh()
    path.write_bytes(f"#!/bin/sh\n{script}\n".encode())
    path.chmod(0o755)
    if WINDOWS:
        put_program(path, f"import subprocess, sys; sys.exit(subprocess.call({[sh, path.as_posix()]} + sys.argv[1:]))")
