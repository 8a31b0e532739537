"""Tools that work through `fs` and `shell`, in their caller's scope."""

from collections.abc import AsyncIterator
from typing import Any

from harness_sdk import Error, Plugin, current

plugin = Plugin("world", needs=["fs", "shell"])


@plugin.tool(effect="edit", claims={"source": "read", "target": "write"})
def shout(source: str, target: str) -> None:
    plugin.write_text(target, plugin.read_text(source).upper())


@plugin.tool(effect="read")
async def peek(path: str, only: str = "") -> Any:
    """Claims nothing, so `fs` alone stands in its way."""
    if not only:
        return await plugin.read_text(path)
    with current().narrowed(grants={"readable": [only]}):
        return await plugin.read_text(path)


@plugin.tool(effect="read")
def plead(path: str) -> Any:
    try:
        plugin.permit(plugin.claim("read", path))
    except Error as error:
        return error.code
    return "permitted"


async def claim_script(script: str) -> list[Any]:
    return [await plugin.claim("command", script)]


@plugin.tool(claims=claim_script)
async def feed(script: str) -> Any:
    async def lines() -> AsyncIterator[bytes]:
        for number in range(100):
            yield b"%d\n" % number

    ran = await plugin.shell(script, stdin=lines())
    return f"{ran['code']}: {ran['output']}"


plugin.run()
