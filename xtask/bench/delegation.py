#!/usr/bin/env python3
"""Measures the memory of 100 subagents at work together, and the cost of a step of a 1,000-step workflow.

Usage: delegation.py PATH/TO/harness, with xtask/race in $PYTHONPATH
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import ThreadingHTTPServer
from pathlib import Path

from scripted import Json, call, serve
from steps import resident_mib

CHILDREN = 100
STEPS = 1000
RUNS = 5


def resident_with(children: int, harness: str, folder: Path) -> float:
    """In MiB, when each child has read a file and waits for its second answer."""
    seen: list[float] = []
    together = threading.Barrier(children, lambda: seen.append(resident_mib(process.pid)), timeout=60)

    def script(messages: list[Json]) -> Json:
        is_child, has_called = messages[1]["content"] != "Go.", messages[-1]["role"] == "tool"
        if not has_called and is_child:
            return call("read_file", path="notes.txt")
        if not has_called:
            calls = [call("subagent", task=f"Task {at}.")["tool_calls"][0] | {"index": at} for at in range(children)]
            return {"tool_calls": calls}
        if is_child:
            together.wait()
        return {"content": "Done."}

    with serve(script) as model:
        command = [harness, *model, "--set", f"agent-loop.max_parallel={children}"]
        command += ["--set", f"subagents.max_parallel={children}", "Go."]
        process = start(command, folder)
        assert process.wait() == 0
    return seen[0]


def seconds_for(steps: int, step: Callable[[int], str], harness: str, folder: Path) -> float:
    lines = [f"  s{at}: {{ tool: echo, {step(at)} }}" for at in range(1, steps)]
    first = "  s0: { tool: echo, arguments: { text: hello } }"
    (folder / "graph.yaml").write_text("\n".join(["steps:", first, *lines]))
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        assert start([harness, "workflow", "run", "graph.yaml"], folder).wait() == 0
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def after(before: int) -> str:
    return f'needs: [s{before}], arguments: {{ text: "{{{{ steps.s{before}.output }}}}" }}'


def start(command: list[str], folder: Path) -> subprocess.Popen[bytes]:
    quiet, env = subprocess.DEVNULL, {"HARNESS_HOME": str(folder.with_name("home"))}
    return subprocess.Popen(command, cwd=folder, env=env, stdin=quiet, stdout=quiet, stderr=quiet)


def main() -> None:
    harness = os.path.abspath(sys.argv[1])
    ThreadingHTTPServer.request_queue_size = 2 * CHILDREN
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "workspace")
        folder.mkdir()
        (folder / "notes.txt").write_text("A line of some notes.\n" * 100)
        # A home's first run loads every library.
        _, one, many = (resident_with(children, harness, folder) for children in (1, 1, CHILDREN))
        each = (many - one) / (CHILDREN - 1)
        print(f"{CHILDREN} subagents: {many:.1f} MiB, against {one:.1f} with one: {each:.2f} MiB each (target: under 1)")
        shapes: dict[str, Callable[[int], str]] = {"chain": lambda at: after(at - 1), "tree": lambda at: after(at // 2)}
        for name, step in shapes.items():
            total = seconds_for(STEPS, step, harness, folder)
            print(f"a {name} of {STEPS} steps: {total * 1000 / STEPS:.2f} ms a step, start included (target: under 2)")


if __name__ == "__main__":
    main()
