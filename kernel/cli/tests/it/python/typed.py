"""Tools with every kind of argument, and tools that misbehave."""

import asyncio
import enum
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from harness_sdk import Error, Output, Plugin, Secret, current

print("noise before the plugin runs", flush=True)


@dataclass
class Config:
    pace: int = 1
    key: Secret = field(default=Secret(""))

    def __post_init__(self) -> None:
        if self.pace == 13:
            raise ValueError("`pace` may not be 13")


plugin = Plugin("typed", config=Config)


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass
class Dish:
    """Attributes:
    name: What the menu calls it.
    """

    name: str
    size: Size = Size.SMALL


@plugin.tool(effect="read")
def order(
    dishes: list[Dish],
    tip: float,
    guests: Annotated[int, "How many eat.", {"minimum": 1}] = 2,
    where: Literal["in", "out"] = "in",
    rush: bool = False,
    notes: dict[str, int] | None = None,
) -> str:
    """Order a meal.

    Args:
        tip: In per cent,
            before tax.
    """
    return repr((dishes, tip, guests, where, rush, notes))


@plugin.tool(effect="read")
def noisy() -> str:
    print("{not a message", flush=True)
    os.write(1, b"nor this\n")
    subprocess.run(["sh", "-c", "echo nor this; cat"], check=True)
    return f"read {sys.stdin.read()!r}"


@plugin.tool(effect="read")
def give(what: str) -> Any:
    ring: list[Any] = []
    ring.append(ring)
    makers: dict[str, Callable[[], object]] = {
        "nan": lambda: {"mean": float("nan"), "dish": Dish("soup")},
        "surrogate": lambda: os.fsdecode(b"caf\xe9"),
        "huge": lambda: "x" * (65 << 20),
        "ring": lambda: ring,
        "object": object,
        "output": lambda: Output("fine", details={"n": 1}),
        "exit": sys.exit,
    }
    return makers[what]()


@plugin.tool(effect="read")
async def divide(by: int) -> float:
    return 1 / by


@plugin.tool(effect="read")
def refuse() -> None:
    raise Error("the kitchen is closed", code="unavailable", remedy="come back at six")


@plugin.tool(effect="read")
def pid() -> int:
    return os.getpid()


@plugin.tool(effect="read")
def crash() -> None:
    os._exit(9)


@plugin.tool(effect="read")
async def block_the_loop() -> None:
    time.sleep(600)  # noqa: ASYNC251


@plugin.tool(effect="read")
def block_a_thread(seconds: float) -> str:
    time.sleep(seconds)
    return "woke"


@plugin.tool(effect="read", timeout_s=1)
async def overrun() -> None:
    await asyncio.sleep(600)


@plugin.tool
async def nap() -> None:
    try:
        Path("nap.began").touch()
        await asyncio.sleep(600)
    finally:
        Path("nap.ended").touch()


@plugin.tool
def watch() -> str:
    Path("watch.began").touch()
    current().wait()
    Path("watch.ended").touch()
    return "wound up"


@plugin.tool
async def relay() -> None:
    ran = await plugin.shell(
        'touch "$MARK"; sleep 600', env={"MARK": os.path.abspath("relay.began")}
    )
    if ran["stopped"] == "cancel":
        Path("relay.ended").touch()


@plugin.command("count")
def count(arguments: list[str], flags: dict[str, Any]) -> int:
    plugin.log(f"counted {arguments} with {flags}", "warn")
    plugin.write(f"{len(arguments)} words\n")
    return len(arguments)


@plugin.on_stop
async def leave() -> None:
    plugin.log(f"leaving at pace {plugin.config.pace}", "warn")


plugin.run()
