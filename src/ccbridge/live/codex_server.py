"""A client for Codex's app server: JSON-RPC over a WebSocket on a Unix socket."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from ccbridge.core.errors import CcbError

SOCKET_VARIABLE = "CCBRIDGE_CODEX_SOCKET"
_ANSWER_SECONDS = 10


@contextmanager
def codex_server(socket: str) -> Iterator[Callable[..., dict[str, Any]]]:
    """Yields `ask(method, **params)`. It subscribes to nothing, so it keeps no thread alive."""
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import unix_connect

    numbers = count()

    def ask(method: str, **params: Any) -> dict[str, Any]:
        number = next(numbers)
        connection.send(json.dumps({"id": number, "method": method, "params": params}))
        while True:
            answer = json.loads(connection.recv(_ANSWER_SECONDS))
            if "method" not in answer and answer.get("id") == number:
                break
        if "error" in answer:
            raise CcbError(f"Codex refused `{method}`: {answer['error'].get('message')}. Update or restart Codex.")
        return dict(answer["result"])

    try:
        # Codex links its socket from a short path, since a long one cannot be connected to.
        with unix_connect(os.path.realpath(socket), compression=None, max_size=None, close_timeout=1) as connection:
            ask("initialize", clientInfo={"name": "ccb", "version": "1"}, capabilities={"experimentalApi": True})
            yield ask
    except (OSError, WebSocketException) as error:
        raise CcbError(f"Codex's server at {socket} did not answer: {error}. Restart Codex.") from error
