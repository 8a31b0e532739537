#!/usr/bin/env python3
"""Times a service call, a waterfall hop, and a boot with few and many plugins.

Usage: kernel.py PATH/TO/harness, with the `pace` fixture's program in $PACE
"""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 20
SUFFIX = ".dylib" if sys.platform == "darwin" else ".so"


def run(program: Path, home: Path, profile: str, *arguments: str) -> str:
    (home / "profile.toml").write_text(profile)
    command = [str(program), "--profile", str(home / "profile.toml"), *arguments]
    return subprocess.check_output(command, cwd=home, env={"HARNESS_HOME": str(home)}, text=True)


def time_calls(pace: Path, home: Path) -> None:
    library = f"use = '{pace.with_name('libharness_fixture_pace' + SUFFIX)}'"
    for form, row in ("linked", ""), ("loaded", library), ("isolated", f"{library}\nisolate = true"):
        profile = f"[commands.main]\nhelp = ''\n[plugins.timer]\n[plugins.pace]\n{row}"
        runs = [map(int, run(pace, home, profile).split()) for _ in range(3)]
        call, hop = (statistics.median(each) / 1000 for each in zip(*runs))
        print(f"{form:8}: a service call {call:6.2f} µs, a waterfall hop {hop:6.2f} µs")


def time_boots(harness: Path, home: Path) -> None:
    """In an install of copies of one stock library, since each file is loaded only once."""
    stock, launcher = harness.parent.parent / "lib/harness/plugins", home / "bin/harness"
    plugins = home / "lib/harness/plugins"
    plugins.mkdir(parents=True)
    launcher.parent.mkdir()
    shutil.copy(harness, launcher)
    for kind, name in ("loaded", "policy_injection"), ("declarative", "policy_masks"):
        for number in range(100):
            shutil.copy(stock / f"libharness_{name}{SUFFIX}", plugins / f"{kind}{number}{SUFFIX}")
        times = []
        for count in 0, 10, 100:
            profile = "".join(f"[plugins.{kind}{number}]\n" for number in range(count))
            seconds = []
            for _ in range(RUNS):
                began = time.perf_counter()
                listed = run(launcher, home, profile, "plugins", "list")
                seconds.append(time.perf_counter() - began)
                assert listed.count(" active ") == count, listed
            times.append(f"{count}: {statistics.median(seconds) * 1000:.1f} ms")
        print(f"start to exit with so many {kind} plugins: {', '.join(times)}")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        time_calls(Path(os.environ["PACE"]), Path(home))
        time_boots(Path(sys.argv[1]).resolve(), Path(home))


if __name__ == "__main__":
    main()
