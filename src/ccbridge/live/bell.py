"""An empty datagram that tells a reader to look in the mailbox. Losing one loses no message."""

import atexit
import socket
from contextlib import suppress
from functools import cache

from ccbridge.system import platform


class Bell:
    def __init__(self) -> None:
        self.socket = platform.datagram_socket()
        self.name = platform.bind_bell(self.socket)

    def close(self) -> None:
        self.socket.close()

    def drain(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self.socket.recv(1)


def ring(name: str) -> None:
    with suppress(OSError):  # its queue is full of earlier rings, or it has just gone
        _clapper().sendto(b".", platform.bell_address(name))


def is_listening(name: str, pid: int) -> bool:
    return platform.is_bell_open(_clapper(), name, pid)


@cache
def _clapper() -> socket.socket:
    clapper = platform.datagram_socket()
    atexit.register(clapper.close)
    return clapper
