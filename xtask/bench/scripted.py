"""A model that follows a script, served on loopback in OpenAI's chat form."""

from __future__ import annotations

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

Json = dict[str, Any]


class Arrival(NamedTuple):
    """When a request came, by `time.perf_counter`, and the bytes of its body."""

    time: float
    size: int


def call(name: str, **arguments: object) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": uuid.uuid4().hex, "function": function}]}


@contextmanager
def serve(
    script: Callable[[list[Json]], Json], note: Callable[[Arrival], None] = lambda _: None
) -> Iterator[list[str]]:
    """`script` turns a request's messages into one delta. Gives the flags that select this model."""

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            note(Arrival(time.perf_counter(), len(body)))
            choice = {"delta": script(json.loads(body)["messages"]), "finish_reason": "stop"}
            usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 40}
            chunk = json.dumps({"choices": [choice], "usage": usage})
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield ["--base-url", f"http://127.0.0.1:{server.server_port}/v1", "--model", "scripted"]
        finally:
            server.shutdown()
