//! The MCP servers that the editor gives a session.

use std::collections::BTreeMap;

use agent_client_protocol::v1::schema::{HttpHeader, McpServer};
use harness_mcp_contract::server::Server;
use harness_mcp_contract::{Attached, Inquiry, Mcp};
use harness_sdk::prelude::*;

/// The commands of a slower server appear after the next prompt.
const PATIENCE_MS: u64 = 30_000;

/// They take the place of those that the session had.
pub async fn attach(cx: &Context, servers: &[McpServer]) -> Result<()> {
    let attached = Attached::new().servers(BTreeMap::from_iter(servers.iter().filter_map(convert)));
    let attached = cx.service::<Mcp>().attach(attached).await;
    attached.map_err(|error| error.context("the editor's MCP servers are left out"))
}

/// Waits for the session's servers to start, and says whether it has any.
pub async fn settle(cx: &Context) -> bool {
    let standing = cx.service::<Mcp>().servers(Inquiry::new().wait_ms(PATIENCE_MS)).await;
    standing.is_ok_and(|servers| !servers.is_empty())
}

fn convert(given: &McpServer) -> Option<(String, Server)> {
    let pair = |header: &HttpHeader| (header.name.clone(), header.value.clone());
    let (name, server) = match given {
        McpServer::Http(it) => {
            (&it.name, Server::address(&it.url, it.headers.iter().map(pair), false))
        }
        McpServer::Sse(it) => {
            (&it.name, Server::address(&it.url, it.headers.iter().map(pair), true))
        }
        McpServer::Stdio(it) => {
            let env = it.env.iter().map(|it| (it.name.clone(), it.value.clone()));
            (&it.name, Server::program(it.command.to_string_lossy(), it.args.clone(), env))
        }
        _ => return None,
    };
    Some((name.clone(), server))
}
