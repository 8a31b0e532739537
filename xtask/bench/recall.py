#!/usr/bin/env python3
"""Measures how well each way of searching finds the answers of the Python FAQ.

Usage: recall.py PATH/TO/harness [--docs FOLDER] [--half 0|1]

Each question is a query, and the answer that its authors wrote is the one right document. The
questions are taken out of the collection, and the tutorial and the HOWTOs are added to it.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

DOCS = Path("/usr/share/doc/python3.11/html/_sources")
HEADING = re.compile(r"^(\S.*)\n[-=~^]{4,}\n", re.MULTILINE)
BEST = ["--set", "llm.embedding=local", "--set", "llm.rerank=local"]
MIN_ANSWER_WORDS = 15


def split_faq(docs: Path, folder: Path) -> list[tuple[str, str]]:
    """Writes each answer as a file with a bare number for a name. Gives each question and its file."""
    labelled: list[tuple[str, str]] = []
    for page in sorted(docs.glob("faq/*.txt")):
        parts = HEADING.split(page.read_text())[1:]
        for question, answer in zip(parts[::2], parts[1::2], strict=True):
            if question.endswith("?") and len(answer.split()) >= MIN_ANSWER_WORDS:
                file = folder / f"{len(labelled):03}.txt"
                # A label on the last lines belongs to the next question, and would give it away.
                file.write_text(re.sub(r"^\.\. _.*$", "", answer, flags=re.MULTILINE))
                labelled.append((question, str(file)))
    return labelled


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("harness")
    parser.add_argument("--docs", type=Path, default=DOCS, help="the Python manual's sources")
    parser.add_argument("--half", type=int, default=0, help="the defaults were chosen on half 1")
    parser.add_argument("--quick", action="store_true", help="leave out the local models")
    options = parser.parse_args()
    if not options.docs.is_dir():
        parser.error(f"{options.docs} is missing: install python3.11-doc, or give --docs")
    models = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "harness-test-models"

    with tempfile.TemporaryDirectory() as scratch:
        answers = Path(scratch).resolve() / "faq"
        answers.mkdir()
        labelled = split_faq(options.docs, answers)[options.half :: 2]
        environment = {**os.environ, "HARNESS_HOME": f"{scratch}/home"}
        environment["HARNESS_MODELS_LOCAL_FOLDER"] = str(models)

        def knowledge(settings: list[str], *arguments: str) -> str:
            command = [options.harness, *settings, "knowledge", *arguments]
            return subprocess.check_output(command, env=environment, text=True)

        def measure(name: str, settings: list[str], method: str) -> None:
            ranks, began = [], time.monotonic()
            for question, answer in labelled:
                flags = ["--json", "--limit", "10", "--method", method, "--"]
                hits = json.loads(knowledge(settings, "search", *flags, "python", question))
                ranks.append(next((n for n, hit in enumerate(hits, 1) if hit["source"] == answer), 0))
            recall = statistics.mean(0 < rank <= 5 for rank in ranks)
            mrr = statistics.mean(1 / rank if rank else 0 for rank in ranks)
            each = (time.monotonic() - began) / len(ranks) * 1000
            print(f"| {name} | {recall:.2f} | {mrr:.2f} | {each:,.0f} ms |", flush=True)

        others = [str(options.docs / part) for part in ("tutorial", "howto")]
        print(knowledge([], "add", "python", str(answers), *others), end="")
        print(f"{len(labelled)} queries\n| Search | Recall@5 | MRR@10 | A command |")
        measure("keyword", [], "keyword")
        measure("vector, hashed", [], "vector")
        measure("hybrid, hashed", [], "hybrid")
        if not options.quick:
            began = time.monotonic()
            made = knowledge(BEST, "reindex").strip()
            print(f"{made} in {time.monotonic() - began:.0f} s")
            measure("vector, local", BEST, "vector")
            measure("hybrid, local", BEST, "hybrid")
            measure("hybrid, local, reranked", BEST, "best")


if __name__ == "__main__":
    main()
