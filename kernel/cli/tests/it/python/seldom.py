"""Tools that leave the request, and that always ask."""

from harness_sdk import Plugin

plugin = Plugin("seldom")


@plugin.tool(effect="read", deferral="always")
def tide() -> str:
    """Tell when the water is high."""
    return "at noon"


@plugin.tool(effect="read", deferral="always", always_asks=True)
def launch() -> str:
    """Put the boat to sea."""
    return "launched"


plugin.run()
