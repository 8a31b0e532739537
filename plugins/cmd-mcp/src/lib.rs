//! The subcommands that add, list and remove MCP servers.

use harness_sdk::prelude::*;

plugin! {
    name: "cmd-mcp",
}
