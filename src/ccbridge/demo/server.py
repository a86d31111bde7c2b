"""One loopback server that plays both models' scripts."""

import json
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from types import ModuleType
from typing import Any

from ccbridge.demo import anthropic, openai
from ccbridge.demo.script import HttpError, Json, ModelStep, Say, Script, Verbatim

_SIDE_ANSWER = Say('{"title": "Scripted session"}')


class ModelServer(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, claude: Script, codex: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.routes = {anthropic.PATH: (anthropic, claude), openai.PATH: (openai, codex)}
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ModelServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # An agent that is stopped hangs up.
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal for ccb's own output."""

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        route = self.server.routes.get(self.path.partition("?")[0])
        if route is None or not content:
            self._send(404, "application/json", "", {})
            return
        api, script = route
        try:
            request = json.loads(content)
            headers = {name.lower(): value for name, value in self.headers.items()}
            step = _SIDE_ANSWER if api.is_side_request(request) else script.answer(request, headers)
            answer = _encoded(_body(api, step, request))
        except Exception:  # noqa: BLE001 - a faulty script must show up in the agent's error
            step = HttpError(400, f"The script failed: {traceback.format_exc()}")
            answer = _encoded(api.error_body(step.status, step.body))
        if self.server.closing.wait(step.delay):
            self.close_connection = True
        else:
            self._send(step.status if isinstance(step, HttpError) else 200, *answer, step.headers)

    do_GET = do_HEAD = do_POST

    def _send(self, status: int, content_type: str, text: str, headers: Mapping[str, str]) -> None:
        content = text.encode()
        self.send_response(status)
        standard = {"content-type": content_type, "content-length": str(len(content)), "connection": "close"}
        for name, value in {**standard, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


def _body(api: ModuleType, step: ModelStep, request: Json) -> Any:
    if isinstance(step, HttpError) and isinstance(step.body, str):
        return api.error_body(step.status, step.body)
    return step.body if isinstance(step, HttpError | Verbatim) else api.answer(step, request)


def _encoded(body: Json | list[Json]) -> tuple[str, str]:
    """The content type and the text of one message, or of a stream's events."""
    if isinstance(body, dict):
        return "application/json", json.dumps(body)
    return "text/event-stream", "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in body)
