//! Speaks MCP to one server, over stdio or HTTP.

use harness_sdk::prelude::*;

plugin! {
    name: "mcp-client",
}
