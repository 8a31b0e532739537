#!/usr/bin/env python3
"""Measures ingest and search at 10,000 and 100,000 passages, beside an exact search in pgvector.

Usage: knowledge.py PATH/TO/harness [--docs FOLDER] [--postgres BIN]

The passages are sentences of the Python manual, drawn with a fixed seed. The queries are its FAQ's.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from driven import overheads
from recall import DOCS, split_faq
from replies import ToolCall

SIZES = (10_000, 100_000)
PASSAGES_PER_FILE = 20
PASSAGE_BYTES = 700
QUERIES = 60
CANDIDATES = 40


def write_corpus(docs: Path, folder: Path, passages: int) -> None:
    text = " ".join(" ".join(page.read_text().split()) for page in sorted(docs.rglob("*.txt")))
    sentences = [it for it in re.findall(r"[A-Z][^.]+\. ", text) if 40 < len(it) < 200]
    draw = random.Random(1)
    folder.mkdir()
    for number in range(passages // PASSAGES_PER_FILE):
        paragraphs = [""] * PASSAGES_PER_FILE
        for at in range(PASSAGES_PER_FILE):
            while len(paragraphs[at]) < PASSAGE_BYTES:
                paragraphs[at] += draw.choice(sentences)
        (folder / f"{number}.txt").write_text("\n\n".join(paragraphs))


@contextmanager
def postgres(programs: Path, folder: Path) -> Iterator[str]:
    """Gives its URL. It listens only on a socket in `folder`, and has room for all the vectors."""
    # It refuses to run as root.
    as_user = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--uid", "1"] if os.getuid() == 0 else []
    settings = f"-h '' -k {folder} -c shared_buffers=1GB"
    control = [*as_user, str(programs / "pg_ctl"), "-s", "-D", str(folder), "-l", f"{folder}.log"]
    subprocess.run([*control, "init", "-o", "-U harness -A trust -E UTF8"], check=True)
    subprocess.run([*control, "start", "-o", settings], check=True)
    try:
        yield f"postgres:///postgres?user=harness&host={folder}"
    finally:
        subprocess.run([*control, "stop", "-m", "immediate"], check=True)


def exact_ms(psql: list[str], vectors: list[list[float]]) -> list[float]:
    """The bare query over one connection, as psql times it."""
    table = subprocess.check_output([*psql, "-c", "SELECT table_name FROM harness_vector_sets"], text=True)
    subprocess.run([*psql, "-qc", "VACUUM ANALYZE", "-c", "CHECKPOINT"], check=True)
    queries = [f"SELECT id FROM {table} ORDER BY embedding <#> '{it}' LIMIT {CANDIDATES};" for it in vectors]
    timed = subprocess.check_output(psql, input="\n".join(["\\timing on", *queries]), text=True)
    return [float(ms) for ms in re.findall(r"Time: ([\d.]+) ms", timed)]


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):.1f} ms (p90 {statistics.quantiles(times, n=10)[-1]:.1f})"


def measure(harness: str, folder: Path, queries: list[str], url: str, psql: list[str]) -> None:
    embedded = {"HARNESS_HOME": str(folder / "home"), "HARNESS_KNOWLEDGE_ESCALATE": "false"}
    embedded["HARNESS_INSPECTOR_ENABLED"] = "false"
    served = {**embedded, "HARNESS_VECTORS_USE": "vectors-pgvector", "HARNESS_VECTORS_URL": url}

    def run(environment: dict[str, str], *arguments: str) -> tuple[float, str]:
        began = time.monotonic()
        done = subprocess.run([harness, *arguments], env=environment, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
        return time.monotonic() - began, done.stdout

    def steps(environment: dict[str, str]) -> str:
        calls = [ToolCall("knowledge_base_search", json.dumps({"query": query})) for query in queries]

        def note(step: int, _: int, body: bytes) -> None:
            assert step < len(calls) or body.count(b"[5] /") == len(calls) and b"only keywords" not in body

        whole = overheads(harness, folder, calls, note, environment)
        events = map(json.loads, max((folder / "home").glob("sessions/*/*.jsonl")).read_text().splitlines())
        own = [it["data"]["micros"] / 1000 for it in events if it["type"] == "knowledge/searched"]
        return f"{spread(own)}; the agent's whole step {spread(whole)}"

    seconds, report = run(embedded, "knowledge", "add", "kb", "docs", "--json")
    passages = json.loads(report)["passages"]
    stored = sum(file.stat().st_size for file in (folder / "home").rglob("*.sqlite"))
    print(f"{passages:,} passages, {stored / 1e6:.0f} MB")
    print(f"  ingest: {seconds:.1f} s, {seconds / passages * 1e6:.0f} µs each")
    print(f"  adding again: {run(embedded, 'knowledge', 'add', 'kb', 'docs')[0]:.2f} s")
    os.sync()
    print(f"  a hybrid search, embedded: {steps(embedded)}")
    commands = [run(embedded, "knowledge", "search", "--", "kb", query)[0] * 1000 for query in queries]
    print(f"  the whole command, embedded: {spread(commands)}")
    run(served, "knowledge", "reindex")
    vectors = json.loads(run(embedded, "models", "embed", "--query", "--", *queries)[1])["vectors"]
    print(f"  the bare exact query in pgvector: {spread(exact_ms(psql, vectors))}")
    print(f"  a hybrid search, on pgvector: {steps(served)}", flush=True)
    run(served, "knowledge", "remove", "kb")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("harness")
    parser.add_argument("--docs", type=Path, default=DOCS, help="the Python manual's sources")
    parser.add_argument("--postgres", type=Path, help="the folder of pg_ctl, if it is not on PATH")
    options = parser.parse_args()
    control = shutil.which("pg_ctl", path=options.postgres)
    if not control or not options.docs.is_dir():
        parser.error("this needs PostgreSQL with pgvector, and python3.11-doc: see --help")
    programs = Path(control).parent
    with tempfile.TemporaryDirectory() as scratch, postgres(programs, Path(scratch) / "pg") as url:
        queries = [question for question, _ in split_faq(options.docs, Path(scratch))][::2][:QUERIES]
        for size in SIZES:
            folder = Path(scratch) / str(size)
            folder.mkdir()
            write_corpus(options.docs, folder / "docs", size)
            measure(options.harness, folder, queries, url, [str(programs / "psql"), "-At", url])


if __name__ == "__main__":
    main()
