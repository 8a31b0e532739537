//! MCP servers.

pub mod scripted;
mod transports;
