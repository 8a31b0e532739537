//! MCP servers.

mod calls;
mod life;
mod person;
mod policies;
pub mod scripted;
mod transports;
