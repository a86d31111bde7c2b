"""How each system writes paths and command lines. Pure functions of `system`, so that any system can test all three."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import PurePath, PurePosixPath
from unicodedata import normalize

_PLAIN_WORD = re.compile(r"[\w@%+=:,./\\-]+")
_SPECIAL_IN_DOUBLE_QUOTES = frozenset('"$`')


def split_command(text: str, system: str = sys.platform, *, comments: bool = False) -> list[str]:
    """Raises ValueError for an unclosed quote."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, "#" if comments else ""
    if system == "win32":
        words.escape = ""  # A backslash separates folders there.
    return list(words)


def join_command(argv: Sequence[str], system: str = sys.platform) -> str:
    """For the user's shell, and for `split_command`, which gives back the same words."""
    if system != "win32":
        return shlex.join(argv)
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else _quoted(word) for word in argv)


def host_command(argv: Sequence[str | PurePath], system: str = sys.platform) -> str:
    """For a hook or a status line. On Windows a host hands it to Git Bash, PowerShell or cmd.exe."""

    def spelt(word: str | PurePath) -> str:
        if isinstance(word, str) or system != "win32":
            return shlex.quote(str(word))
        # Git Bash eats backslashes, and PowerShell takes a command that starts with a quote for a string.
        return "/".join(
            part if re.fullmatch(r"[\w:.-]*", part) else _quoted(part) for part in word.as_posix().split("/")
        )

    return " ".join(map(spelt, argv))


def from_folder(folder: PurePath, script: str, system: str = sys.platform) -> str:
    """For the system's own shell: sh or cmd.exe."""
    return f'cd /d "{folder}" && {script}' if system == "win32" else f"cd {shlex.quote(str(folder))} && {script}"


def argv_in_folder(folder: str, argv: Sequence[str], system: str = sys.platform) -> list[str]:
    if system == "win32":  # where `env` is ccb's own
        return ["env", "-C", folder, *argv]
    return ["sh", "-c", from_folder(PurePosixPath(folder), shlex.join(argv), system)]


def posix_form(path: str | PurePath, system: str = sys.platform) -> str:
    """`C:\\a` is `/c/a` to Git Bash and in Claude's permission rules."""
    if system != "win32":
        return str(path)
    return re.sub(r"^/?([A-Za-z]):(?=/)", lambda drive: f"/{drive[1].lower()}", str(path).replace("\\", "/"))


def native_form(path: str, system: str = sys.platform) -> str:
    """The reverse of `posix_form`, but still with slashes."""
    if system != "win32":
        return path
    return re.sub(r"^/([A-Za-z]):?/", lambda drive: f"{drive[1].upper()}:/", path.replace("\\", "/"))


def folded(text: str, system: str = sys.platform) -> str:
    """The same for all the spellings that the system's usual disks take for one name."""
    return text if system == "linux" else normalize("NFC", text).casefold()


def names_folder(folder: PurePath, text: str, system: str = sys.platform) -> bool:
    """Whether the text holds the folder's absolute path, however that is spelt."""
    spellings = {str(folder), posix_form(folder, system)}
    if system == "win32":  # JSON doubles a backslash
        text, *slashed = (re.sub(r"[\\/]+", "/", each) for each in (text, *spellings))
        spellings = set(slashed)
    text = folded(text, system)
    return any(re.search(rf"{re.escape(folded(each, system))}(?![\w.-])", text) for each in spellings)


def without_folder(folder: str | PurePath, text: str, system: str = sys.platform) -> str:
    """The text, with each path inside the folder made relative."""
    if system != "win32":
        return text.replace(f"{folder}/", "")
    parts = map(re.escape, str(folder).replace("\\", "/").split("/"))
    return re.sub(r"[\\/]+".join([*parts, ""]), "", text, flags=re.IGNORECASE)


def git_name(folder: PurePath, path: str, system: str = sys.platform) -> str:
    """A path that an agent named, perhaps as its tools show it, from the folder and with git's slashes."""
    return (
        without_folder(folder, path.replace("\\", "/"), system)
        if system == "win32"
        else path.removeprefix(f"{folder}/")
    )


def _quoted(word: str) -> str:
    """cmd.exe knows only double quotes."""
    return shlex.quote(word) if _SPECIAL_IN_DOUBLE_QUOTES.intersection(word) else f'"{word}"'
