#!/usr/bin/env python3
"""Times resuming a large session log, and listing many sessions.

Usage: sessions.py PATH/TO/harness [--megabytes 100] [--sessions 10000] [--runs 5]
"""

from __future__ import annotations

import argparse
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Event = dict[str, Any]

TARGET_RATIO = 3.0
STEPS_BETWEEN_SUMMARIES = 100
OUTPUT = 'let name = format!("{}: {}", key, value); // one line of a source file\n' * 50


def said(kind: str, role: str, part: Event) -> Event:
    message = {"role": role, "parts": [part]}
    return {"type": kind, "message": message, "tokens": len(json.dumps(part)) // 4}


def step(number: int) -> Iterator[Event]:
    call = {"id": f"call_{number}", "name": "read_file"}
    arguments = json.dumps({"path": f"src/file_{number}.rs"})
    result = {"type": "tool_result", "call_id": call["id"], "text": f"{number}\n{OUTPUT}"}
    yield {"type": "step/start", "data": {"step": number}}
    yield said(
        "assistant/message", "assistant", {"type": "tool_call", **call, "arguments": arguments}
    ) | {"data": {"stop": "end"}}
    yield {"type": "tool/call", "data": call}
    yield said("tool/result", "tool", result) | {"data": {**call, "status": "ok"}}
    yield {"type": "step/end", "data": {"step": number}}


def write_log(path: Path, size: int, compacted: bool, prompt: str = "Read every file.") -> None:
    """Writes one finished turn of about `size` bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    seq = written = number = 0
    with path.open("w") as file:

        def log(event: Event) -> None:
            nonlocal seq, written
            seq += 1
            line = {"type": event["type"], "seq": seq, "time": 1_800_000_000_000 + seq} | event
            written += file.write(json.dumps(line, separators=(",", ":")) + "\n")

        log({"type": "session/start", "data": {"format": 1, "id": path.stem, "workspace": "/p"}})
        log({"type": "turn/start", "data": {"turn": 1}})
        log(said("user/message", "user", {"type": "text", "text": prompt}))
        first = seq + 1
        while written < size:
            number += 1
            if compacted and number % STEPS_BETWEEN_SUMMARIES == 0:
                summary = said("compaction/summary", "user", {"type": "text", "text": OUTPUT})
                log(summary | {"replaces": {"first": first, "last": seq}})
            for event in step(number):
                log(event)
        log({"type": "turn/end", "data": {"status": "completed"}})


def parse_seconds(path: Path) -> float:
    """The baseline: the whole file as one array, through Python's C parser."""
    array = b"[" + path.read_bytes().rstrip().replace(b"\n", b",") + b"]"
    began = time.perf_counter()
    events = json.loads(array)
    seconds = time.perf_counter() - began
    assert events
    return seconds


def resume_seconds(harness: Path, home: Path, log: Path) -> float:
    """From the start of the process until the last byte of its first request has arrived."""
    size = log.stat().st_size
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/v1"
        command = [str(harness), "--base-url", url, "--model", "m", "--resume", log.stem, "go"]
        command += ["--context-window", "1000000000"]
        began = time.perf_counter()
        with subprocess.Popen(
            command, cwd=home, env={"HARNESS_HOME": str(home)}, stdin=subprocess.DEVNULL
        ) as process:
            try:
                connection, _ = server.accept()
                with connection, connection.makefile("rb") as request:
                    head = list(iter(lambda: request.readline().strip().lower(), b""))
                    length = next(line for line in head if line.startswith(b"content-length:"))
                    left = int(length.split(b":")[1])
                    while left and (piece := request.read(min(left, 1 << 20))):
                        left -= len(piece)
                    seconds = time.perf_counter() - began
                    process.kill()
            finally:
                process.kill()
    os.truncate(log, size)
    return seconds


def bench_resume(harness: Path, size: int, compacted: bool, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        log = home / "sessions/p/big.jsonl"
        write_log(log, size, compacted)
        parse = statistics.median(parse_seconds(log) for _ in range(runs))
        resume = statistics.median(resume_seconds(harness, home, log) for _ in range(runs))
    print(
        f"resume {size / 1e6:g} MB, {'mostly compacted' if compacted else 'all live'}: "
        f"{resume:.3f} s, parse {parse:.3f} s, "
        f"ratio {resume / parse:.2f} (target: under {TARGET_RATIO:g})"
    )


def bytes_read() -> int | None:
    """By this process and the children that it has waited for. Only Linux says."""
    counters = Path("/proc/self/io")
    return int(counters.read_text().split()[1]) if counters.exists() else None


def bench_list(harness: Path, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        # Links take no space. Half of the logs are long, and half have a huge first message.
        originals = [home / "long.jsonl", home / "wide.jsonl"]
        write_log(originals[0], 1_000_000, False)
        write_log(originals[1], 0, False, "word " * 200_000)
        for number in range(count):
            path = home / f"sessions/w{number % 20}/{number}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            os.link(originals[number % 2], path)
        command = [str(harness), "sessions", "list", "--json"]
        before, began = bytes_read(), time.perf_counter()
        listed = subprocess.check_output(command, cwd=home, env={"HARNESS_HOME": str(home)})
        seconds, after = time.perf_counter() - began, bytes_read()
    assert len(json.loads(listed)) == count
    report = f"list {count} sessions of 1 MB: {seconds:.3f} s"
    if before is not None and after is not None:
        report += f", {(after - before - len(listed)) / count / 1000:.1f} kB read of each"
    print(report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", type=Path)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    harness = arguments.harness.absolute()
    for compacted in (True, False):
        bench_resume(harness, int(arguments.megabytes * 1e6), compacted, arguments.runs)
    bench_list(harness, arguments.sessions)


if __name__ == "__main__":
    main()
