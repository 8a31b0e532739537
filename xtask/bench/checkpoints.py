#!/usr/bin/env python3
"""Times the checkpoints of an unchanged tree against `git status`. Each run is a new process.

Usage: checkpoints.py PATH/TO/harness [--files 50000] [--runs 9]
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

from scripted import Json, call, serve

TARGET_RATIO = 2.0
FILES_IN_FOLDER = 16
LINE = 'let name = format!("{}: {}", key, value); // one line of a source file\n'
IGNORED = "target/\nnode_modules/\n*.o\n*.log\n.env\n/dist\n**/cache/*.tmp\n"


def next_step(messages: list[Json]) -> Json:
    """Runs one command that changes nothing, and then answers."""
    return {"content": "done"} if messages[-1]["role"] == "tool" else call("bash", command="true")


def git_seconds(tree: Path, *words: str) -> float:
    settings = ["user.name=bench", "user.email=bench@example.com", "gc.auto=0"]
    command = ["git", *(word for each in settings for word in ("-c", each)), *words]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    began = time.perf_counter()
    subprocess.run(command, cwd=tree, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def make_tree(tree: Path, files: int) -> None:
    for number in range(files):
        folder = number // FILES_IN_FOLDER
        path = tree / f"crate_{folder // 100}/src/part_{folder // 10 % 10}/module_{folder % 10}"
        path.mkdir(parents=True, exist_ok=True)
        (path / f"file_{number}.rs").write_text(f"// {number}\n{LINE * 40}")
    (tree / "target").mkdir()
    (tree / ".gitignore").write_text(IGNORED)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        git_seconds(tree, *words)
    os.sync()


def turn_seconds(harness: Path, tree: Path, home: Path, flags: list[str]) -> tuple[float, float]:
    """How long the turn's two checkpoints took, by the times of the events around them."""
    command = [str(harness), *flags, "--json", "--sandbox", "off", "go"]
    command += ["--approval", "allow", "--set", "rewind.timeout_s=600"]
    environment = {"HARNESS_HOME": str(home), "PATH": os.environ["PATH"]}
    subprocess.check_output(command, cwd=tree, env=environment, stdin=subprocess.DEVNULL)
    log = max(home.glob("sessions/*/*.jsonl"))
    times = {event["type"]: event["time"] for event in map(json.loads, log.read_text().splitlines())}
    before = times["checkpoint/before"] - times["tool/call"]
    return before / 1000, (times["checkpoint/after"] - times["turn/end"]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", type=Path)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serve(next_step) as flags:
        tree, home = Path(folder, "tree"), Path(folder, "home")
        make_tree(tree, arguments.files)
        turn = (arguments.harness.absolute(), tree, home, flags)
        first = turn_seconds(*turn)[0]
        runs = [(git_seconds(tree, "status"), *turn_seconds(*turn)) for _ in range(arguments.runs)]
    status, before, after = (statistics.median(column) for column in zip(*runs))
    print(f"git status, {arguments.files} files: {status:.3f} s")
    print(f"the first checkpoint: {first:.3f} s")
    for when, seconds in (("before a change", before), ("at the turn's end", after)):
        ratio = f"ratio {seconds / status:.2f} (target: at most {TARGET_RATIO:g})"
        print(f"a checkpoint {when}: {seconds:.3f} s, {ratio}")
    sys.exit(max(before, after) > TARGET_RATIO * status)


if __name__ == "__main__":
    main()
