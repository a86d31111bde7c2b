"""Runs `ccb` in a fork of an interpreter that has imported it already, to keep the suite short.

A small relay process hands its streams, folder and environment to the fork, and ends as the fork does.
This file is also the program of both, so it imports little at the top.
"""

import marshal
import os
import select
import socket
import sys

_MODULES = ("cli.main", "cli.relay", "cli.review", "cli.runs", "workflows.relay.run", "workflows.review.run")
_MOST_BYTES = 100_000


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LANG", "LC_", "TZ"))}


class Preloaded:
    def __init__(self, environment):
        import subprocess

        self._environment = environment
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            argv = [sys.executable, "-P", __file__, "serve", str(theirs.fileno())]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)  # as a fork's will be
            self._server = subprocess.Popen(argv, env=environment, pass_fds=[theirs.fileno()], **pipes)

    def close(self):
        self._socket.close()
        _, errors = self._server.communicate(timeout=60)
        assert self._server.returncode == 0, errors.decode()

    def can_run(self, arguments):
        """Not if the interpreter itself would have started differently."""
        is_small = len(repr((arguments, os.environ))) < _MOST_BYTES / 4
        return is_small and _read_at_start(os.environ) == _read_at_start(self._environment)

    @property
    def options(self):
        """For `Project.start`."""
        descriptor = self._socket.fileno()
        return {"program": [sys.executable, "-IS", __file__, "ask", str(descriptor)], "pass_fds": [descriptor]}


def _ask(server, arguments):
    ours, theirs = socket.socketpair()
    with theirs:
        request = marshal.dumps((arguments, dict(os.environ), os.getcwd(), os.umask(0)))
        socket.send_fds(server, [request], [0, 1, 2, theirs.fileno()])
    if (code := int(ours.recv(10))) < 0:
        os.kill(os.getpid(), -code)
    os._exit(code)


def _serve(server):
    """Returns only in a fork that is ready to run ccb."""
    import gc
    import signal

    gc.disable()
    for name in ("jinja2", *(f"ccbridge.{name}" for name in _MODULES)):
        __import__(name)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no zombies
    while True:
        request, descriptors, *_ = socket.recv_fds(server, _MOST_BYTES, 4)
        if not request:
            os._exit(0)
        if not os.fork():
            break
        for each in descriptors:
            os.close(each)
    server.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    *streams, asker = descriptors
    for number, each in enumerate(streams):
        os.dup2(each, number)
        os.close(each)
    if pid := os.fork():
        if asker in select.select([asker, os.pidfd_open(pid)], [], [])[0]:  # the test gave up
            os.kill(pid, signal.SIGKILL)
        else:
            os.write(asker, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.close(asker)
    sys.argv[1:], environment, folder, umask = marshal.loads(request)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    os.umask(umask)


if __name__ == "__main__":
    role, descriptor, *arguments = sys.argv[1:]
    if role == "ask":
        _ask(socket.socket(fileno=int(descriptor)), arguments)
    _serve(socket.socket(fileno=int(descriptor)))
    import runpy

    runpy.run_module("ccbridge", run_name="__main__", alter_sys=True)
