"""Each tool checks a part of the protocol against `lab.py`, with the harness between the two."""

import asyncio
import gc
import unittest
from collections.abc import AsyncIterator
from typing import Any

from harness_sdk import Blobs, Error, Handler, Plugin, Stream, current, unpack

plugin = Plugin("checks", needs=["lab"])
lab = plugin.service("lab")
check = unittest.TestCase()
NUMBERS = Stream.of()


@plugin.tool
async def streams() -> None:
    async def numbers() -> AsyncIterator[int]:
        for number in range(1000):
            yield number

    doubled = unpack(await lab.double(numbers()), NUMBERS)
    check.assertEqual([number async for number in doubled], list(range(0, 2000, 2)))

    for method in (lab.stalled, lab.endless):
        async for _ in unpack(await method(), NUMBERS):
            break
        check.assertLess(await lab.until_ended(), 200)


@plugin.tool
def failures() -> None:
    items = unpack(lab.broken(), NUMBERS)
    check.assertEqual(next(items), 1)
    with check.assertRaises(Error) as caught:
        next(items)
    error = caught.exception
    check.assertEqual(str(error), "it broke\n  at here\n  mend it")
    check.assertEqual((error.code, error.details, list(items)), ("torn", {"at": 1}, []))
    with check.assertRaises(Error) as caught:
        lab.absent()
    check.assertEqual(caught.exception.code, "unsupported")


@plugin.tool
def attachments() -> None:
    reply = lab.call_back({"function": lambda blob: unpack(blob, bytes) * 2, "with": b"\xff"})
    check.assertEqual(unpack(reply, bytes), b"\xff!\xff!")

    shape = {"in": bytes, "pages": Blobs, "items": NUMBERS, "negate": Handler.of(), "none": Blobs}
    value = {"pages": [b"a", b""], "items": iter([1, 2]), "negate": lambda n: -n, "none": Blobs()}
    back = plugin.run_waterfall("lab/wrap", {"zero": 0, **value}, lab.echo)
    back = unpack(back, {**shape, "out": bytes})
    check.assertEqual((back["in"], back["out"], back["pages"]), (b"in", b"out", [b"a", b""]))
    check.assertEqual((list(back["items"]), back["negate"](3)), ([1, 2], -3))
    check.assertEqual((back["zero"], back["none"]), (0, []))

    large = bytes(range(256)) * 4000
    check.assertTrue(unpack(lab.echo(large), bytes) == large)


@plugin.tool
async def hooks_and_lists() -> None:
    check.assertEqual([await plugin.ask("lab/ask", n) for n in (0, 1)], [None, 2])
    for number in range(20):
        await plugin.emit("lab/news", number)
    while len(heard := await lab.heard()) < 20:
        pass
    check.assertEqual(heard, list(range(20)))

    [entry] = await plugin.items("lab/list")
    check.assertEqual(await unpack(entry["item"]["run"], Handler.of())(4), -4)
    with current().narrowed(labels={"team": "red"}):
        check.assertEqual((await plugin.items("lab/list"))[1], {"row": "lab", "item": "private"})
        check.assertEqual(await lab.scope(), current().scope)

    @plugin.serial("lab/ask", priority=-1)
    def first(_: int) -> str:
        return "first"

    check.assertEqual(await plugin.ask("lab/ask", 1), "first")
    await plugin.remove(first)
    check.assertEqual(await plugin.ask("lab/ask", 1), 2)


@plugin.tool
async def giving_up() -> None:
    with check.assertRaises(asyncio.TimeoutError):
        await asyncio.wait_for(lab.sleep(), 0.2)
    await lab.until_ended()
    replies = await asyncio.gather(*(lab.echo(number) for number in range(200)))
    check.assertEqual(replies, list(range(200)))


@plugin.tool(timeout_s=0)
def leaks(rounds: int) -> None:
    def churn(count: int) -> Any:
        for number in range(count):
            lab.echo_async({"blob": b"%d" % number, "unread": iter([1]), "uncalled": str})
            check.assertEqual(list(unpack(lab.double(iter([number])), NUMBERS)), [number * 2])
            plugin.run_waterfall("lab/wrap", {}, lambda value: value)
            with check.assertRaises(Error):
                lab.absent(iter([]))
        gc.collect()
        return lab.objects(), len(gc.get_objects())

    for before, after in zip(churn(20), churn(rounds)):
        check.assertLess(after - before, rounds)


plugin.run()
