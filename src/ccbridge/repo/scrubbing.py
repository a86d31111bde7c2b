"""What a used copy still holds after git has reset and cleaned it, and a new one would not."""

import os
import stat
from pathlib import Path

from ccbridge.system.platform import remove_tree


def scrub(root: Path, folder_mode: int) -> None:
    """Remove each inner `.git`, named pipe and socket, and restore permissions. A new folder gets `folder_mode`."""

    def is_inside(path: str) -> bool:  # a junction passes for a folder
        return Path(path).resolve().is_relative_to(root)

    waiting, own_git = [(str(root), root.lstat().st_mode)], str(root / ".git")
    while waiting:
        path, mode = waiting.pop()
        if stat.S_ISLNK(mode) or path == own_git:
            continue
        is_folder = stat.S_ISDIR(mode)
        if os.path.normcase(os.path.basename(path)) == ".git" or not (is_folder or stat.S_ISREG(mode)):
            if is_inside(path):
                remove_tree(Path(path))
            continue
        wanted = folder_mode & (0o7777 if is_folder else 0o777 if mode & stat.S_IXUSR else 0o666)
        if stat.S_IMODE(mode) != wanted and is_inside(path):
            os.chmod(path, wanted)
        if is_folder:
            with os.scandir(path) as entries:
                waiting += [(entry.path, entry.stat(follow_symlinks=False).st_mode) for entry in entries]
