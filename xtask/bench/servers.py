#!/usr/bin/env python3
"""Measures what MCP servers add to the first request, and to the time until it is sent.

Usage: servers.py PATH/TO/harness [--runs 40]
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import scripted
from scripted import Json

SLOW_START_S = 30
VERBS = ["get", "list", "create", "update", "delete", "search", "archive", "export", "merge", "tag"]
THINGS = ["issue", "invoice", "customer", "order", "page", "event", "file", "user", "task", "note"]


def tool(server: str, number: int) -> Json:
    verb, thing = VERBS[number % 10], THINGS[number // 10 % 10]
    properties = {
        "id": {"type": "string", "description": f"The id of the {thing}, as a listing gives it."},
        "fields": {"type": "array", "items": {"type": "string"}, "description": "What to return."},
    }
    return {
        "name": f"{server}_{verb}_{thing}_{number // 100}",
        "description": f"Use this to {verb} one {thing} of the account, and get its fields back.",
        "inputSchema": {"type": "object", "properties": properties, "required": ["id"]},
    }


def be_a_server(name: str, count: int) -> None:
    results: dict[str, Json] = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": name, "version": "1"},
            "instructions": f"Works with the issues, invoices and customers in {name}. " * 5,
        },
        "tools/list": {"tools": [tool(name, number) for number in range(count)]},
    }
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = results.get(message["method"])
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


class Setup:
    """A home with these servers, and a cache that knows them."""

    def __init__(self, harness: str, home: Path, servers: int, tools: int) -> None:
        self.home, self.slow = home, home / "slow"
        (home / "workspace").mkdir(parents=True)
        start = f'[ -e "$0" ] && sleep {SLOW_START_S}; exec "$@"'
        serve = ["-c", start, str(self.slow), sys.executable, str(Path(__file__).resolve())]
        config = {
            f"s{n}": {"command": "sh", "args": [*serve, "--serve", f"s{n}", str(tools // servers)]}
            for n in range(servers)
        }
        (home / "config.json").write_text(json.dumps({"mcpServers": config}))
        self.command = [harness, "--config", str(home / "config.json")]
        listed = json.loads(self.run("mcp", "list", "--json"))
        assert sum(server["tools"] for server in listed) == tools, listed

    def run(self, *arguments: str) -> bytes:
        return subprocess.run(
            [*self.command, *arguments],
            cwd=self.home / "workspace",
            env={"HARNESS_HOME": str(self.home / "own"), "PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            check=True,
        ).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", type=os.path.abspath)
    parser.add_argument("--runs", type=int, default=40)
    options = parser.parse_args()
    seen: list[scripted.Arrival] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        scripted.serve(lambda _: {"content": "done"}, seen.append) as flags,
    ):
        shapes = [(0, 0), (1, 5), (1, 20), (1, 1000), (10, 1000), (50, 1000)]
        setups = {it: Setup(options.harness, Path(folder, str(it)), *it) for it in shapes}
        for setup in setups.values():
            setup.slow.touch()
        runs: dict[tuple[int, int], list[tuple[float, float, int]]] = {it: [] for it in shapes}
        # In rotation, so that a change in the machine's load falls on all alike.
        for _ in range(options.runs):
            for shape, setup in setups.items():
                began = time.perf_counter()
                setup.run(*flags, "Hello")
                ended, first = time.perf_counter(), seen[-1]
                runs[shape].append((first.time - began, ended - began, first.size))
    medians = {it: [statistics.median(column) for column in zip(*runs[it])] for it in shapes}
    base_start, _, base_size = medians[0, 0]
    print(f"With a warm cache, and servers that take {SLOW_START_S} s to start:")
    for (servers, tools), (start, whole, size) in medians.items():
        print(
            f"{servers:2} servers, {tools:4} tools: first request {size - base_size:+6.0f} bytes, "
            f"after {start * 1000:5.1f} ms ({start / base_start - 1:+.1%}); "
            f"exit after {whole * 1000:5.1f} ms"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        be_a_server(sys.argv[2], int(sys.argv[3]))
    else:
        main()
