//! MCP servers.

mod calls;
mod commands;
mod conformance;
mod json;
mod life;
pub mod oauth;
mod person;
mod policies;
#[cfg(target_os = "linux")]
mod real;
pub mod scripted;
mod transports;
