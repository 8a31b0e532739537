//! MCP servers.

mod calls;
mod commands;
mod json;
mod life;
mod person;
mod policies;
pub mod scripted;
mod transports;
