#!/usr/bin/env python3
"""Measures a local chat model: how many small tasks it does, and its speed beside llama.cpp.

Usage: local.py PATH/TO/harness [--model NAME] [--only tasks|speed] [FLAGS FOR HARNESS]
The launcher must have `llm-local`. Models are kept in ~/.cache/harness-test-models.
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
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
SERVE = Path(__file__).resolve().parent.parent / "real-model" / "serve"
FILES = {
    "notes.txt": "The secret word is plum.\n",
    "team.md": "# Team\n\nThe project is led by the platform group.\nIt meets on Thursday.\n",
    "app.toml": '[server]\nport = 8431\nhost = "localhost"\n',
    "src/main.py": 'def main():\n    print("good morning")\n',
    "docs/licence.txt": "This software is under the MIT licence.\n",
    "colour.txt": "The colour is red.\n",
}
TIMING = re.compile(r"read (\d+) tokens in (\d+) ms after (\d+) cached; wrote (\d+) in (\d+) ms")


@dataclass(frozen=True)
class Task:
    kind: str
    prompt: str
    is_done: Callable[[Path, str], bool]


def says(word: str) -> Callable[[Path, str], bool]:
    return lambda _, answer: word in answer.lower()


def holds(file: str, text: str) -> Callable[[Path, str], bool]:
    return lambda folder, _: (folder / file).is_file() and text in (folder / file).read_text()


TASKS = [
    Task("read", "What is the secret word in notes.txt?", says("plum")),
    Task("read", "On which day does the team meet? See team.md.", says("thursday")),
    Task("read", "Which port is set in app.toml?", says("8431")),
    Task("read", "What does src/main.py print?", says("good morning")),
    Task("read", "Read docs/licence.txt and name the licence.", says("mit")),
    Task("write", 'Create the file out.txt with the content "quince".', holds("out.txt", "quince")),
    Task("write", "Write the word hello to greeting.txt.", holds("greeting.txt", "hello")),
    Task("shell", "Run the command `echo $((6 * 7))` with bash.", says("42")),
    Task("shell", "Use the shell to list the files in src.", says("main.py")),
    Task("edit", "In colour.txt, change red to blue.", holds("colour.txt", "colour is blue")),
    Task("chat", "What is the capital of France?", says("paris")),
    Task("several steps", "Copy the secret word from notes.txt into copy.txt.", holds("copy.txt", "plum")),
]


def run(command: list[str], folder: Path, lines: str) -> tuple[list[Json], str]:
    """The result of each turn, and the diagnostics."""
    own = {"HARNESS_HOME": str(folder / "home"), "HARNESS_LLM_LOCAL_FOLDER": str(CACHE / "harness-test-models")}
    ran = subprocess.run(
        [*command, "--provider", "local", "--json", "--lines", "--commands"],
        cwd=folder / "workspace",
        env={**os.environ, **own, "HARNESS_LOG": "info"},
        input=lines,
        capture_output=True,
        text=True,
        check=False,
    )
    events = map(json.loads, ran.stdout.splitlines())
    return [event for event in events if event["type"] == "result"], ran.stderr


def tasks(command: list[str], folder: Path) -> None:
    for name, text in FILES.items():
        (folder / "workspace" / name).parent.mkdir(exist_ok=True)
        (folder / "workspace" / name).write_text(text)
    limits = ["--approval", "allow", "--max-steps", "4", "--set", "llm.max_output_tokens=100"]
    began = time.perf_counter()
    results, _ = run([*command, *limits], folder, "".join(f"{task.prompt}\n/new\n" for task in TASKS))
    done: dict[str, list[bool]] = {}
    for task, result in zip(TASKS, results, strict=True):
        done.setdefault(task.kind, []).append(task.is_done(folder / "workspace", result["answer"]))
        if not done[task.kind][-1]:
            print(f"  missed: {task.prompt} -> {result['answer'][:100]!r}")
    print(", ".join(f"{kind} {sum(each)}/{len(each)}" for kind, each in done.items()), end="")
    print(f"; {time.perf_counter() - began:.0f} s in all")


def prompts() -> Iterator[str]:
    """No two begin alike, so that no cache helps."""
    for number in range(3):
        lines = " ".join(f"Item {number}{item} lies on shelf {item * 7}." for item in range(55))
        yield f"{number}: {lines} Now write a long story about a warehouse."


def time_llama(weights: Path, count: int) -> tuple[float, float, float]:
    """Its best, with or without flash attention. It writes after as many tokens as we do."""
    program = next(weights.parent.glob("env-*/bin/llama-bench"))
    command = [str(program), "-m", str(weights), "-t", str(os.cpu_count()), "-fa", "0,1", "-r", "2", "-o", "json"]

    def best(*test: str) -> float:
        ran = subprocess.run([*command, *test], capture_output=True, check=True)
        return max(float(result["avg_ts"]) for result in json.loads(ran.stdout))

    return count, best("-p", str(count), "-n", "0"), best("-p", "0", "-n", "64", "-d", str(count))


def report(name: str, runs: list[tuple[float, float, float]]) -> None:
    count, reading, writing = (statistics.median(column) for column in zip(*runs))
    print(f"{name:10} reads {count} tokens at {reading:.0f} a second, and writes {writing:.1f}")


def speed(command: list[str], folder: Path) -> None:
    # This installs llama.cpp and the weights, and serves nothing.
    subprocess.run([SERVE, "1", "--version"], capture_output=True, check=True)
    weights = next(Path(os.environ.get("REAL_MODEL_CACHE", CACHE / "harness-real-model")).glob("*.gguf"))
    command = [*command, "--model", str(weights), "--set", "llm.max_output_tokens=64"]
    bare = [*command, "--set", "llm.tools=[]", "--set", "prompt.brief=You are a helpful assistant."]
    ours = [[int(it) for it in TIMING.findall(run(bare, folder, prompt)[1])[0]] for prompt in prompts()]
    report("harness", [(it[0], it[0] / it[1] * 1000, it[3] / it[4] * 1000) for it in ours])
    report("llama.cpp", [time_llama(weights, ours[0][0])])
    (folder / "workspace" / "notes.txt").write_text(FILES["notes.txt"])
    for step, (new, took, cached, *_) in enumerate(TIMING.findall(run(command, folder, TASKS[0].prompt)[1]), 1):
        print(f"step {step}: {cached} tokens cached, {new} read in {took} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", type=os.path.abspath)
    parser.add_argument("--only", choices=["tasks", "speed"])
    options, flags = parser.parse_known_args()
    for part in tasks, speed:
        if options.only in (None, part.__name__):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "workspace").mkdir()
                part([options.harness, *flags], Path(folder))


if __name__ == "__main__":
    main()
