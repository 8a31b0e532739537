//! The tools, resources and prompts of MCP servers.

use harness_sdk::prelude::*;

plugin! {
    name: "mcp",
}
