#!/usr/bin/env python3
"""Shows how a step's time and the process's memory grow over 5,000 reads of small files.

Usage: steps.py PATH/TO/harness, with xtask/race in $PYTHONPATH
"""

from __future__ import annotations

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from driven import overheads
from replies import ToolCall

STEPS = 5000
MARKS = [100, 1000, 2000, 3000, 4000, STEPS]
AROUND = 100


def resident_mib(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 2**20


def main() -> None:
    seen: dict[int, tuple[int, float]] = {}

    def note(step: int, pid: int, request: bytes) -> None:
        if step in MARKS:
            assert b"file %d line" % (step - 1) in request
            seen[step] = len(request), resident_mib(pid)

    with tempfile.TemporaryDirectory() as folder:
        for number in range(STEPS):
            Path(folder, f"{number}.txt").write_text(f"file {number} line of some length\n" * 16)
        calls = [ToolCall("read_file", json.dumps({"path": f"{n}.txt"})) for n in range(STEPS)]
        times = overheads(os.path.abspath(sys.argv[1]), Path(folder), calls, note)
    for step, (size, memory) in seen.items():
        took = statistics.median(times[step - AROUND : step])
        print(f"step {step:4}: request {size / 1e6:4.2f} MB, {took:5.2f} ms, resident {memory:4.1f} MiB")


if __name__ == "__main__":
    main()
