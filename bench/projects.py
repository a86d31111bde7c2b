"""Repositories of real third-party source: clones, or made of Python's standard library and the installed packages."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ccbridge.core.outcomes import Outcome

_CODE = (".py", ".js", ".ts", ".go", ".rs", ".c", ".java")

# Reports the peak memory of ccb alone, which a parent's accounting would mix with the agents'.
_CCB = """
import atexit, sys
from ccbridge.__main__ import main
atexit.register(lambda: sys.stderr.write(next(l for l in open("/proc/self/status") if "VmHWM" in l)))
main()
"""


@cache
def _sources() -> list[tuple[str, bytes]]:
    roots = [Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib")]
    files = [(root, path) for root in roots for path in sorted(root.rglob("*.py")) if path.stat().st_size < 40_000]
    named = [(path.relative_to(root).as_posix(), path) for root, path in files]
    return [(name, path.read_bytes()) for name, path in named if "site-packages" not in name]


Source = int | Path  # a number of files, or a repository to clone


class Project:
    def __init__(self, root: Path, source: Source) -> None:
        self.root, self.peak, self.numbers = root, 0.0, itertools.count()
        root.mkdir()
        if isinstance(source, Path):
            self.run("git", "clone", "-q", str(source), ".")
            self.run("git", "remote", "remove", "origin")
        else:
            self._fill(source)
        (root / "ccb.toml").write_text('checks = ["true"]\n', encoding="utf-8")
        self.run("git", "add", "-f", "ccb.toml")
        self.run("git", "-c", "gc.auto=0", "commit", "-qm", "checks")
        files = [root / name for name in self.run("git", "ls-files", "-z").stdout.split("\0")[:-1]]
        self.paths = [path for path in files if path.suffix in _CODE and not path.is_symlink()]
        self.size = f"{len(files) - 1:,} files" + (f" of {source.stem}" if isinstance(source, Path) else "")

    def _fill(self, files: int) -> None:
        copies = ((copy, *source) for copy in itertools.count() for source in _sources())
        for copy, name, content in itertools.islice(copies, files):
            (path := self.root / f"copy{copy}" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content + f"# copy {copy}\n".encode())
            os.utime(path, (1e9, 1e9))  # as in a checkout that was not made this second
        for command in ("init -qb main", "-c core.compression=0 add -A"):
            self.run("git", *command.split())

    def edit(self, files: int, lines: int = 5) -> None:
        for path in self.paths[:: len(self.paths) // files][:files]:
            with path.open("a", encoding="utf-8") as file:
                file.writelines(f"setting_{next(self.numbers)} = compute(default, limit)\n" for _ in range(lines))

    def restore(self) -> None:
        self.run("git", "checkout", "-q", ".")
        self.run("git", "clean", "-fdq")

    def run(self, *argv: str, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
        return subprocess.run(argv, cwd=self.root, input=stdin, capture_output=True, text=True, check=check)

    def ccb(self, *arguments: str, outcome: str = "accepted") -> dict:
        done = self.run(sys.executable, "-P", "-c", _CCB, *arguments, "--json", check=False)
        assert done.returncode == Outcome(outcome).exit_code, done
        self.peak = int(done.stderr.split()[-2]) / 1024
        return json.loads(done.stdout)


def projects(folder: Path, sources: list[Source]) -> Iterator[Project]:
    for number, source in enumerate(sources):
        yield (project := Project(folder / f"project{number}", source))
        shutil.rmtree(project.root)
