#!/usr/bin/env python3
"""Streams many sessions at once from the stock `server` profile, and then watches its memory over many turns.

Usage: serving.py PATH/TO/harness [--sessions 1000] [--turns 50000]
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import re
import resource
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

KEY = "benchmark"
TARGET_MIB = 300
FLAT_RATIO = 1.1
WORDS = [f"word{number} " for number in range(100)]
PAUSE_S = 0.05
CLIENTS = 16
TURNS_A_SESSION = 5
USERS = 200
TENANTS = 10


class Model:
    """To `together` it streams slowly, and holds back the second half until every session has the first."""

    def __init__(self, sessions: int) -> None:
        self.all_streaming = asyncio.Barrier(sessions)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.findall(rb"content-length: (\d+)", head)[0]
                await self.answer(json.loads(await reader.readexactly(int(length)))["messages"], writer)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def answer(self, messages: list[Json], writer: asyncio.StreamWriter) -> None:
        def send(text: str) -> None:
            writer.write(f"{len(text):x}\r\n{text}\r\n".encode())

        def delta(content: Json, finish: str | None = None) -> str:
            return f"data: {json.dumps({'choices': [{'delta': content, 'finish_reason': finish}]})}\n\n"

        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        said = messages[-1]["content"]
        if "long-term memory" in messages[0]["content"]:
            send(delta({"content": '{"memories": []}'}))
        elif said.endswith("together"):
            for number, word in enumerate(WORDS):
                send(delta({"content": word}))
                await (self.all_streaming.wait() if number == len(WORDS) // 2 else asyncio.sleep(PAUSE_S))
        elif said.endswith("a tool"):
            function = {"name": "memory", "arguments": '{"action": "search", "text": "a"}'}
            send(delta({"tool_calls": [{"index": 0, "id": f"c{len(messages)}", "function": function}]}))
        else:
            send(delta({"content": "".join(WORDS)}))
        send(delta({}, "stop") + "data: [DONE]\n\n")
        send("")


async def turn(port: int, number: int, text: str, session: str | None, after: int) -> tuple[str, int]:
    """Checks that no event is lost. Gives the session, and its last sequence number."""
    user = number % USERS
    context = {"outputMode": "streaming", "userId": f"u{user}", "tenantId": f"t{user % TENANTS}"}
    body = json.dumps({"text": text, "sessionId": session, "context": context})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST /api/chat HTTP/1.0\r\nauthorization: Bearer {KEY}\r\ncontent-length: {len(body)}"
    writer.write(f"{head}\r\n\r\n{body}".encode())
    response = await reader.read()
    writer.close()
    assert response.startswith(b"HTTP/1.0 200"), response
    events = [json.loads(line[6:]) for line in response.splitlines() if line.startswith(b"data: ")]
    numbers = [event["seq"] for event in events if "seq" in event]
    assert numbers == list(range(after + 1, after + 1 + len(numbers))), numbers
    written = "".join(event["data"]["text"] for event in events if event["type"] == "assistant/delta")
    assert written == events[-1]["text"] == "".join(WORDS) and events[-1]["status"] == "completed", events[-1]
    return events[-1]["sessionId"], numbers[-1]


def mebibytes(pid: int, field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


async def at_once(port: int, pid: int, sessions: int) -> bool:
    began = time.perf_counter()
    await asyncio.gather(*(turn(port, number, "all together", None, 0) for number in range(sessions)))
    peak = mebibytes(pid, "VmHWM")
    print(f"{sessions} streams of {len(WORDS)} deltas at once: no error or lost event, ", end="")
    print(f"{time.perf_counter() - began:.1f} s, peak {peak:.0f} MiB (target: under {TARGET_MIB})")
    return peak < TARGET_MIB


async def over_time(port: int, pid: int, turns: int) -> bool:
    sessions, samples, latencies = iter(range(turns // TURNS_A_SESSION)), [], []

    async def client() -> None:
        for number in sessions:
            session, seq = None, 0
            for nth in range(TURNS_A_SESSION):
                began = time.perf_counter()
                session, seq = await turn(port, number, "use a tool" if nth == 1 else "say a lot", session, seq)
                latencies.append(time.perf_counter() - began)
                if len(latencies) % (turns // 10) == 0:
                    samples.append(mebibytes(pid, "VmRSS"))

    began = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    rate, median = turns / (time.perf_counter() - began), statistics.median(latencies) * 1000
    print(f"{turns} turns from {CLIENTS} clients: {rate:.0f} a second, median {median:.0f} ms")
    print("resident MiB after each tenth:", " ".join(f"{sample:.0f}" for sample in samples))
    print(f"threads: {len(os.listdir(f'/proc/{pid}/task'))}, descriptors: {len(os.listdir(f'/proc/{pid}/fd'))}")
    return statistics.mean(samples[-3:]) <= statistics.mean(samples[1:4]) * FLAT_RATIO


async def measure(harness: Path, sessions: int, turns: int) -> bool:
    model = await asyncio.start_server(Model(sessions).serve, "127.0.0.1", 0, backlog=4096)
    flags = ["--profile", "server", "--listen", "127.0.0.1:0", "--model", "scripted"]
    flags += ["--base-url", f"http://127.0.0.1:{model.sockets[0].getsockname()[1]}/v1"]
    results = []
    # Each has a server of its own, so that the first one's peak hides no growth in the second.
    for phase, size in [(at_once, sessions), (over_time, turns)]:
        with tempfile.TemporaryDirectory() as folder:
            variables = {"HOME": folder, "HARNESS_HOME": f"{folder}/home", "HARNESS_SERVER_API_KEY": KEY}
            server = await asyncio.create_subprocess_exec(
                harness, *flags, cwd=folder, env=variables, stdout=asyncio.subprocess.PIPE
            )
            try:
                assert server.stdout
                port = int((await server.stdout.readline()).split(b":")[-1])
                results.append(await phase(port, server.pid, size))
            finally:
                server.terminate()
                await server.wait()
    return all(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", type=Path)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=50_000)
    given = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    if not asyncio.run(measure(given.harness.resolve(), given.sessions, given.turns)):
        raise SystemExit("a target was missed")


if __name__ == "__main__":
    main()
