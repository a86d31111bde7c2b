"""`env` for Windows, which has none: `env [-C FOLDER] [-u NAME] [NAME=VALUE ...] PROGRAM [ARGUMENT ...]`."""

import os
import sys

from ccbridge.core.errors import CcbError
from ccbridge.system.process import hand_over_terminal

_NOT_STARTED = 127


def main() -> None:
    words = sys.argv[1:]
    try:
        while words[0] in ("-C", "-u"):
            option, value, *words = words
            os.chdir(value) if option == "-C" else os.environ.pop(value, None)
        while "=" in words[0]:
            name, _, os.environ[name] = words.pop(0).partition("=")
        sys.exit(hand_over_terminal(words, env=os.environ))
    except (CcbError, OSError, IndexError, ValueError) as error:
        print(f"env: {error if words else 'no program was named'}", file=sys.stderr)
        sys.exit(_NOT_STARTED)
