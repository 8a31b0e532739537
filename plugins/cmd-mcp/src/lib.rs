//! The subcommands that add, list and remove MCP servers.

mod add;
mod list;
mod login;
mod remove;
mod source;
mod store;

use harness_mcp_contract::Mcp;
use harness_mcp_contract::auth::McpAuth;
use harness_mcp_contract::client::McpClient;
use harness_sdk::command::{Command, Invocation};
use harness_sdk::host::Host;
use harness_sdk::prelude::*;
use harness_seams::fs::Fs;
use harness_seams::http::Http;
use harness_seams::scope::Workspace;
use harness_seams::shell::Shell;

plugin! {
    name: "cmd-mcp",
    // Only a command's own `uses` are started, so these include what `mcp` calls.
    uses: [Fs, Host, Http, Mcp, McpAuth, McpClient, Shell, Workspace],
    adds: [
        Command::new("mcp add", add::run),
        Command::new("mcp list", list::run),
        Command::new("mcp login", login::login),
        Command::new("mcp logout", login::logout),
        Command::new("mcp remove", remove::run),
    ],
}

fn flag<'a>(invocation: &'a Invocation, name: &str) -> Option<&'a str> {
    invocation.flags.get(name)?.as_str()
}
