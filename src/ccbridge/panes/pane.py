"""What runs in a pane of `ccb start`: the watch, or one agent and, for Codex, a server that ends with it."""

import math
import os
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from ccbridge.core.errors import CcbError
from ccbridge.live.codex_server import SOCKET_VARIABLE
from ccbridge.live.slots import SLOT_VARIABLE
from ccbridge.panes.session import PaneSession, agent_command, codex_server_command, codex_settings
from ccbridge.places import workspace_root
from ccbridge.system import platform, process


def run_codex(session: PaneSession) -> int:
    launch, log, group = session.launch(), session.folder / "codex-server.log", process.Group()
    if not platform.UNIX_SOCKETS:  # Codex is then woken through its queue, as outside a pane.
        argv = ["codex", *codex_settings(session.root, launch), *launch.codex_args]
        return process.hand_over_terminal(argv, env=os.environ)
    # Not in the project's home, because the path of a socket must be short.
    with tempfile.TemporaryDirectory(prefix="ccb-") as folder, ThreadPoolExecutor(1) as pool:
        socket = Path(folder, "codex")
        env = {**os.environ, SOCKET_VARIABLE: str(socket)}
        argv = codex_server_command(session.root, launch, socket)
        server = pool.submit(
            process.supervise, argv, cwd=session.root, env=env, seconds=math.inf, stdout=log, group=group
        )
        try:
            while not socket.exists():
                if wait([server], timeout=0.02).done:
                    code = server.result().exit_code
                    raise CcbError(f"Codex's server ended with code {code}. Correct what {log} reports.")
            return process.hand_over_terminal(["codex", "--remote", f"unix://{socket}", *launch.codex_args], env=env)
        finally:
            group.cancel()


def run_claude(session: PaneSession) -> int:
    launch = session.launch()
    env = {**os.environ, SLOT_VARIABLE: launch.slot}
    return process.hand_over_terminal(agent_command("claude", session.root, launch), env=env)


def run_watch(session: PaneSession) -> int:
    """It ends with the last of the agents' panes, or it would keep the session alive."""
    import psutil

    from ccbridge.panes.watch import follow

    signal.signal(signal.SIGINT, signal.default_int_handler)
    agents = set(session.pane_pids()) - {os.getpid(), os.getppid()}
    follow(session.root, session.launch().slot, lambda: any(map(psutil.pid_exists, agents)))
    return 0


def main(side: str, name: str) -> None:
    for number in platform.STOP_SIGNALS:  # Ctrl+C is meant for the agent.
        signal.signal(number, (lambda *_: None) if number == signal.SIGINT else (lambda *_: sys.exit(1)))
    try:
        session = PaneSession(workspace_root(Path.cwd()), name)
        code = {"claude": run_claude, "codex": run_codex, "watch": run_watch}[side](session)
        problem = code and f"{side} ended with code {code}."
    except CcbError as error:
        problem = str(error)
    if problem:
        with suppress(EOFError, OSError):  # The pane would otherwise vanish, and the reason with it.
            input(f"\n{problem} `ccb restart {name}` tries again; Enter closes this pane. ")


if __name__ == "__main__":
    main(*sys.argv[1:])
