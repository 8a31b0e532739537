#!/usr/bin/env python3
"""Times the terminal's start and its key echo as a session grows, and counts what idling costs.

Usage: terminal.py PATH/TO/harness [--turns 1000] [--idle 10]
"""

from __future__ import annotations

import argparse
import os
import pty
import select
import statistics
import subprocess
import tempfile
import termios
import time
from pathlib import Path

import scripted

KEYS = 300
END_OF_FRAME = b"\x1b[?2026l"
ANSWER = "## Step\n\n" + "- One **more** thing about `cart.rs`, at some length.\n" * 40 + "\nOver."


class Terminal:
    def __init__(self, command: list[str], home: Path) -> None:
        self.ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        (home / "workspace").mkdir(exist_ok=True)
        environment = {"HARNESS_HOME": str(home / "own"), "TERM": "xterm-256color"}
        self.process = subprocess.Popen(
            command,
            cwd=home / "workspace",
            env=environment | {"PATH": os.environ["PATH"]},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)

    def press(self, keys: bytes, *awaited: bytes) -> float:
        """The seconds until each of `awaited` has been shown, in order."""
        began, shown = time.perf_counter(), b""
        os.write(self.ours, keys)
        for text in awaited:
            while text not in shown:
                assert select.select([self.ours], [], [], 60)[0], shown
                shown += os.read(self.ours, 1 << 16)
            shown = shown.partition(text)[2]
        return time.perf_counter() - began

    def drain(self) -> None:
        while select.select([self.ours], [], [], 0.5)[0]:
            os.read(self.ours, 1 << 16)

    def report_echo(self, when: str) -> None:
        self.drain()
        keys = [b"x", b"\x7f"] * (KEYS // 2)
        times = sorted(self.press(key, END_OF_FRAME) * 1000 for key in keys)
        print(f"key echo {when}: median {statistics.median(times):.3f} ms, ", end="")
        print(f"99th percentile {times[len(times) * 99 // 100]:.3f} ms")

    def report_idle(self, seconds: float) -> None:
        def spent() -> list[int]:
            tasks = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
            return [sum(each) for each in zip(*(map(int, it.read_text().split()) for it in tasks))]

        # Threads that have no work end after ten seconds.
        time.sleep(12)
        before = spent()
        time.sleep(seconds)
        nanoseconds, _, runs = (after - start for after, start in zip(spent(), before))
        print(f"idle for {seconds:g} s: {nanoseconds / 1e6:.3f} ms of processor, {runs} wake-ups")

    def quit(self) -> None:
        self.press(b"\x04", b"To go on")
        assert self.process.wait() == 0
        os.close(self.ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", type=Path)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--idle", type=float, default=10)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        scripted.serve(lambda _: {"content": ANSWER}) as flags,
    ):
        command = [str(arguments.harness.absolute()), *flags, "--context-window", "1000000000"]
        # A first run fills the cache of manifests.
        subprocess.run([*command, "hi"], cwd=folder, env={"HARNESS_HOME": f"{folder}/own"},
                       stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)  # fmt: skip
        began, terminal = time.perf_counter(), Terminal(command, Path(folder))
        terminal.press(b"", b"sandbox ")
        print(f"start, to a whole status line: {(time.perf_counter() - began) * 1000:.0f} ms")
        terminal.report_echo("in a new session")
        for _ in range(arguments.turns):
            terminal.press(b"next\r", b"Over.", b"Ask anything")
        terminal.report_echo(f"after {arguments.turns} turns of 44 lines")
        terminal.report_idle(arguments.idle)
        terminal.quit()
        began, terminal = time.perf_counter(), Terminal([*command, "--continue"], Path(folder))
        terminal.press(b"", b"sandbox ")
        print(f"start with --continue: {(time.perf_counter() - began) * 1000:.0f} ms")
        terminal.quit()


if __name__ == "__main__":
    main()
