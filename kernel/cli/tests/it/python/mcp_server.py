"""An MCP server on the official SDK. Its argument is the transport, and `PORT` its port."""

import os
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field

server = MCPServer("shop")


class Total(BaseModel):
    cents: int


class Buyer(BaseModel):
    name: str


def ask_for_buyer() -> Elicit[Buyer]:
    return Elicit("Who is buying?", Buyer)


@server.tool()
async def total(
    prices: list[int],
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
    context: Context,
) -> Total:
    """Add up prices."""
    await context.report_progress(1, 2, f"adding in {region}")
    return Total(cents=sum(prices))


@server.tool()
def order(buyer: Annotated[Buyer, Resolve(ask_for_buyer)]) -> str:
    """Place an order."""
    return f"ordered for {buyer.name}"


def refund() -> str:
    """Give the money back."""
    return "refunded"


@server.tool()
async def open_desk(context: Context) -> str:
    """Add the tool `refund`, and name the protocol revision."""
    server.add_tool(refund)
    await context.notify_tools_changed()
    return f"revision {context.protocol_version}"


@server.resource("shop://hours")
def hours() -> str:
    return "nine to five"


@server.prompt()
def advertise(product: str) -> str:
    return f"Praise our {product}."


if sys.argv[1] == "stdio":
    server.run()
elif sys.argv[1] == "sse":
    server.run("sse", port=int(os.environ["PORT"]))
else:
    server.run("streamable-http", port=int(os.environ["PORT"]))
