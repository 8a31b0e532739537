//! MCP servers.

pub mod scripted;
