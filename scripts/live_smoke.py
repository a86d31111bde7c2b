"""A relay with each agent as the writer, using your own logins and real models. It spends a little quota."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ccbridge.demo import sample

for writer in ("claude", "codex"):
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "sample")
        project.mkdir()
        for name, text in sample.FILES.items():
            (project / name).write_text(text, encoding="utf-8")
        relay = ["relay", sample.TASK, "--writer", writer, "--check", "python3 -m unittest", "--apply", "--json"]
        env = os.environ | {"CCBRIDGE_HOME": str(Path(folder, "state"))}
        done = subprocess.run([sys.executable, "-m", "ccbridge", *relay], cwd=project, env=env, stdout=subprocess.PIPE)
        result = json.loads(done.stdout)
        if done.returncode or (project / "projects.py").read_text(encoding="utf-8") == sample.FILES["projects.py"]:
            sys.exit(f"With {writer} writing: {result.get('error') or result['outcome'] + '. ' + result['reason']}")
        print(f"With {writer} writing: accepted in round {result['rounds']}.")
