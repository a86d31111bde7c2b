"""Where each system keeps its programs, and what starts them. Any system can call these for all three."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_EXTENSIONS = (".com", ".exe", ".bat", ".cmd")  # those of PATHEXT that can be started without a shell
_BATCH_SYNTAX = frozenset('"%!^&|<>()\r\n')
_LONGEST_BATCH_LINE = 8000
# The last line of a shim by npm, pnpm or Yarn: perhaps an interpreter and its flags, then a file, then all arguments.
_SHIM = re.compile(r'(?P<flags>(?: +--?[\w=.-]+)*) +"%~?dp0%?\\(?P<file>[^"%]+)" +%\*\s*$', re.MULTILINE)


def find_program(name: str, cwd: Path | None, env: Mapping[str, str] | None, system: str = sys.platform) -> str | None:
    """On the given PATH only. `shutil.which` also looks in Windows' current folder, or else ignores extensions."""
    folders = [""] if os.path.dirname(name) else os.get_exec_path(env)
    start = os.path.abspath(cwd or "")
    # Without an extension, it is the script that npm writes for Git Bash.
    endings = _EXTENSIONS if system == "win32" and not name.lower().endswith(_EXTENSIONS) else ("",)
    files = (os.path.join(start, folder, name + ending) for folder in folders for ending in endings)
    return next((file for file in files if _is_program(file, system)), None)


def _is_program(file: str, system: str) -> bool:
    if system == "win32":  # a Store app's alias is a link that cannot be followed
        return os.path.lexists(file) and not os.path.isdir(file)
    return os.path.isfile(file) and os.access(file, os.X_OK)


def argument_read_as_code(argv: Sequence[str], system: str = sys.platform) -> str | None:
    """Windows runs batch files through cmd.exe, for which no quoting is safe."""
    if not _is_batch(argv[0], system):
        return None
    return next((argument for argument in argv[1:] if _BATCH_SYNTAX.intersection(argument)), None)


def past_shim(argv: Sequence[str], env: Mapping[str, str] | None, system: str = sys.platform) -> list[str]:
    """What a package manager's batch file would start, if cmd.exe cannot pass on the arguments."""
    is_long = _is_batch(argv[0], system) and sum(len(word) + 3 for word in argv) > _LONGEST_BATCH_LINE
    if not is_long and argument_read_as_code(argv, system) is None:
        return list(argv)
    shim = Path(argv[0])
    text = shim.read_text(encoding="utf-8", errors="replace").replace("\n", "\n ")
    if found := _SHIM.search(" " + text):
        file = os.path.normpath(shim.parent / found["file"].replace("\\", "/"))
        if file.lower().endswith(".exe"):
            return [file, *argv[1:]]
        node = find_program("./node", shim.parent, env, system) or find_program("node", None, env, system)
        if node and "\\node.exe" in text:
            return [node, *found["flags"].split(), file, *argv[1:]]
    return list(argv)


def _is_batch(program: str, system: str) -> bool:
    return system == "win32" and program.lower().endswith((".cmd", ".bat"))


def shell_command(script: str, system: str = sys.platform) -> list[str]:
    if system == "win32":
        return ["powershell", "-NoProfile", "-NonInteractive", "-Command", script]
    return [find_program("bash", None, None) or "/bin/sh", "-c", script]


def plain_shell_command(script: str, system: str = sys.platform) -> list[str]:
    """To suggest to the user, so it names no path of this machine."""
    return ["cmd", "/c", script] if system == "win32" else ["sh", "-c", script]


def exit_command(code: int, system: str = sys.platform) -> list[str]:
    """Does nothing, and exits with this code."""
    return ["cmd", "/d", "/c", "exit", str(code)] if system == "win32" else ["/bin/sh", "-c", f"exit {code}"]


def path_python(system: str = sys.platform) -> str:
    """On Windows, `python3` is usually a link to the Store."""
    return "python" if system == "win32" else "python3"


def package_folders(prefix: Path) -> list[Path]:
    """Those of one Python environment, in any system's layout."""
    return [*prefix.glob("lib/python*/*-packages"), prefix / "Lib" / "site-packages", prefix / "site-packages"]


def python_prefixes(python: Path, env: Mapping[str, str], system: str = sys.platform) -> list[Path]:
    """The environments from which this Python may import."""
    above = python.parent.parent
    if (above / "pyvenv.cfg").exists():
        return [above]
    prefixes = [above]
    if python.parent.name == "shims":  # pyenv picks one of its versions at run time
        prefixes += above.glob("versions/*")
    if system != "win32":
        return [*prefixes, above / "local", Path.home() / ".local", *Path.home().glob("Library/Python/*")]
    places = [("APPDATA", "Python/*")]
    if python.stem.lower() == "py" or "WindowsApps" in python.parts:  # so do the launcher and the Store's aliases
        store = "Packages/PythonSoftwareFoundation.*/LocalCache/local-packages/*"
        places += [("LOCALAPPDATA", each) for each in ("Programs/Python/*", "Python/*", store)]
        places += [("PROGRAMFILES", "Python*"), ("SYSTEMDRIVE", "Python*")]
    found = [folder for name, below in places if name in env for folder in Path(env[name] + "/").glob(below)]
    return [python.parent, *prefixes, *found]
