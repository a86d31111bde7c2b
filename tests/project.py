"""A user's project, and `ccb` run in it as a real process."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

CALC = "def add(a, b):\n    return a + b\n"
TEST = "from calc import add\n\nassert add(1, 2) == 3\n"
CHECK = "python -c '__import__(\"tests.test_calc\")'"


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def outcome(self):
        assert "Traceback" not in self.err
        return self.json.get("outcome") or self.err, self.code

    @property
    def dir(self):
        return Path(self.json["dir"])


class Project:
    preloaded = iter(())

    def __init__(self, root, stage=None):
        self.root, self.stage = root, stage
        root.mkdir(parents=True, exist_ok=True)

    def with_sample(self):
        self.git("init", "-qb", "main")
        return self.commit({"calc.py": CALC, "tests/test_calc.py": TEST, ".gitignore": "*.local\n"})

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-qm", "work", "--allow-empty")
        return self

    def git(self, *arguments, check=True):
        argv = ["git", "-c", "protocol.file.allow=always", *map(str, arguments)]
        return subprocess.run(argv, cwd=self.root, check=check, capture_output=True, encoding="utf-8").stdout.strip()

    def fingerprint(self):
        """Every byte of the checkout, its .git included."""
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    def start(self, *arguments, cwd="", program=(sys.executable, "-P", "-m", "ccbridge"), **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        argv = [*program, *map(str, arguments)]
        return subprocess.Popen(argv, cwd=self.root / cwd, errors="replace", **{"encoding": "utf-8"} | pipes | options)

    def ccb(self, *arguments, stdin="", **options):
        if options.keys() <= {"cwd"} and (loaded := next(self.preloaded, None)) and loaded.can_run(arguments):
            options |= loaded.options
        return finish(self.start(*arguments, **options), stdin)

    def relay(self, *arguments, task="Add sub", check=CHECK, **options):
        return self.ccb("relay", task, *(["--check", check] if check else []), "--json", *arguments, **options)


def finish(child, stdin=""):
    try:
        out, err = child.communicate(stdin, timeout=180)
    finally:
        child.kill()
    return Done(child.returncode, out, err)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def everything_sent(stage):
    return "".join(json.dumps(request.body) for request in [*stage.claude.requests, *stage.codex.requests])


def everything_stored(done):
    return (
        done.out
        + done.err
        + "".join(p.read_text("utf-8", errors="replace") for p in done.dir.rglob("*") if p.is_file())
    )
