#!/usr/bin/env python3
"""Runs the terminal in tmux against a scripted model, and prints tmux's capture of it as SVG.

Usage: capture.py PATH/TO/harness > docs/terminal.svg
"""

from __future__ import annotations

import html
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import scripted
from scripted import Json, call

COLUMNS, ROWS = 92, 36
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 19, 16
PALETTE = {31: "#f47067", 32: "#57ab5a", 33: "#c69026", 34: "#539bf5", 35: "#b083f0", 36: "#39c5cf"}
ATTRIBUTES = {1: 'font-weight="bold"', 2: 'fill-opacity=".6"', 3: 'font-style="italic"'}
CART = """def total(prices, discount, tax):
    subtotal = sum(prices)
    return round(subtotal * (1 + tax) - discount, 2)
"""
TEST = """import unittest
from cart import total

class Total(unittest.TestCase):
    def test_discount_is_not_taxed(self):
        self.assertEqual(total([60, 50], 10, 0.2), 120)
"""
CHECK = "python3 -m unittest -q"
STEPS = [
    call("bash", command=CHECK),
    call("read_file", path="cart.py") | {"reasoning_content": "122 is 120 plus tax on 10."},
    call(
        "edit_file",
        path="cart.py",
        old_text="subtotal * (1 + tax) - discount",
        new_text="(subtotal - discount) * (1 + tax)",
    ),
    call("bash", command=CHECK),
    call("bash", command="rm -r __pycache__")
    | {"content": "The discount came off **after** tax. It now comes first, and the test passes."},
]


def next_step(messages: list[Json]) -> Json:
    return STEPS[min(sum(it["role"] == "assistant" for it in messages), len(STEPS) - 1)]


def capture(harness: Path, home: Path, flags: list[str]) -> str:
    def tmux(*words: str) -> str:
        command = ["tmux", "-f", os.devnull, "-u", "-S", str(home / "socket"), *words]
        environment = {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        return subprocess.check_output(command, cwd=home / "shop", env=environment, text=True)

    def wait_for(text: str) -> None:
        deadline = time.monotonic() + 60
        while text not in tmux("capture-pane", "-p"):
            assert time.monotonic() < deadline, tmux("capture-pane", "-p")
            time.sleep(0.1)

    (home / "shop").mkdir()
    (home / "shop/cart.py").write_text(CART)
    (home / "shop/test_cart.py").write_text(TEST)
    size = ["-x", str(COLUMNS), "-y", str(ROWS)]
    tmux("new", "-d", *size, str(harness), *flags, "--context-window", "200000")
    try:
        wait_for("sandbox ")
        tmux("send-keys", "Fix the failing test", "Enter")
        wait_for("Allow?")
        return tmux("capture-pane", "-p", "-e").rstrip()
    finally:
        tmux("kill-server")


def svg(screen: str) -> str:
    rows, codes = [], set[int]()
    for number, line in enumerate(screen.split("\n"), 1):
        spans, column = [], 0
        for style, text in re.findall(r"(?:\x1b\[([\d;]*)m)?([^\x1b]*)", line):
            for code in map(int, filter(None, style.split(";"))):
                is_colour = 30 <= code <= 39
                codes = {it for it in codes if code and not (is_colour and it in PALETTE)} | {code}
            looks = [f'fill="{PALETTE[it]}"' for it in codes if it in PALETTE]
            looks += [ATTRIBUTES[it] for it in sorted(codes) if it in ATTRIBUTES]
            if text.strip():
                place = f'x="{MARGIN + column * CELL_WIDTH:.1f}"'
                spans.append(f"<tspan {' '.join([place, *looks])}>{html.escape(text)}</tspan>")
            column += len(text)
        rows.append(f'<text y="{MARGIN + number * CELL_HEIGHT - 5}">{"".join(spans)}</text>')
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, len(rows) * CELL_HEIGHT + 2 * MARGIN
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        'font-family="Menlo, \'DejaVu Sans Mono\', monospace" font-size="14" fill="#cdd9e5" '
        'xml:space="preserve" style="white-space: pre">'
    )
    background = '<rect width="100%" height="100%" rx="8" fill="#1c2128"/>'
    return "\n".join([head, background, *rows, "</svg>"])


def main() -> None:
    with tempfile.TemporaryDirectory() as home, scripted.serve(next_step) as flags:
        print(svg(capture(Path(sys.argv[1]).absolute(), Path(home), flags)))


if __name__ == "__main__":
    main()
