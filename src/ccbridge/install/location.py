"""Where this installation of ccb is."""

import sys
from pathlib import Path

# Works whatever PATH is, and never imports from the project.
CCB = (sys.executable, "-P", "-m", "ccbridge")
PLUGIN = Path(__file__).parents[1] / "plugin"  # the one source of the skills and hooks
