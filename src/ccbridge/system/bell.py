"""An empty datagram that tells a reader to look in the mailbox. Losing one loses no message.

Linux has socket names that need no file and vanish with their process. Elsewhere, the name is a loopback port.
"""

import atexit
import os
import socket
import sys
from contextlib import suppress
from functools import cache

from ccbridge.system import platform

if sys.platform == "linux":
    _FAMILY = socket.AF_UNIX
else:
    _FAMILY = socket.AF_INET


class Bell(socket.socket):
    def __init__(self) -> None:
        super().__init__(_FAMILY, socket.SOCK_DGRAM)
        self.setblocking(False)
        name = f"ccbridge-{os.urandom(12).hex()}" if platform.LINUX else "0"
        self.bind(_address(name))
        self.name = name if platform.LINUX else str(self.getsockname()[1])

    def drain(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self.recv(1)


def ring(name: str) -> None:
    with suppress(OSError):  # its queue is full of earlier rings, or it has just gone
        _sender().sendto(b".", _address(name))


def is_listening(name: str, pid: int) -> bool:
    if platform.LINUX:
        return _sender().connect_ex(_address(name)) == 0
    import psutil

    return psutil.pid_exists(pid)


def _address(name: str) -> str | tuple[str, int]:
    return f"\0{name}" if platform.LINUX else ("127.0.0.1", int(name))


@cache
def _sender() -> socket.socket:
    sender = Bell()
    atexit.register(sender.close)
    return sender
