"""The Lambda Runtime API, for one process that takes one invocation at a time."""

import json
import queue
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MAX_RESPONSE_BYTES = 6 * 1024 * 1024 + 100


@dataclass
class Invocation:
    body: bytes
    headers: dict[str, str]


@dataclass
class Outcome:
    body: bytes
    is_error: bool


def failure(kind: str, message: str) -> Outcome:
    return Outcome(json.dumps({"errorType": kind, "errorMessage": message}).encode(), is_error=True)


class RuntimeApi(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.invocations: queue.Queue[Invocation | None] = queue.Queue()
        self.outcomes: queue.Queue[Outcome] = queue.Queue()

    def close(self) -> None:
        self.invocations.put(None)
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: RuntimeApi
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        """Keeps each poll out of LocalStack's log."""

    def do_GET(self) -> None:
        """Waits for the next invocation."""
        invocation = self.server.invocations.get()
        if invocation is None:
            self.close_connection = True
        else:
            self._reply(200, invocation.body, invocation.headers)

    def do_POST(self) -> None:
        """Takes a response or an error. Streamed responses are not supported."""
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if len(body) > MAX_RESPONSE_BYTES:
            self.server.outcomes.put(failure("Function.ResponseSizeTooLarge", "Response payload too large"))
            self._reply(413, b"", {})
        else:
            self.server.outcomes.put(Outcome(body, is_error=self.path.endswith("/error")))
            self._reply(202, b"", {})

    def _reply(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
