"""What a run leaves in the terminal."""

import os
import re
import sys
import threading
from functools import partial

from ccbridge.cli.live_view import LiveView
from ccbridge.runs.events import Event
from ccbridge.runs.state import State


def left_on_screen(output):
    lines = [""]
    for piece in re.split(r"(\x1b\[[\d;?]*[A-Za-z]|\n|\r)", output):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[1A":
            lines.pop()
        elif piece == "\x1b[2K":
            lines[-1] = ""
        elif not piece.startswith(("\x1b", "\r")):
            lines[-1] += piece
    return [line for line in lines if line]


def test_each_finished_turn_leaves_one_line_with_one_label_while_the_panel_is_redrawn(capsys, request):
    def redraw():
        while not is_done.is_set():
            view._live.refresh()

    os.environ.update(TTY_COMPATIBLE="1", TERM="xterm", COLUMNS="100")
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5)
    state, is_done = State(run="abc", workflow="review", title="", created=0), threading.Event()
    with LiveView(0) as view:
        (thread := threading.Thread(target=redraw)).start()
        for number in range(300):
            for kind, text in ("started", "asking"), ("finished", "failed: asking: failed"):
                view.watch(Event(time=0, kind=kind, step="a", actor="codex", text=f"step {number}: {text}"), state)
        is_done.set()
        thread.join()
    assert left_on_screen(capsys.readouterr().err) == [
        f"✓ codex  step {n}: asking: failed: asking: failed" for n in range(300)
    ]
