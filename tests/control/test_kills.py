"""kill -9, many runs at once, and a full disk. CCB_TEST_KILLS sets the number of kills at random moments."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from lines import WITH_SUB, brief, finding, report, review, writes
from portable import KILLED, needs_posix
from project import CALC, CHECK, Done, Project, finish, until

from ccbridge.demo.script import Say, Write

KILLS = int(os.environ.get("CCB_TEST_KILLS", "2"))
KILLS_PER_RUN = 20
STEPS = 12  # baseline and scope, then twice: author, warm checks, tests, reply and review
NEVER = Say("never", delay=600)
DRAFTS = {1: {"calc.py": WITH_SUB}, 2: {"more.py": "LIMIT = 9\n"}}


class Relay:
    """A two-round relay whose models answer from the request alone, however often they are asked."""

    def __init__(self, project, stage):
        self.project, self.home = project, stage.folder / "state"
        self.repeated, self.held, self.is_holding = [], None, False
        os.environ["CCBRIDGE_HOME"] = str(self.home)
        stage.claude.default = stage.codex.default = self.answer

    def read(self, name):
        return "".join(path.read_text() for path in self.home.glob(f"projects/*/runs/[0-9]*/{name}"))

    def journalled(self):
        """Without the checks on a fresh copy, which are stopped if the review asks for changes first."""
        steps = [json.loads(line)["step"] for line in self.read("journal.jsonl").split("\n")[:-1]]
        return [step for step in steps if not step.endswith("/checks")]

    def state(self):
        return json.loads(self.read("state.json") or "{}")

    def answer(self, request):
        fields, number = request.schema["properties"], 2 if "It overflows" in request.text else 1
        if "next_prompt" in fields:
            step, cue = "scope", brief()
        elif "verdict" in fields:
            step = f"round-{number}/review"
            cue = review("revise", [finding()]) if number == 1 else review(closed=["F1"])
        else:
            step = f"round-{number}/author"
            cue = writes(DRAFTS[number], fixed=["F1"] * (number - 1))[len(request.tool_results) > (number - 1) * 2]
        if {step, f"{step}/reply"} & set(self.journalled()):
            self.repeated.append(step)
        if step == self.held and not isinstance(cue, Write):
            self.is_holding = True
            return NEVER
        return cue

    def kill_when(self, condition, delay=0):
        arguments = ["resume"] if self.state() else ["relay", "Add sub", "--check", CHECK]
        earlier = self.state().get("starts", 0)
        worker = self.project.start(*arguments)
        try:
            until(lambda: worker.poll() is not None or (self.state().get("starts", 0) > earlier and condition()))
            with suppress(subprocess.TimeoutExpired):
                worker.wait(delay)
        finally:
            worker.kill()
        done = finish(worker)
        assert done.code == KILLED or self.state()["outcome"] == "accepted", done.out + done.err

    def kill_after(self, steps, delay=0):
        self.kill_when(lambda: len(self.journalled()) >= steps, delay)

    def assert_ends_as_if_never_killed(self, checkout):
        if not self.state()["outcome"]:
            assert self.project.ccb("resume", "--json").outcome == ("accepted", 0)
        assert (self.state()["outcome"], self.state()["rounds"]) == ("accepted", 2) and self.read("report.md")
        assert [each["passed"] for each in self.state()["checks"]] == [True]
        assert self.repeated == [] and len(self.journalled()) == STEPS
        assert self.project.fingerprint() == checkout
        self.project.git("apply", next(self.home.glob("projects/*/runs/*/changes.patch")))
        assert self.project.git("status", "--porcelain").split() == ["M", "calc.py", "??", "more.py"]
        assert all(self.project.read(name) == text for draft in DRAFTS.values() for name, text in draft.items())


def test_a_kill_at_every_step_boundary_and_in_mid_edit_changes_nothing(project, stage):
    relay, checkout = Relay(project, stage), project.fingerprint()
    relay.held = "round-1/author"
    relay.kill_after(1)
    relay.kill_after(2)
    relay.kill_when(lambda: relay.is_holding)
    assert "No finished turn" in project.ccb("diff").err
    relay.held = None
    for steps in range(3, STEPS + 1):
        relay.kill_after(steps)
    relay.assert_ends_as_if_never_killed(checkout)
    assert "+def sub" in relay.read("round-1/author/unfinished/*/changes.patch")


@pytest.mark.parametrize("seed", range(0, KILLS, KILLS_PER_RUN))
def test_kills_at_random_moments_change_nothing(project, stage, seed):
    relay, checkout, dice = Relay(project, stage), project.fingerprint(), random.Random(seed)
    relay.held = "round-2/review"  # so that the run cannot end before its last kill
    reachable = STEPS - 2  # all but that review and its reply
    for steps in sorted(dice.choices(range(reachable + 1), k=min(KILLS_PER_RUN, KILLS - seed))):
        relay.kill_after(steps, dice.random() ** 2 * 0.8)
    relay.held = None
    relay.assert_ends_as_if_never_killed(checkout)


def test_a_killed_background_worker_is_interrupted_and_claude_stops_editing(project, stage):
    relay = Relay(project, stage)
    stage.claude.default = lambda request: Write({f"{len(request.tool_results)}.py": "more\n"})
    project.relay("--background")
    follower = project.start("show", "--follow", "--json")
    until(lambda: len(stage.claude.requests) > 1)
    worker = psutil.Process(relay.state()["pid"])
    family = worker.children(recursive=True)
    worker.kill()
    outcome, code = finish(follower).outcome
    assert outcome == "interrupted" and code != 0 and family
    until(lambda: not any(map(is_alive, family)))


def test_twenty_runs_at_once_lose_no_record(project, stage):
    stage.codex.default = review()
    started = [project.start("ask", "Why?", "--to", "codex", "--json") for _ in range(20)]
    ended = {done.json["run"]: done.json["outcome"] for done in map(finish, started)}
    listed = {row["run"]: row["outcome"] for row in project.ccb("runs", "--json").json["runs"]}
    assert listed == ended and list(listed.values()) == ["answered"] * 20


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@needs_posix
@pytest.mark.parametrize("ending", ["cancel", "time-out", "kill"])
def test_a_checks_sleeping_grandchild_does_not_outlive_the_run(project, stage, ending):
    # A blocker ends the run and its check, so it comes only when the check has been seen and the ending chosen.
    may_answer = threading.Event()
    stage.codex.default = lambda request: may_answer.wait(120) and brief(blocker="Which?")
    project.commit({"check.sh": "sh -c 'sleep 600 & wait' &\nwait\n"})
    if ending == "time-out":
        project.commit({"ccb.toml": "check_minutes = 0.04\n"})
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        worker = project.start("relay", "Add sub", "--check", "sh check.sh", "--json")

        def family_with_sleeper():
            with suppress(psutil.NoSuchProcess):
                family = psutil.Process(worker.pid).children(recursive=True)
                return any(each.name() == "sleep" for each in family) and family

        family = until(family_with_sleeper)
        if ending == "cancel":
            project.ccb("cancel")
        elif ending == "kill":
            worker.kill()
        else:
            until(lambda: family_with_sleeper() is False)
        may_answer.set()
        assert finish(worker).code == {"cancel": 130, "time-out": 3, "kill": -signal.SIGKILL}[ending]
        until(lambda: not any(map(is_alive, family)))
        assert bystander.poll() is None


class SmallDisk:
    """A tmpfs at `path` for the commands run through `ccb`. The test itself sees it at `seen`."""

    def __init__(self, path, holder):
        self.path, self.holder, self.seen = path, holder, Path(f"/proc/{holder}/root{path}")

    def fill(self):
        with pytest.raises(OSError, match="No space left"):
            (self.seen / "ballast").write_bytes(bytes(5_000_000))

    def free(self):
        (self.seen / "ballast").unlink()

    def ccb(self, cwd, *arguments):
        inside = ["nsenter", "-U", "-m", "--preserve-credentials", "-t", str(self.holder), "env", "-C", cwd]
        argv = [*inside, sys.executable, "-P", "-m", "ccbridge", *arguments, "--json"]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=180)
        return Done(done.returncode, done.stdout, done.stderr)


@pytest.fixture
def disk(tmp_path):
    if sys.platform != "linux":
        pytest.skip("A private mount namespace needs Linux.")
    (path := tmp_path / "disk").mkdir()
    argv = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m tmpfs "$0" && echo mounted && exec cat', path]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as holder:
        if (said := holder.stdout.readline()) != b"mounted\n":
            pytest.skip(f"A private mount namespace is not permitted here: {said.decode()}")
        yield SmallDisk(path, holder.pid)


def test_a_full_state_disk_is_named_loses_no_work_and_can_be_resumed(project, stage, disk):
    os.environ["CCBRIDGE_HOME"] = str(disk.path / "state")
    stage.codex.play(brief(), review())
    stage.claude.play(Write({"half.py": "begun\n"}), lambda _: disk.fill() or report(files=["half.py"]), *writes())
    full = disk.ccb(project.root, "relay", "Add sub", "--no-checks")
    assert full.code == 4 and "No space left" in full.out and "Traceback" not in full.err
    disk.free()
    assert disk.ccb(project.root, "resume").outcome == ("accepted", 0)
    assert "+begun" in next(disk.seen.glob("state/projects/*/runs/*/round-1/author/unfinished/*/*.patch")).read_text()


def test_a_full_checkout_disk_applies_nothing_and_then_everything(stage, disk, needs_sandbox):
    # Restoring the first file needs the room that the second has just taken.
    before = {"a.txt": "old\n" * 5000, "calc.py": CALC + "# not committed\n"}
    after = {"a.txt": "new\n", "calc.py": WITH_SUB + "# more\n" * 9000}
    project, root = Project(disk.seen / "app"), disk.path / "app"
    project.write(before)
    stage.codex.play(brief(), review())
    stage.claude.play(*writes(after))
    assert disk.ccb(root, "relay", "Add sub", "--no-checks").outcome == ("accepted", 0)
    checkout = project.fingerprint()
    disk.fill()
    full = disk.ccb(root, "apply")
    assert project.fingerprint() == checkout
    assert full.code != 0 and "No space left" in full.err and "Nothing was applied" in full.err
    disk.free()
    assert disk.ccb(root, "apply").code == 0 and {name: project.read(name) for name in after} == after
