"""A service and hooks whose contracts the SDK does not know. `checks.py` calls them."""

import asyncio
import gc
import itertools
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from harness_sdk import Error, Handler, Plugin, Stream, current, unpack

plugin = Plugin("lab")
heard: list[Any] = []


@plugin.provide("lab")
class Lab:
    def __init__(self) -> None:
        self.made = 0
        self.ended = threading.Event()

    def echo(self, value: Any) -> Any:
        return value

    async def echo_async(self, value: Any) -> Any:
        return value

    def scope(self) -> Any:
        return current().scope

    def endless(self) -> Iterator[int]:
        try:
            for self.made in itertools.count(1):
                yield self.made
        finally:
            self.ended.set()

    async def stalled(self) -> AsyncIterator[int]:
        try:
            yield 1
            await asyncio.sleep(600)
        finally:
            self.ended.set()

    async def sleep(self) -> None:
        try:
            await asyncio.sleep(600)
        finally:
            self.ended.set()

    def until_ended(self) -> int:
        self.ended.wait()
        self.ended.clear()
        return self.made

    async def double(self, numbers: Any) -> AsyncIterator[int]:
        async for number in unpack(numbers, Stream.of()):
            yield number * 2

    def broken(self) -> Iterator[int]:
        yield 1
        raise Error("it broke", code="torn", place="here", remedy="mend it", details={"at": 1})

    def call_back(self, request: Any) -> Any:
        request = unpack(request, {"function": Handler.of(bytes, bytes), "with": bytes})
        return request["function"](request["with"] + b"!")

    def heard(self) -> list[Any]:
        return heard

    def objects(self) -> int:
        gc.collect()
        return len(gc.get_objects())


@plugin.waterfall("lab/wrap")
def wrap(value: dict[str, Any], next: Callable[..., Any]) -> dict[str, Any]:
    """Adds a blob both ways, and knows nothing of those that are there."""
    return {"out": b"out", **next({"in": b"in", **value})}


@plugin.serial("lab/ask")
def answer(question: int) -> Any:
    return question + 1 if question else None


@plugin.on("lab/news")
async def hear(event: Any) -> None:
    heard.append(event)


plugin.contribute("lab/list", {"run": lambda number: -number})
plugin.contribute("lab/list", "private", scope={"labels": {"team": "red"}})

if __name__ == "__main__":
    plugin.run()
