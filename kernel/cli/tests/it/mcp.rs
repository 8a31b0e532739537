//! MCP servers.

mod calls;
mod commands;
mod conformance;
mod json;
mod life;
mod oauth;
mod person;
mod policies;
pub mod scripted;
mod transports;
