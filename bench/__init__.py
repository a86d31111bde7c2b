"""`make bench`: every interface against its floor, in one run, with scripted models."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for its scripted models, project and terminals
