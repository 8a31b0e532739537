#!/usr/bin/env python3
"""Times the `grep` and `glob` tools, as whole steps, against ripgrep on a large real tree.

Usage: search.py PATH/TO/harness, with xtask/race in $PYTHONPATH and `rg` in $PATH.
The tree is $TREE, or else the sources that cargo has downloaded.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from driven import overheads
from replies import ToolCall

RUNS = 9
# The tools search hidden files too. Each search has so few hits that neither can stop early.
RIPGREP = ["rg", "--no-config", "--hidden", "--glob=!.git"]
SEARCHES = [
    ("grep", "fn catch_unwind", ["--line-number", "--regexp"]),
    ("grep", r"(?i)struct \w+waker\b", ["--line-number", "--regexp"]),
    ("grep", r"\b[A-Z]{3}\d{7}[a-z]\b", ["--line-number", "--regexp"]),
    ("glob", "**/benches/*json*.rs", ["--files", "--glob"]),
]


def ripgrep_ms(tree: Path, arguments: list[str]) -> float:
    began = time.perf_counter()
    ran = subprocess.run([*RIPGREP, *arguments, "."], cwd=tree, stdout=subprocess.PIPE, check=False)
    assert ran.returncode in (0, 1) and ran.stdout.count(b"\n") < 100, arguments
    return (time.perf_counter() - began) * 1000


def main() -> None:
    cargo = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    tree = Path(os.environ.get("TREE", cargo / "registry/src"))
    files = subprocess.check_output([*RIPGREP, "--files", "--null"], cwd=tree).split(b"\0")[:-1]
    size = sum((tree / os.fsdecode(file)).stat().st_size for file in files)
    version = subprocess.check_output(["rg", "--version"], text=True).splitlines()[0]
    print(f"{len(files):,} files, {size / 1e6:.0f} MB; {version}")
    for tool, pattern, flags in SEARCHES:
        calls = [ToolCall(tool, json.dumps({"pattern": pattern}))] * RUNS
        theirs = statistics.median(ripgrep_ms(tree, [*flags, pattern]) for _ in range(RUNS))
        ours = statistics.median(overheads(os.path.abspath(sys.argv[1]), tree, calls, lambda *_: None))
        print(f"{tool} {pattern:24}: {ours:5.0f} ms, ripgrep {theirs:5.0f} ms, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
