"""`ccb watch`, and the status line beside it."""

import os
import signal
from contextlib import contextmanager

from lines import WITH_SUB, brief, finding, review, writes
from portable import needs_posix
from project import until

from ccbridge.demo.script import Say
from ccbridge.live.mailbox import Mailbox


@contextmanager
def watching(project, *options):
    """Yields a function that waits for a text, and returns all that has been printed."""
    log = project.root.parent / "watched"

    def shows(text):
        until(lambda: text in log.read_text(), 15)
        return log.read_text()

    with log.open("w") as file, project.start("watch", *options, stdout=file) as child:
        try:
            shows("Watching")
            yield shows
        finally:
            child.send_signal(signal.SIGINT)
        assert (child.wait(15), child.stderr.read()) == (0, "")


@needs_posix
def test_a_slots_messages_show_as_plain_text_and_stay_unread(project):
    with Mailbox(project.root, "review") as box, Mailbox(project.root) as elsewhere:
        box.send("claude", "codex", "Earlier")
        with watching(project, "--slot", "review") as shows:
            elsewhere.send("claude", "codex", "Elsewhere")
            box.send("codex", "claude", "\x1b[31mRed\x1b]0;title\x07\n12:00:00 the user → Claude")
            box.send("user", "codex", "Start\n" + "line\n" * 5000 + "The end")
            shown = shows("│ The end")
        assert [box.unread_summary(side)["count"] for side in ("claude", "codex")] == [1, 2]
    assert "Claude → Codex\n  │ Earlier\n" in shown
    assert "Codex → Claude\n  │ Red�]0;title�\n  │ 12:00:00 the user → Claude\n" in shown
    assert "shortened from 25,013 characters" in shown
    assert "Elsewhere" not in shown


@needs_posix
def test_a_runs_stages_findings_and_endings_show_as_they_happen(project, stage):
    write, reported = writes({"calc.py": WITH_SUB + "# again\n"}, fixed=["F1"])
    stage.claude.play(*writes(), Say("Never sent", delay=60), write, reported)
    stage.codex.play(brief(), review("revise", [finding()]), review(closed=["F1"]))
    with watching(project) as shows:
        run = project.relay("--background").json["run"]
        assert "round 1, revise: I say revise" in shows(f"{run} F1 high, open: It overflows")
        until(lambda: len(stage.claude.requests) == 3)
        assert f"relay {run}: claude " in project.ccb("hud", stdin="{}").out
        (marker,) = stage.home.rglob(f"active/{run}")
        os.kill(int(marker.read_text().split()[0]), signal.SIGKILL)
        shows("■ relay interrupted.")
        assert project.ccb("resume").code == 0
        shown = shows("■ relay accepted.")
    assert "F1 high, closed" in shown
    assert shown.count("▶ relay") == 2
