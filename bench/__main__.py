"""Usage: python -m bench [PART ...] [--sizes N ...] [--trees PATH ...]. Linux only. It uses a throw-away home."""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

from scripted import Stage

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["spending", "workflows", "tools", "messages"])
parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 50_000], help="files in a made repository")
parser.add_argument(
    "--trees", type=lambda text: Path(text).resolve(), nargs="*", default=[], help="repositories to clone"
)
options = parser.parse_args()

print("| Work | ccb | Floor | Ratio | Note |\n|---|---|---|---|---|")
for part in options.parts:
    # Not in /tmp, which is often memory: a sync there costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, Stage(Path(folder)) as stage:
        os.environ.clear()
        os.environ.update(stage.env)
        for row in import_module(f"bench.{part}").rows(stage, [*options.sizes, *options.trees]):
            print(row, flush=True)
