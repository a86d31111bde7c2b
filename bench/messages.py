"""The live bridge, and what runs beside every conversation."""

import json
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import psutil
from scripted import Stage

from bench.driver import CCB, Client
from bench.measuring import Row, medians, seconds
from bench.projects import Project, Source
from ccbridge.core.records import AGENTS
from ccbridge.demo.script import Say
from ccbridge.live.mailbox import Mailbox
from ccbridge.live.slots import SEND_TOOLS
from ccbridge.transcripts.conversation import conversation

_FLOOR = (sys.executable, str(Path(__file__).with_name("floor_server.py")))
_TEXT = "Could you look at the retry logic before I go on? " * 4
_STORED = 100_000
_IDLE_SECONDS = 5
_WAIT = "wait_for_messages"


class Pair:
    """Both sides' servers."""

    def __init__(self, stack: ExitStack, argv: Sequence[str], root: Path, send_tools: Sequence[str]) -> None:
        self.sides = self.claude, self.codex = [stack.enter_context(Client([*argv, side], root)) for side in AGENTS]
        self.root, (self.to_codex, self.to_claude) = root, send_tools

    def send(self) -> float:
        took = seconds(lambda: self.claude.call(self.to_codex, text=_TEXT))
        self.codex.call(_WAIT)
        return took

    def deliver(self, text: str = _TEXT) -> float:
        waiting = self.codex.start(_WAIT)
        sending, line = self.claude.prepare(self.to_codex, text=text)
        time.sleep(0.005)  # so that the reader is asleep
        began = time.perf_counter()
        self.claude.write(line)
        [message] = self.codex.finish(waiting)["messages"]
        files = message["attachments"]
        received = (self.root / files[0]["path"]).read_bytes().decode() if files else message["content"]
        took = time.perf_counter() - began
        assert received == text and self.claude.finish(sending)["sent"]
        return took

    def round_trip(self, trips: int = 40) -> float:
        began = time.perf_counter()
        for _ in range(trips):
            answer, question = self.claude.start(_WAIT), self.codex.start(_WAIT)
            asked = self.claude.start(self.to_codex, text=_TEXT)
            assert self.codex.finish(question)["messages"]
            answered = self.codex.start(self.to_claude, text=_TEXT)
            assert self.claude.finish(answer)["messages"]
            assert self.claude.finish(asked)["sent"] and self.codex.finish(answered)["sent"]
        return (time.perf_counter() - began) / trips

    def history(self) -> float:
        return seconds(lambda: self.claude.call("get_history"))

    def memory(self) -> float:
        return sum(psutil.Process(side.server.pid).memory_full_info().pss for side in self.sides) / 2**20

    def cpu(self) -> float:
        """From Linux's clock for each process, since the usual counters move in steps of 10 ms."""
        return sum(time.clock_gettime(~side.server.pid * 8 + 2) for side in self.sides)


def rows(stage: Stage, sources: list[Source]) -> Iterator[Row]:
    project = Project(stage.folder / "bridge", 10)
    yield from _bridge(project.root)
    yield from _start(project.root)
    yield from _beside_prompts(project)
    yield _transcript(stage.folder / "transcript.jsonl")
    yield from _waking(stage)


def _bridge(root: Path) -> Iterator[Row]:
    def compare(work: str, measure: Callable[[Pair], float], times: int, note: str = "") -> Row:
        ours, floor = interleaved(measure, times)
        return Row(work, ours * 1000, "ms", floor * 1000, note)

    def interleaved(measure: Callable[[Pair], float], times: int) -> list[float]:
        samples = [[measure(pair) for pair in pairs] for _ in range(times)]
        return [statistics.median(column) for column in zip(*samples, strict=True)]

    with ExitStack() as stack:
        ours = Pair(stack, [*CCB, "mcp", "--as"], root, [SEND_TOOLS[side] for side in AGENTS])
        floor = Pair(stack, _FLOOR, root, ["send", "send"])
        pairs = ours, floor
        yield compare("Send", Pair.send, 200, "target 1.06")
        yield compare("Send until the waiting side has it", Pair.deliver, 150, "target 0.87")
        trips = [1 / took for took in interleaved(Pair.round_trip, 7)]
        yield Row("Round trips a second", trips[0], "/s", trips[1], "more is better; target 0.86")
        yield compare("1 MB message", partial(Pair.deliver, text=(_TEXT + "\n") * 5000), 15, "target 2.1")
        yield Row("Memory of both sides", ours.memory(), "MiB", floor.memory(), "after the rows above; target 1.15")
        _fill(root)
        yield compare(f"Send, {_STORED:,} stored", Pair.send, 200)
        yield compare(f"Send until the waiting side has it, {_STORED:,} stored", Pair.deliver, 150)
        yield compare(f"`get_history`, {_STORED:,} stored", Pair.history, 50)
        for side in (*ours.sides, *floor.sides):
            side.start(_WAIT)
        time.sleep(0.5)
        before = [pair.cpu() for pair in pairs]
        time.sleep(_IDLE_SECONDS)
        used = [(pair.cpu() - earlier) * 1000 for pair, earlier in zip(pairs, before, strict=True)]
        yield Row(f"Idle CPU in {_IDLE_SECONDS} s", used[0], "ms", used[1], "target 2 ms")


