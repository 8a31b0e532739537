#!/usr/bin/env python3
"""Lists the functions that ordinary runs execute, for the linker to put side by side.

Usage: train.py PATH/TO/harness FOLDER, with xtask/race in $PYTHONPATH
It writes FOLDER/NAME.order for the launcher and for each library that loaded.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from model_server import ModelServer
from replies import Reply, Text, ToolCall

TRACER = ["valgrind", "--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
PROJECT = {
    "AGENTS.md": "Run the tests before you answer.\n",
    ".gitignore": "/target\n",
    ".git/HEAD": "ref: refs/heads/main\n",
    "src/sum.txt": "one and one\nis three\n",
}


def call(tool: str, **arguments: str) -> ToolCall:
    return ToolCall(tool, json.dumps(arguments))


LOOKING = [
    call("read_file", path="src/sum.txt"),
    call("bash", command="cat src/sum.txt | wc -l"),
    call("bash", command="seq 200000"),
]
CHANGING = [
    call("grep", pattern="thr[a-z]+"),
    call("glob", pattern="**/*.txt"),
    call("edit_file", path="src/sum.txt", old_text="three", new_text="two"),
    call("write_file", path="src/notes.txt", content="Done.\n"),
]


@dataclass(frozen=True)
class Run:
    provider: str
    sandbox: str
    in_project: bool
    calls: Sequence[ToolCall] = ()
    server_tools: int = 0


# What an earlier one executes comes first, so each begins with what the most runs need.
RUNS = [
    Run("openai", "off", in_project=False),
    Run("anthropic", "workspace", in_project=True),
    Run("openai", "off", in_project=False, calls=LOOKING),
    Run("openai-responses", "workspace", in_project=True, calls=[*LOOKING, *CHANGING]),
    Run("openai", "off", in_project=False, server_tools=10),
    Run("openai", "off", in_project=False, server_tools=100),
]


def executed(harness: Path, run: Run) -> list[tuple[str, str]]:
    """Each function's file and symbol."""
    replies: list[Reply] = [*run.calls, Text(["It is ", "two", ".\n"])]
    with tempfile.TemporaryDirectory() as folder, ModelServer(lambda step: replies[step % len(replies)]) as server:
        home, profile = Path(folder), Path(folder, "profile")
        command = [str(harness), "--provider", run.provider, "--base-url", f"{server.url}/v1", "--model", "scripted"]
        command += ["--sandbox", run.sandbox, "--approval", "allow", "--context-window", "200000", "Mend the sum."]
        if run.server_tools:
            serve = ["-B", str(Path(__file__).with_name("servers.py")), "--serve", "s", str(run.server_tools)]
            servers = {"s": {"command": sys.executable, "args": serve}}
            (home / "servers.json").write_text(json.dumps({"mcpServers": servers}))
            command += ["--config", str(home / "servers.json")]
        env = {"HOME": folder, "PATH": os.environ["PATH"], "OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
        # A home's first run loads every library, which later ones don't.
        for tracer in [], [*TRACER, f"--callgrind-out-file={profile}"]:
            workspace = fill(home / "workspace", run)
            subprocess.run(
                [*tracer, *command], cwd=workspace, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True
            )
        return list(functions(profile))


def fill(workspace: Path, run: Run) -> Path:
    for name, text in PROJECT.items():
        if run.in_project or name.startswith("src/"):
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_text(text)
    return workspace


def functions(profile: Path) -> Iterator[tuple[str, str]]:
    file = ""
    for line in profile.read_text(errors="replace").splitlines():
        if line.startswith("ob="):
            file = Path(line[3:]).name
        elif line.startswith("fn="):
            # What follows a quote is the depth of a recursion.
            yield file, line[3:].partition("'")[0]


def main() -> None:
    harness, folder = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = list(pool.map(lambda run: executed(harness, run), RUNS))
    # The C runtime's own functions have no size, so the tracer gives them no name.
    orders: dict[str, list[str]] = defaultdict(lambda: ["frame_dummy"])
    for run in runs:
        for file, symbol in run:
            orders[file].append(symbol)
    # Every library has a copy of the SDK, and with other timing may take a path that another took.
    anywhere = [symbol for run in runs for _, symbol in run]
    for file, symbols in orders.items():
        (folder / f"{file}.order").write_text("\n".join(dict.fromkeys(symbols + anywhere)))


if __name__ == "__main__":
    main()
