//! Signs in to MCP servers, and keeps their tokens.

use harness_sdk::prelude::*;

plugin! {
    name: "mcp-oauth",
}