def _fill(root: Path) -> None:
    """Copies of the first message, which has been read."""
    copies = f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {_STORED})"
    columns = "slot, session, turn, sender, recipient, content, timestamp, characters, automatic, read_at"
    with Mailbox(root) as box, box.store.transaction():
        box.store.rows(f"{copies} INSERT INTO messages ({columns}) SELECT {columns} FROM messages, copies WHERE id = 1")
        box.store.rows("UPDATE slots SET turn = turn + ?", _STORED)
    with closing(sqlite3.connect(root / "floor.sqlite")) as database, database:
        database.execute("BEGIN")
        database.execute(f"{copies} INSERT INTO messages SELECT NULL, 'codex', ?, NULL FROM copies", (_TEXT,))
        database.execute("UPDATE positions SET id = (SELECT max(id) FROM messages)")


def _start(root: Path) -> Iterator[Row]:
    def start(*argv: str) -> None:
        with Client([*argv, "claude"], root):
            pass

    ours, floor = medians(partial(start, *CCB, "mcp", "--as"), partial(start, *_FLOOR))
    yield Row("Server start", ours * 1000, "ms", floor * 1000, "until the tools are listed; target 1.15")


def _beside_prompts(project: Project) -> Iterator[Row]:
    project.run(*CCB, "init")
    project.run(*CCB, "statusline")
    settings = json.loads((project.root / ".claude/settings.local.json").read_bytes())
    event = {"session_id": "s", "cwd": str(project.root), "prompt": "Go on", "model": {"display_name": "Opus"}}
    commands = [
        settings["statusLine"]["command"],
        settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"],
        f"'{sys.executable}' -c 'import json, sys; json.load(sys.stdin)'",
    ]
    works = [partial(project.run, "sh", "-c", command, stdin=json.dumps(event)) for command in commands]
    line, hook, floor = (took * 1000 for took in medians(*works, times=15))
    yield Row("Status line", line, "ms", floor, "against Python reading JSON; target 2.1")
    yield Row("A hook with nothing to do", hook, "ms", floor, "against Python reading JSON; target 1.6")


def _transcript(path: Path) -> Row:
    def line(role: str, content: object) -> str:
        return json.dumps({"type": role, "message": {"role": role, "content": content}}, separators=(",", ":")) + "\n"

    def read_lines() -> int:
        with path.open("rb") as file:
            return sum(map(len, file))

    output = line("user", [{"tool_use_id": "t", "type": "tool_result", "content": _TEXT * 100}])
    exchange = line("user", _TEXT) + output * 10 + line("assistant", [{"type": "text", "text": _TEXT}])
    path.write_text(exchange * (10**8 // len(exchange)), encoding="utf-8")
    digest = partial(conversation, "claude", path, requirements_only=False)
    assert "earlier exchanges" in digest()
    ours, floor = medians(digest, read_lines, times=3)
    return Row("Reading a 100 MB transcript", ours * 1000, "ms", floor * 1000, "against reading its lines")


def _waking(stage: Stage) -> Iterator[Row]:
    import project  # type: ignore[import-not-found]
    import terminals  # type: ignore[import-not-found]

    app = project.Project(stage.folder / "panes", stage).with_sample()
    terminals.onboard(stage, app.root)
    with terminals.started(app) as panes, Mailbox(app.root) as box:
        for pane, model, target in zip(panes, (stage.claude, stage.codex), (150, 400), strict=True):
            project.until(partial(box.peers, pane.side))
            samples = []
            for number in range(3):
                time.sleep(0.7)  # so that the last turn has ended
                model.play(terminals.FETCH, Say(f"Read number {number}."))
                earlier, began = len(model.requests), time.time()
                box.send("user", pane.side, _TEXT)
                pane.shows(f"Read number {number}.")
                samples.append((model.requests[earlier].time - began) * 1000)
            work = f"Send until an idle {pane.side.title()}'s model is called"
            yield Row(work, statistics.median(samples), "ms", note=f"real terminal UI; target {target} ms")
