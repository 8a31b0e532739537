"""Runs the harness against the race's model server, and keeps only when each request came."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from model_server import Exchange, ModelServer
from replies import Reply, Text


class _Forgetful(ModelServer):
    """The bodies of a long session would fill the memory."""

    def respond(self, exchange: Exchange) -> bytes:
        response = super().respond(exchange)
        exchange.body = b""
        return response


def overheads(
    harness: str,
    workspace: Path,
    calls: Sequence[Reply],
    note: Callable[[int, int, bytes], None],
    settings: dict[str, str] | None = None,
) -> list[float]:
    """Each call's milliseconds. `note` gets each step's number, the harness's id and the request."""

    def script(step: int) -> Reply:
        note(step, process.pid, server.steps[-1].body)
        return calls[step] if step < len(calls) else Text(["done"])

    with tempfile.TemporaryDirectory() as home, _Forgetful(script) as server:
        command = [harness, "--base-url", f"{server.url}/v1", "--model", "scripted"]
        command += ["--context-window", "100000000", "--max-steps", str(len(calls) + 1), "Go."]
        quiet, environment = subprocess.DEVNULL, {"HARNESS_HOME": home, **(settings or {})}
        process = subprocess.Popen(
            command, cwd=workspace, env=environment, stdin=quiet, stdout=quiet, stderr=quiet
        )
        assert process.wait() == 0 and len(server.steps) == len(calls) + 1
    return [(later.arrived - earlier.ended) * 1000 for earlier, later in pairwise(server.steps)]
