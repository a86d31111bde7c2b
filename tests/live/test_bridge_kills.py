"""`kill -9` at random moments loses no message that was reported sent."""

import os
import random
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
from client import Client
from portable import needs_posix
from project import Project

KILLS = 200

# Starting Python and the SDK 200 times would take minutes, so servers are forked from one that has done so.
FORKER = """
import os, signal, socket, sys
from ccbridge.cli.main import ccb
import ccbridge.cli.live, ccbridge.server.serve
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
orders = socket.socket(fileno=0)
while (order := socket.recv_fds(orders, 100, 2))[0]:
    if not (pid := os.fork()):
        orders.detach()
        os.dup2(order[1][0], 0), os.dup2(order[1][1], 1)
        ccb(["mcp", "--as", order[0].decode()])
    for end in order[1]:
        os.close(end)
    orders.send(str(pid).encode())
"""


class Forked:
    """Stands where a Client expects a project and a process."""

    def __init__(self, orders):
        self.orders = orders

    def start(self, _, __, side, *arguments, **options):
        (theirs_in, ours_in), (ours_out, theirs_out) = os.pipe(), os.pipe()
        socket.send_fds(self.orders, [side.encode()], [theirs_in, theirs_out])
        os.close(theirs_in)
        os.close(theirs_out)
        self.process = psutil.Process(int(self.orders.recv(20)))
        self.stdin, self.stdout = os.fdopen(ours_in, "w"), os.fdopen(ours_out)
        return self

    def kill(self):
        self.process.kill()

    def wait(self):
        """The reader sees the end of its pipe."""


@needs_posix
def test_no_sent_message_is_lost(tmp_path):
    app, chance = Project(tmp_path / "app").with_sample(), random.Random(5)
    orders, theirs = socket.socketpair()
    sent, received, calls = set(), [], {"claude": [], "codex": []}

    def harvest(side):
        clients[side].kill()
        for number, text in calls[side]:
            with suppress(EOFError):
                result = clients[side].result(number)
                if text is None:
                    received.extend(message["content"] for message in result["messages"])
                elif result["sent"]:
                    sent.add(text)
        calls[side].clear()

    with subprocess.Popen([sys.executable, "-c", FORKER], stdin=theirs, cwd=app.root), orders, theirs:
        clients = {side: Client(Forked(orders), side).ready() for side in calls}
        for kill in range(KILLS):
            for number in range(5):
                calls["codex"].append((clients["codex"].begin("wait_for_messages", max_messages=2), None))
                calls["claude"].append((clients["claude"].begin("reply", text=f"{kill}-{number}"), f"{kill}-{number}"))
            time.sleep(chance.uniform(0, 0.012))  # picks the moment of the kill
            side = chance.choice(list(calls))
            harvest(side)
            clients[side] = Client(Forked(orders), side).ready()
        for side in calls:
            harvest(side)
        last = Client(Forked(orders), "codex").ready()
        while texts := last.texts():
            received += texts
        last.kill()

    assert len(sent) > KILLS and sent <= set(received)
    assert len(received) - len(set(received)) < KILLS, "only a kill in mid-reply may repeat a batch"
