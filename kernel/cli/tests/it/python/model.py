"""A model adapter, and a listener of each mode around it."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from harness_sdk import Plugin

plugin = Plugin("model")
kinds: list[str] = []


def answer(dispatch: dict[str, Any]) -> Iterator[dict[str, Any]]:
    request = dispatch["request"]
    heard = [json.loads(message)["parts"][0]["text"] for message in request["messages"]]
    text = f"{len(heard)} messages, ending in {heard[-1]}"
    for word in text.split():
        yield {"type": "text", "text": f"{word} "}
    message = {"role": "assistant", "parts": [{"type": "text", "text": text}]}
    yield {"type": "done", "message": message, "stop": "end"}


plugin.contribute("llm/adapters", {"name": "openai-chat", "stream": answer})


def signed(event: dict[str, Any], name: str) -> dict[str, Any]:
    if event["type"] == "done":
        event["message"]["parts"][0]["text"] += f" +{name}"
    return event


@plugin.waterfall("llm/stream", priority=5)
async def inner(request: dict[str, Any], next: Callable[..., Any]) -> AsyncIterator[Any]:
    async for event in await next({**request}):
        yield signed(event, "inner")


@plugin.waterfall("llm/stream", priority=-5)
def outer(request: dict[str, Any], next: Callable[..., Any]) -> Iterator[Any]:
    return (signed(event, "outer") for event in next(request))


@plugin.waterfall("llm/stream")
def untouched(request: dict[str, Any], next: Callable[..., Any]) -> Any:
    return next(request)


@plugin.serial("agent/turn-stopping")
async def once_more(stopping: dict[str, Any]) -> Any:
    if stopping["steps"] == 1:
        return {"role": "user", "parts": [{"type": "text", "text": "again"}]}
    return None


@plugin.on("session/appended")
def note(event: bytes) -> None:
    kinds.append(json.loads(event)["type"])


@plugin.on_stop
def report() -> None:
    plugin.log(f"saw {kinds}", "warn")


plugin.run()
