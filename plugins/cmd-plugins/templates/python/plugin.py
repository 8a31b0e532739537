"""A plugin for the harness, with one tool."""

from dataclasses import dataclass
from typing import Annotated

from harness_sdk import Plugin


@dataclass
class Config:
    greeting: Annotated[str, "The word to greet with."] = "Hello"


plugin = Plugin("{{name}}", description="Greets people.", config=Config)


@plugin.tool(effect="read")
def greet(name: Annotated[str, "Whom to greet."]) -> str:
    """Greet someone by name."""
    return f"{plugin.config.greeting}, {name}!"


# This goes last: a tool that is defined below it is never offered.
if __name__ == "__main__":
    plugin.run()
