//! MCP servers.

mod policies;
pub mod scripted;
mod transports;
