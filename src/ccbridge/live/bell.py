"""An empty datagram that tells a reader to look in the mailbox. Losing one loses no message."""

import atexit
import socket
from contextlib import suppress
from functools import cache

from ccbridge import system


class Bell:
    def __init__(self) -> None:
        self.socket = system.datagram_socket()
        self.name = system.bind_bell(self.socket)

    def close(self) -> None:
        self.socket.close()

    def drain(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self.socket.recv(1)


def ring(name: str) -> None:
    with suppress(OSError):  # its queue is full of earlier rings, or it has just gone
        _clapper().sendto(b".", system.bell_address(name))


def is_listening(name: str, pid: int) -> bool:
    return system.is_bell_open(_clapper(), name, pid)


@cache
def _clapper() -> socket.socket:
    clapper = system.datagram_socket()
    atexit.register(clapper.close)
    return clapper
