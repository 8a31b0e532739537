"""A plugin that starts outside its folder, and makes the mistakes that show only once it runs."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness_sdk import Plugin

plugin = Plugin("careless")
early = Path("data.txt").read_text()


@plugin.tool(effect="read")
def files(fault: str) -> str:
    return f"{early} {Path('data.txt').read_text()} {Path(sys.argv[1]).read_text()}"


@plugin.waterfall("tools/pre-execute")
async def judge(use: dict[str, Any], next: Callable[..., Any]) -> Any:
    fault = use["arguments"]["fault"]
    if fault == "unawaited":
        return next(use)
    if fault:
        return {"forget": None, "Allow": {"verdict": "Allow"}, "bare": "block"}[fault]
    return await next(use)


@plugin.on("tools/before")
def unheard() -> None:
    pass


plugin.run()


@plugin.tool
def late() -> None:
    pass
